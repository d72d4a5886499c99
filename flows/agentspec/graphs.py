"""Reads a Flow component into a graph: its nodes, its control edges, and the slots that carry its data.

A slot holds the value that was delivered last. With explicit data flow each input has a slot of its own.
Without, there is one for each name.
"""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from sealflow.flows.agentspec.blueprints import NEXT, Blueprint, once, read_node
from sealflow.flows.agentspec.components import Component, Unreadable
from sealflow.flows.agentspec.nodes import DEFAULT_BRANCH
from sealflow.flows.agentspec.properties import Properties, declared, matching, refined
from sealflow.flows.agentspec.standard import CONTROL_EDGES, DATA_EDGES, NODES
from sealflow.flows.agentspec.tools import stand_ins
from sealflow.flows.checks.casts import can_feed, type_name
from sealflow.flows.errors import did_you_mean
from sealflow.flows.model import ENTRY, Edge, Graph, Node
from sealflow.flows.openagentic.bodies import reachable


@dataclass(frozen=True)
class FlowReading:
    graph: Graph
    inputs: Properties
    outputs: Properties
    branches: tuple[str, ...]
    """The branch names of the flow's EndNodes."""


@once
def read_graph(flow: Component) -> FlowReading:
    return _Builder(flow).build()


def _branch_of(edge: Component, source: Component) -> str:
    written, branches = edge.get("from_branch", str), read_node(source).branches
    branch = NEXT if written is None else written
    if branch in branches:
        return branch
    cause = f"leaves by '{branch}', which is not a branch of {source}"
    # Published documents make these two mistakes, and each can mean only one thing.
    meant = [known for known in branches if known.lower() == (DEFAULT_BRANCH if written is None else branch.lower())]
    if len(meant) != 1:
        fix = did_you_mean(branch, branches, f"set `from_branch` to one of: {', '.join(branches)}")
        edge.refuse("UNKNOWN_BRANCH", cause, fix)
    edge.report("UNKNOWN_BRANCH", f"{cause}, so '{meant[0]}' is used", f"write '{meant[0]}'", warning=True)
    return meant[0]


