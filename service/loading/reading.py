"""From a file or a parsed document to a flow that is ready to run."""

import os
from pathlib import Path
from typing import Any

from sealflow.activities.classes.definitions import Definition, FlowDefinition, read_definition
from sealflow.activities.functions.definitions import FlowFunction, is_function
from sealflow.activities.registry import DEFAULT, Registry
from sealflow.activities.sandbox.syntax import check_syntax
from sealflow.flows.agentspec import with_components
from sealflow.flows.documents import parse_json, parse_text, parse_yaml
from sealflow.flows.errors import InvalidFlow, Problem, did_you_mean
from sealflow.flows.limits import Limits
from sealflow.flows.model import Flow
from sealflow.flows.reading import Reading, read_flow
from sealflow.flows.validation import InvalidDraft, check_tools
from sealflow.settings.config import Config
from sealflow.workflows.compiler import compile_flow

Source = str | os.PathLike[str] | dict[str, Any]


def read_document(path: Path, limits: Limits) -> Any:
    """Read a flow or input file, as YAML if its suffix says so and otherwise as JSON."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.value_bytes + 1)
    except OSError as error:
        raise InvalidFlow(Problem("UNREADABLE", f"cannot read {path}: {error.strerror}", "check the path")) from None
    parse = parse_yaml if path.suffix.lower() in (".yaml", ".yml") else parse_json
    return parse(data, str(path), limits)


def _is_text(source: Any) -> bool:
    """Whether a source is a document itself, and not the name of one."""
    return isinstance(source, str) and (source.startswith("{") or "\n" in source) and not os.path.isfile(source)


def _document(source: Source | Definition, subject: str, limits: Limits) -> Any:
    if isinstance(source, dict | FlowDefinition | FlowFunction):
        return source
    return parse_text(str(source), subject, limits) if _is_text(source) else read_document(Path(source), limits)


def is_flow_name(source: str) -> bool:
    """Whether what a user named is to be looked up among the registered flows, and not on disk."""
    path = Path(source)
    return not os.path.isfile(path) and path.name == source and path.suffix.lower() not in (".json", ".yaml", ".yml")


def find_document(source: Source | Definition, components: Source | None, limits: Limits, registry: Registry) -> Any:
    """Return the parsed document with its references filled in, or the definition registered under this name."""
    if isinstance(source, str) and source in registry.flows and not os.path.isfile(source):
        return registry.flows[source].definition
    if isinstance(source, str) and not _is_text(source) and is_flow_name(source):
        fix = did_you_mean(
            source, registry.flows, "check the path, or pass the Python file that registers it with --app"
        )
        raise InvalidFlow(Problem("UNREADABLE", f"'{source}' is neither a file nor a registered flow", fix))
    document = _document(source, "the flow", limits)
    return document if components is None else with_components(document, _document(components, "`components`", limits))


def registered_flow(definition: Definition, registry: Registry) -> Flow:
    """Return the compiled form of a flow in Python. The first call registers and compiles it."""
    known = registry.flows.get(str(definition.name))
    if known and known.definition is definition and known.compiled:
        return known.compiled
    flow = prepare(definition, definition.name, Limits(), registry).flow
    registry.flows[definition.name].compiled = flow
    return flow


def prepare(document: Any, name: str, limits: Limits, registry: Registry) -> Reading:
    """Read, check and compile a document. Raises InvalidFlow."""
    if isinstance(document, FlowFunction):
        return Reading(document.flow(registry), [])
    if isinstance(document, FlowDefinition):
        reading = read_definition(document, registry)
    else:
        reading = _read_and_parse(document, name, limits, registry)
    flow = compile_flow(reading.flow, registry.node_types)
    flow.prepared["registry"] = registry
    return Reading(flow, reading.warnings)


def require_same_code(flow: Flow, registry: Registry) -> None:
    """Refuse a flow that was checked and compiled for node types or classes other than this registry's."""
    loader: Registry = flow.prepared.get("registry", registry)
    if loader is registry:
        return
    fix = "load the flow with this Sealflow's own `load_flow`"
    if (flow.graph.jumps or is_function(flow)) and _definition(loader, flow.name) is not _definition(
        registry, flow.name
    ):
        raise InvalidFlow(Problem("OTHER_REGISTRY", f"this Sealflow does not have the code of '{flow.name}'", fix))
    for node in flow.graph.all_nodes():
        if loader.node_types.get(node.type) is not registry.node_types.get(node.type):
            cause = f"it was loaded with a type '{node.type}' that this Sealflow does not have"
            raise InvalidFlow(Problem("OTHER_REGISTRY", cause, fix, node.id))


def _definition(registry: Registry, name: str) -> Definition | None:
    return registry.flows[name].definition if name in registry.flows else None


def _read_and_parse(document: Any, name: str, limits: Limits, registry: Registry) -> Reading:
    """Read a flow and check the syntax of its JavaScript, reporting the problems of both together."""
    try:
        reading = read_flow(document, name, registry.node_types, limits)
    except InvalidDraft as error:
        further = check_syntax(error.draft, registry.node_types, limits) if error.draft else ()
        raise InvalidDraft(*error.problems, *further, draft=error.draft) from None
    if problems := check_syntax(reading.flow, registry.node_types, limits):
        raise InvalidDraft(*problems, *reading.warnings, draft=reading.flow)
    return reading


def preflight(document: Any, name: str, limits: Limits, registry: Registry) -> tuple[Flow | None, list[Problem]]:
    """Return the flow, if it is valid, and all its problems, including tools that this process has not registered."""
    try:
        reading = prepare(document, name, limits, registry)
    except InvalidFlow as error:
        draft = error.draft if isinstance(error, InvalidDraft) else None
        return None, [*error.problems, *(check_tools(draft, registry.tools) if draft else ())]
    return reading.flow, [*check_tools(reading.flow, registry.code_names()), *reading.warnings]


def load_flow(source: Source | Definition, components: Source | None = None) -> Flow:
    """Read a flow in any format: JSON or YAML as a file, as text or parsed, or a registered flow. Raises InvalidFlow.

    `components`, a file, text or a mapping, supplies what an Agent Spec document refers to and does not define.
    """
    return load_within(Config.load().limits, DEFAULT, source, components)


def load_within(
    limits: Limits, registry: Registry, source: Source | Definition, components: Source | None = None
) -> Flow:
    document = find_document(source, components, limits, registry)
    if isinstance(document, FlowDefinition | FlowFunction):
        return registered_flow(document, registry)
    name = "flow" if isinstance(source, dict) or _is_text(source) else Path(str(source)).stem
    return prepare(document, name, limits, registry).flow
