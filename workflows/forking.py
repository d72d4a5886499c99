"""Decides which of a sealed run's results a fork of it inherits."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from sealflow.activities.nodes.data.dedup import claim_in
from sealflow.activities.recovery import FALLBACK_UNIT
from sealflow.activities.registry import catalog
from sealflow.activities.sign_off import SIGN_OFF_UNIT
from sealflow.flows.errors import Conflict, Invalid, Problem, did_you_mean
from sealflow.flows.inheritance import INHERITED_FIELDS, course, scope_digest
from sealflow.flows.model import FUSED, Flow
from sealflow.flows.scheduler import RunState
from sealflow.flows.state import Activation, Event, Opening
from sealflow.tracing.comparison import NODE_RESULTS
from sealflow.tracing.lineage import Lineage


def definitions(flow: Flow) -> Mapping[str, list[Any]]:
    """By node id: all that a node's result depends on in the flow itself."""
    found: defaultdict[str, list[Any]] = defaultdict(list)
    for graph in flow.graph.walk():
        for node in graph.nodes:
            found[node.id].append(replace(node, label=None, bodies=(), step=FUSED))
        for edge in graph.edges:
            found[edge.target].append(edge)
    return dict(found)


class ForkPlan:
    """Follows the parent's events, and gives the fork's first ones."""

    def __init__(self, parent: Flow, flow: Flow, from_node: str, *, new_input: bool) -> None:
        self.state = RunState()
        self._from_node, self._new_input = from_node, new_input
        self._edited = flow.digest != parent.digest
        before, after = definitions(parent), definitions(flow)
        if from_node not in after:
            fix = did_you_mean(from_node, after, "name a node by its id")
            raise Invalid(Problem("UNKNOWN_NODE", f"the flow has no node '{from_node}'", fix))
        self._changed = {name for name in before if before[name] != after.get(name)}
        self._results: list[tuple[Event, Activation | None, bool]] = []
        """Each event, with the execution that it ends, and whether that is a failure which nothing handled."""

    def take(self, event: Event) -> None:
        if "redacted" in event:
            raise Conflict("parts of the run were erased, so it cannot be forked")
        activation = self.state.activation(event) if event["type"] in NODE_RESULTS else None
        failures = len(activation.scope.failures) if activation else 0
        self.state.apply(event)
        unhandled = (
            activation is not None and event["type"] == "node_error" and len(activation.scope.failures) > failures
        )
        self._results.append((event, activation, unhandled))

    def inherited(self, first_seq: int) -> list[Opening]:
        named = [event["type"] for event, ended, _ in self._results if ended and ended.node.id == self._from_node]
        if not (named or self._edited):
            raise Conflict(f"node '{self._from_node}' did not run: fork from one that did, such as a branch before it")
        # A plain retry keeps the items and passes of the node that went well.
        only_failures = "node_error" in named and not (self._edited or self._new_input)
        anew, approved = Lineage(), Lineage()
        openings: list[Opening] = []
        for event, activation, unhandled in self._results:
            asked = approved.follow(event, chosen=_is_gate(event))
            if activation is None:
                changed = event["type"] == "node_start" and event["nodeId"] in self._changed
                anew.follow(event, chosen=changed)
                continue
            node = activation.node
            is_named = node.id == self._from_node and (event["type"] == "node_error" or not only_failures)
            is_gate = any(_is_gate(unit.opened) for unit in activation.units.values())
            has_scopes = any(unit.scopes for unit in activation.units.values())
            # An agent that is asked again need not answer alike, so nothing that it led to can be kept.
            decides_anew = asked and _is_whole(activation) and (is_gate or has_scopes)
            if anew.follow(event, chosen=is_named or unhandled or decides_anew) or _is_part(activation):
                continue
            takes_input = self._new_input and activation.started is not None and activation.started["inputs"] == [0]
            recomputed = (asked or takes_input) and node.type in catalog() and catalog()[node.type].kind == "pure"
            runs_again = is_gate or recomputed or (has_scopes and not _is_whole(activation))
            openings.append(_opening(event, activation, first_seq + len(openings), runs_again=runs_again))
        return openings


def _is_gate(event: Event) -> bool:
    """A sign-off allowed one call, which was made. Its result is inherited, and allows nothing further."""
    return event["type"] == "approval_required" and not event["unit"].startswith(SIGN_OFF_UNIT)


def _is_whole(activation: Activation) -> bool:
    """What an agent or a fallback ran is part of the node's result, and is inherited with that or not at all."""
    kind = catalog().get(activation.node.type)
    return bool(kind and kind.slow) or FALLBACK_UNIT in activation.units


def _is_part(activation: Activation) -> bool:
    unit = activation.scope.unit
    return unit is not None and (_is_whole(unit.activation) or _is_part(unit.activation))


def _opening(result: Event, activation: Activation, seq: int, *, runs_again: bool) -> Opening:
    scope = activation.scope
    public = {"forNode": activation.node.id, "forPath": scope.path, "forPass": activation.number}
    # Each is taken to derive from all before it, so that a redaction which hides one leaves no later copy.
    public |= {"parentSeq": result["seq"], "inputs": [0, seq - 1]}
    public |= {name: value for name, value in course(activation, result).items() if value is not None}
    if runs_again:
        return Opening("result_inherited", public | {"runsAgain": True}, {})
    private = {name: result[name] for name in INHERITED_FIELDS if name in result}
    if claim := claim_in(activation.node, result):
        private["claim"] = claim
    return Opening("result_inherited", public, private | ({"scope": scope_digest(scope)} if scope.path else {}))