class _Builder:
    def __init__(self, flow: Component) -> None:
        self.flow = flow
        self.all_readable = True
        """False once a part could not be read. What then seems to be missing may only be unreadable."""
        self.members: dict[Component, None] = {}
        self.blueprints: dict[Component, Blueprint] = {}
        self.edges: dict[tuple[Component, str], Component] = {}
        self.writes: dict[Component, dict[str, str]] = {}

    def build(self) -> FlowReading:
        flow = self.flow
        self._each("nodes", NODES, self._add_node)
        self._each("control_flow_connections", CONTROL_EDGES, self._add_control_edge)
        self._each("data_flow_connections", DATA_EDGES, self._add_data_edge)
        start = flow.child("start_node", ["StartNode"])
        if not self.all_readable:
            raise Unreadable
        ends = [node for node in self.members if node.type == "EndNode"]
        self._check_start(start)
        self._check_ends(ends)
        own_inputs = self.blueprints[start].inputs
        inputs = matching(flow, "inputs", own_inputs)
        outputs = self._outputs(ends)
        edges = [Edge(ENTRY, start.id)]
        for (source, branch), target in self.edges.items():
            edges.append(Edge(source.id, target.id, None if self.blueprints[source].branches == (NEXT,) else branch))
        accepted = {title: refined(schema, inputs[title]) for title, schema in own_inputs.items()}
        overrides = {start: {"inputs": accepted}} | {end: {"outputs": outputs} for end in ends}
        nodes = tuple(self._node(node, overrides.get(node, {})) for node in self.members)
        self._warn_of_unwired(nodes, reachable(edges))
        graph = Graph(nodes, tuple(edges), tuple(end.id for end in ends), result="end", shares_messages=True)
        branches = dict.fromkeys(self.blueprints[end].settings["branch"] for end in ends)
        return FlowReading(graph, inputs, outputs, tuple(branches))

    def _each(self, field: str, types: dict[str, Any], add: Callable[[Component], None]) -> None:
        for entry in self.flow.get(field, list) or ():
            try:
                add(self.flow.expect(field, entry, types))
            except Unreadable:
                self.all_readable = False

    def _add_node(self, node: Component) -> None:
        self.members[node] = None
        self.blueprints[node] = read_node(node)

    def _end_of(self, edge: Component, field: str) -> Component:
        node = edge.child(field, NODES)
        if node not in self.members:
            cause = f"has {node} as its '{field}', which is not among the nodes of {self.flow}"
            edge.refuse("DANGLING_EDGE", cause, "add that node to `nodes`, or remove the edge")
        return node

    def _add_control_edge(self, edge: Component) -> None:
        source, target = self._end_of(edge, "from_node"), self._end_of(edge, "to_node")
        if target.type == "StartNode":
            edge.refuse("INVALID_EDGE", f"leads back to {target}", "lead it to the node after the start")
        if source.type == "EndNode":
            edge.refuse("INVALID_EDGE", f"leaves {source}", "remove it")
        branch = _branch_of(edge, source)
        if (source, branch) in self.edges:
            cause = f"is a second edge on the branch '{branch}' of {source}"
            edge.refuse("FORKED_BRANCH", cause, "keep one, or use a ParallelFlowNode to do several things at once")
        self.edges[source, branch] = target

    def _add_data_edge(self, edge: Component) -> None:
        source, target = self._end_of(edge, "source_node"), self._end_of(edge, "destination_node")
        output, input_ = edge.need("source_output", str), edge.need("destination_input", str)
        given, wanted = read_node(source).outputs, read_node(target).inputs
        for title, known, role in (
            (output, given, f"an output of {source}"),
            (input_, wanted, f"an input of {target}"),
        ):
            if title not in known:
                fix = did_you_mean(title, known, f"use one of: {', '.join(known)}" if known else "remove the edge")
                edge.report("UNKNOWN_PROPERTY", f"names '{title}', which is not {role}", fix)
        if output not in given or input_ not in wanted:
            raise Unreadable
        if not can_feed(given[output], wanted[input_]):
            cause = (
                f"carries '{output}' ({type_name(given[output])}) to '{input_}' of {target}, "
                f"which takes {type_name(wanted[input_])}"
            )
            edge.report("INCOMPATIBLE_TYPES", cause, "change one of the types, or convert the value with a tool")
        self.writes.setdefault(source, {})[f"{target.id}.{input_}"] = output

    def _check_start(self, start: Component) -> None:
        if start not in self.members:
            self.flow.refuse("INVALID_START", f"does not have {start} among its nodes", "add it to `nodes`")
        for node in self.members:
            if node.type == "StartNode" and node is not start:
                node.report("INVALID_START", f"is a second start of {self.flow}", "remove it")
        if (start, NEXT) not in self.edges:
            start.report("INVALID_START", "has no edge out", "connect it to the first node")

    def _check_ends(self, ends: list[Component]) -> None:
        if not ends:
            self.flow.refuse("NO_END", "has no EndNode", "add one, and connect it")
        entered = set(self.edges.values())
        types: dict[str, tuple[str, Component]] = {}
        for end in ends:
            if end not in entered:
                end.report("INVALID_END", "has no edge in", "connect it, or remove it")
            for title, schema in self.blueprints[end].outputs.items():
                first, other = types.setdefault(title, (type_name(schema), end))
                if first != type_name(schema):
                    cause = f"gives '{title}' as {type_name(schema)}, and {other} gives it as {first}"
                    end.report("INCOMPATIBLE_TYPES", cause, "use one type in every EndNode")

    def _outputs(self, ends: list[Component]) -> Properties:
        given = {end: self.blueprints[end].outputs for end in ends}
        outputs = declared(self.flow, "outputs")
        if outputs is None:
            shared = [title for title in given[ends[0]] if all(title in own for own in given.values())]
            return {title: given[ends[0]][title] for title in shared}
        for title, schema in outputs.items():
            for end, own in given.items():
                if title not in own and "default" not in schema:
                    cause = f"has the output '{title}', which {end} does not give"
                    self.flow.report("MISSING_OUTPUT", cause, "add it to that node, or give the flow's a default")
                elif title in own and not can_feed(own[title], schema):
                    cause = f"has '{title}' as {type_name(schema)}, and {end} gives it as {type_name(own[title])}"
                    self.flow.report("INCOMPATIBLE_TYPES", cause, "use one type in both")
        return outputs

    def _node(self, node: Component, overrides: dict[str, Any]) -> Node:
        blueprint = self.blueprints[node]
        by_name = self.flow.value("data_flow_connections") is None
        inputs = () if node.type == "StartNode" else blueprint.inputs
        return Node(
            id=node.id,
            type=blueprint.type,
            settings={"inputs": blueprint.inputs, "outputs": blueprint.outputs, **blueprint.settings, **overrides},
            label=None if node.name == node.id else node.name,
            bodies=blueprint.bodies,
            bindings={title: title if by_name else f"{node.id}.{title}" for title in inputs},
            writes={title: title for title in blueprint.outputs} if by_name else self.writes.get(node, {}),
            secrets=tuple(name for name in dict.fromkeys(blueprint.secrets) if name not in node.findings.secrets),
            tools=tuple(dict.fromkeys(blueprint.tools)),
            optional_tools=tuple(dict.fromkeys(stand_ins(blueprint.settings))),
            converses=blueprint.converses,
        )

    def _warn_of_unwired(self, nodes: tuple[Node, ...], reached: Container[str]) -> None:
        filled = {slot for node in nodes for slot in node.writes}
        for component, node in zip(self.members, nodes, strict=True):
            if node.id not in reached:
                cause, fix = "never runs, because no edge leads to it", "connect it, or remove it"
                component.report("UNREACHABLE_NODE", cause, fix, warning=True)
                continue
            blueprint = self.blueprints[component]
            for branch in blueprint.branches:
                if (component, branch) not in self.edges:
                    cause = f"has no edge on its branch '{branch}', so a run that takes it fails"
                    component.report("UNWIRED_BRANCH", cause, "add a control edge", warning=True)
            for title, slot in node.bindings.items():
                if slot not in filled and "default" not in blueprint.inputs[title]:
                    cause = f"gets no value for its input '{title}', so a run that reaches it fails"
                    component.report("UNWIRED_INPUT", cause, "wire an output to it, or give it a default", warning=True)
