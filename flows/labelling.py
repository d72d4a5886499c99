"""Gives a flow's labels their values, as soon as all that their templates name exists."""

from collections.abc import Iterator
from datetime import datetime
from random import Random

from sealflow.flows.errors import Problem, TooLarge, did_you_mean
from sealflow.flows.labels import MAX_VALUE_LENGTH, label_value
from sealflow.flows.limits import Limits
from sealflow.flows.model import ENTRY, Edge, Flow, Node
from sealflow.flows.scheduler.events.runs import ExecutionLabelled
from sealflow.flows.scheduler.router import Arrival
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.scheduler.state import Activation
from sealflow.flows.scheduler.topology import CompiledNode, Link
from sealflow.flows.templates.rendering import MISSING, Reference, Templates, normalise, references
from sealflow.flows.values import as_text


def _step_in(reference: Reference) -> str:
    """The name by which a reference would mean a node."""
    root, *rest = reference.path
    return rest[0] if root == "steps" and rest else root


def _reader(flow: Flow) -> Node:
    """A node that reads what the flow's labels name. It never runs."""
    if "label reader" not in flow.prepared:
        nodes = list(flow.graph.all_nodes())
        loose = {normalise(name): node.id for node in nodes for name in (node.id, node.label) if name}
        exact = {node.id: node.id for node in nodes}
        named = {_step_in(reference) for reference in references(flow.rules.get("labels"))} - {"trigger", "env"}
        reads = {name: found for name in named if (found := exact.get(name) or loose.get(normalise(name)))}
        flow.prepared["label reader"] = Node("", "", reads=reads, bindings={name: name for name in flow.chat_variables})
    reader: Node = flow.prepared["label reader"]
    return reader


def check_labels(flow: Flow) -> Iterator[Problem]:
    for name, template in flow.rules.get("labels", {}).items():
        for reference in references(template):
            if reference.secret is not None:
                yield Problem("SECRET_IN_DATA", f"the label '{name}' names a secret", "remove it")
            elif reference.path[0] == "steps" and (step := _step_in(reference)) not in _reader(flow).reads:
                fix = did_you_mean(step, [node.id for node in flow.graph.all_nodes()], "name a node by its id")
                yield Problem("INVALID_NODE_REF", f"the label '{name}' reads '{step}', which is no node", fix)


def due_labels(state: RunState) -> ExecutionLabelled | None:
    root = state.progress.root
    node = _reader(root.flow)
    compiled = CompiledNode(node, 0, 1)
    reader = Activation(root, compiled, node, [Arrival(Link(Edge(ENTRY, ""), 0, compiled), *root.input[:2])], 0)
    reader.reads, reader.bound = reader.snapshot()
    started = datetime.fromisoformat(state.start["timestamp"])
    templates = Templates(reader, state.start, {}, lambda: started, lambda: Random(0), lambda _: None, Limits())

    def exists(reference: Reference) -> bool:
        has_run = node.reads.get(_step_in(reference)) in (None, *reader.reads)
        return templates.lookup(reference) not in (MISSING, None, "") or (has_run and reference.default is not None)

    due = {name: template for name, template in state.unset_labels.items() if all(map(exists, references(template)))}
    labels = {name: value for name, template in due.items() if (value := _filled(template, templates))}
    return {"type": "execution_labelled", "inputs": reader.sources(), "labels": labels} if labels else None


def _filled(template: str, templates: Templates) -> str:
    """A label must not fail its run. So a value that cannot be one is put on one line, and marked where it is cut."""
    try:
        value = templates.fill(template)
    except TooLarge:
        return "…"
    try:
        return label_value(value)
    except ValueError:
        text = " ".join("".join(one if one.isprintable() else " " for one in as_text(value)[:4096]).split())
        return text if len(text) <= MAX_VALUE_LENGTH else f"{text[: MAX_VALUE_LENGTH - 1]}…"
