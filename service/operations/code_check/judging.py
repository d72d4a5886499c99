"""The command's side of a check: what the code in this process would do to a flow or an open run."""

import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError

from sealflow.activities.classes.definitions import _named_successors
from sealflow.activities.classes.nodes import AgentNode
from sealflow.activities.functions.checking import drift_in
from sealflow.activities.functions.definitions import NODE_TYPE as FUNCTION
from sealflow.activities.masking.replacing import MARK
from sealflow.activities.registry import Registry
from sealflow.activities.registry.tools import Tool
from sealflow.flows.catalog import Execution
from sealflow.flows.errors import InvalidFlow
from sealflow.flows.limits import Limits
from sealflow.flows.model import MAIN_QUEUE, Flow, Node
from sealflow.flows.placeholders import placeholders_in
from sealflow.flows.values import encode
from sealflow.service.loading.reading import prepare
from sealflow.service.loading.subflows import called_by
from sealflow.service.operations.code_check.arguments import Cause, of_passed, of_unknown
from sealflow.service.operations.code_check.remaining import UNDECIDED
from sealflow.service.operations.code_check.signatures import UNDO, Schema, signatures_of
from sealflow.service.replies.code_check import CodeUsage, OpenRun, PendingCall, PublishedFlow, RemainingNode


class Finding(NamedTuple):
    flow: str
    node: str | None
    cause: Cause


class Judge:
    """Judges by the new code in `registry`. `deployed` has the signatures of the tools that it replaces."""

    def __init__(
        self, registry: Registry, usage: CodeUsage, deployed: Mapping[str, Schema], queues: Collection[str]
    ) -> None:
        self._registry, self._usage, self._deployed, self._queues = registry, usage, deployed, queues
        flows = (Flow.from_attachment(line.encode()) for line in usage["runFlows"])
        self._run_flows = {flow.digest: (flow, list(flow.graph.all_nodes())) for flow in flows}
        self._readable = signatures_of(registry).keys()
        self._changed = {name for name in deployed if name not in self._readable or any(self._of_any_call(name))}
        """The deployed tools that are gone, or that may refuse arguments which they took."""
        self._by_node: dict[tuple[int, bytes], list[Cause]] = {}

    # Saved flows

    def of_saved_flows(self) -> Iterator[tuple[PublishedFlow, list[Finding]]]:
        """Yield each saved flow with its findings, and with those of the flows that it calls."""
        saved_flows, limits = self._usage["savedFlows"], Limits(**self._usage["limits"])  # type: ignore[arg-type]
        judged = {}
        for saved in saved_flows:
            judged[saved["tenant"], saved["id"]] = judged[saved["tenant"], saved["slug"]] = self._of_saved(
                saved, limits
            )
        for saved in saved_flows:
            findings: list[Finding] = []
            names = [saved["id"]]
            for name in names:
                own, called = judged.get((saved["tenant"], name), ((), ()))
                findings += own
                names += (one for one in called if one not in names)
            yield saved, findings

    def _of_saved(self, saved: PublishedFlow, limits: Limits) -> tuple[list[Finding], list[str]]:
        # New runs compile the definition again, with the new node types.
        try:
            flow = prepare(saved["definition"], saved["name"], limits, self._registry).flow
        except InvalidFlow as error:
            return [Finding(saved["name"], one.node, Cause(one.cause)) for one in error.problems if not one.warning], []
        nodes = filter(self._runs_here, flow.graph.all_nodes())
        findings = [Finding(flow.name, node.id, cause) for node in nodes for cause in self._of_node(flow, node, {})]
        return findings, called_by(flow, self._registry)

    # Open runs

    def suspects(self) -> dict[str, list[int]]:
        """Return the positions of the nodes that may break in some run, by the digest of their flow."""
        found = {
            digest: [
                index for index, node in enumerate(nodes) if self._runs_here(node) and self._is_suspect(flow, node)
            ]
            for digest, (flow, nodes) in self._run_flows.items()
        }
        return {digest: indexes for digest, indexes in found.items() if indexes}

    def _is_suspect(self, flow: Flow, node: Node) -> bool:
        # A function's digest leaves out its helpers, so only a replay shows whether it has changed.
        if node.type == FUNCTION or any(self._of_node(flow, node, {})):
            return True
        # Otherwise only what a run has recorded can show a break: a pending call or undo, or a stand-in.
        if flow.graph.jumps:
            return bool(self._changed) or not self._deployed
        if node.optional_tools and (
            not self._deployed or any(name.upper() in node.optional_tools for name in self._changed)
        ):
            return True
        if any(name not in self._deployed or self._deployed[name].get(UNDO) in self._changed for name in node.tools):
            return True
        return "arguments" not in node.settings and not self._changed.isdisjoint(node.tools)

    async def of_run(self, run: OpenRun, fetch_trace: Callable[[], Awaitable[bytes]]) -> AsyncIterator[Finding]:
        """Judge the suspects that a run can still run."""
        if "error" in run:
            yield Finding("", None, Cause(f"its journal cannot be read: {run['error']}"))
        for remaining in run["nodes"]:
            flow, nodes = self._run_flows[remaining["flowDigest"]]
            node = nodes[remaining["index"]]
            if "onlyUndo" in remaining:
                causes = list(self._of_undo(*remaining["calls"]))
            elif "input" in remaining or remaining["calls"]:
                causes = list(self._of_node(flow, node, run["code"], remaining))
            elif (key := (id(node), encode(run["code"]))) in self._by_node:
                causes = self._by_node[key]
            else:
                causes = self._by_node[key] = list(self._of_node(flow, node, run["code"]))
            if node.type == FUNCTION and "onlyUndo" not in remaining and not any(cause.is_certain for cause in causes):
                causes = [*causes, *await self._of_function(await fetch_trace(), run["code"])]
            for cause in causes:
                yield Finding(flow.name, node.id, cause)

    def _of_undo(self, call: PendingCall) -> Iterator[Cause]:
        if (name := call["tool"]) not in self._readable:
            yield Cause(f"tool '{name}', which would undo it, is gone")
            return
        # As for any node without `arguments`, members that the tool has no parameter for are left out.
        tool = self._registry.tools[name]
        yield from of_passed(tool, _unmasked(tool.known_arguments(call["arguments"])), self._deployed.get(name))

    async def _of_function(self, trace: bytes, code: Mapping[str, str]) -> list[Cause]:
        if not (drift := await drift_in(trace, self._registry)):
            return []
        if placeholders_in(trace):
            # A function may compute with a secret, but where its source has changed, that is the likelier cause.
            has_changed = any(self._registry.digest(name) != code[name] for name in code if name.startswith("@flow "))
            return [Cause(f"{drift}, unless that is because its secrets are masked here", is_certain=has_changed)]
        return [Cause(drift)]

    # Nodes

    def _runs_here(self, node: Node) -> bool:
        return not node.bypass and (node.policy.queue or MAIN_QUEUE) in self._queues

    def _of_node(
        self, flow: Flow, node: Node, code: Mapping[str, str], recorded: RemainingNode | None = None
    ) -> Iterator[Cause]:
        """`code` has the digests of the tools that a run last saw."""
        yield from self._of_type(node)
        calls = recorded["calls"] if recorded else []
        stand_ins = [name for name in code if name.upper() in node.optional_tools]
        asked = [call["tool"] for call in calls if call["tool"] in self._deployed]
        for name in dict.fromkeys((*node.tools, *stand_ins, *asked)):
            if not self._registry.digest(name):
                kind = "class node" if flow.graph.jumps and name in node.tools else "tool"
                yield Cause(f"{name} is gone" if name.startswith("@flow ") else f"{kind} '{name}' is gone")
            elif name not in self._registry.tools:
                yield from self._of_class(flow, node)
            elif name not in self._readable:
                yield Cause(f"the annotations of tool '{name}' give no JSON Schema", name in self._deployed)
            elif node.type != "tool":
                for declared in _declarations(node.settings, name):
                    yield from of_passed(
                        self._registry.tools[name], dict.fromkeys(declared.get("properties", ()), UNDECIDED), declared
                    )
            elif not calls:
                yield from self._of_tool_node(self._registry.tools[name], node, code, recorded)
        for call in calls:
            if (name := call["tool"]) in self._readable:
                yield from of_passed(self._registry.tools[name], _unmasked(call["arguments"]), self._deployed.get(name))

    def _of_type(self, node: Node) -> Iterator[Cause]:
        if not (kind := self._registry.node_types.get(node.type)):
            yield Cause(f"node type '{node.type}' is gone")
        elif node.version not in (kind.version, *kind.earlier_versions):
            yield Cause(f"node type '{node.type}' no longer has version {node.version}: list it in `earlier_versions`")
        elif not self._registry.is_built_in(node.type):
            try:
                kind.settings.model_validate(node.settings)
            except ValidationError as error:
                for found in error.errors():
                    if not (found["loc"] and found["loc"][0] in node.late_settings):
                        setting = ".".join(map(str, found["loc"])) or "settings"
                        yield Cause(f"node type '{node.type}' refuses its '{setting}': {found['msg']}")

    def _of_tool_node(
        self, tool: Tool, node: Node, code: Mapping[str, str], recorded: RemainingNode | None
    ) -> Iterator[Cause]:
        old, is_same = self._deployed.get(tool.name), code.get(tool.name) == tool.digest
        if old is None and is_same:
            old = tool.schema
        if (written := node.settings.get("arguments")) is not None:
            passed = {name: UNDECIDED if b"{{" in encode(value) else value for name, value in written.items()}
            yield from of_passed(tool, passed, old)
        elif recorded and "input" in recorded and (acts_on := self._registry.node_types["tool"].acts_on):
            given = recorded["input"]
            taken = acts_on(Execution(node.settings, given, None, list, self._registry.tools))
            # A member that the tool no longer takes is dropped silently, so it would run on its default.
            dropped = (old or {}).get("properties", {}).keys() & given.keys() if isinstance(given, dict) else ()
            yield from of_passed(tool, _unmasked(dict.fromkeys(dropped) | taken), old)
        else:
            yield from of_unknown(tool, old, has_changed=tool.name in code and not is_same)

    def _of_any_call(self, name: str) -> Iterator[Cause]:
        return of_unknown(self._registry.tools[name], self._deployed[name])

    def _of_class(self, flow: Flow, node: Node) -> Iterator[Cause]:
        """A class computes its calls and its successor, so only the names that it spells out can be checked."""
        known = self._registry.flows.get(flow.name)
        if not (flow.graph.jumps and known):
            return
        instance = known.definition.nodes[node.id]
        kind: type = type(instance)
        for successor in dict.fromkeys(_named_successors(kind)):
            if successor in known.definition.nodes and successor not in flow.graph.outputs:
                yield Cause(f"its class goes on to '{successor}', which the flow lacked when the run began")
        named = set(instance.tools or ()) if isinstance(instance, AgentNode) else _quoted_in(kind)
        for name in sorted(named & self._changed):
            if name not in self._registry.tools:
                yield Cause(f"tool '{name}' is gone")
            elif name in self._readable and not isinstance(instance, AgentNode):
                # The class may have been changed to match.
                yield from (cause._replace(is_certain=False) for cause in self._of_any_call(name))


def _quoted_in(kind: type) -> set[str]:
    with suppress(OSError, TypeError):
        return set(re.findall(r"""["']([\w.-]+)["']""", inspect.getsource(kind)))
    return set()


def _declarations(setting: Any, name: str) -> Iterator[Schema]:
    """Yield the parameters that a flow declares for a registered tool. A model is shown these, and not the tool's."""
    if isinstance(setting, dict):
        if (setting.get("name"), setting.get("source", "python")) == (name, "python") and setting.get("parameters"):
            yield setting["parameters"]
        setting = list(setting.values())
    for inner in setting if isinstance(setting, list) else ():
        yield from _declarations(inner, name)


def _unmasked(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return recorded arguments, with UNDECIDED for each that the journal holds only a placeholder of."""
    encoded = {name: encode(value) for name, value in arguments.items()}
    return {
        name: UNDECIDED if placeholders_in(data) or MARK.encode() in data else arguments[name]
        for name, data in encoded.items()
    }
