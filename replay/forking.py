"""Decides what a fork of a sealed run takes over: results, and the idempotency keys of the effects that run again."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.repeats import is_effect
from sealflow.activities.registry import Registry
from sealflow.flows.errors import Conflict, Invalid, Problem, did_you_mean
from sealflow.flows.model import FUSED, Flow
from sealflow.flows.scheduler.events import AnyEvent
from sealflow.flows.scheduler.state import Activation, Event, Unit
from sealflow.flows.scheduler.topology import Topology
from sealflow.replay.parents import (
    Fields,
    Parent,
    ParentEffects,
    Repeat,
    chained,
    claim_in,
    inherited_result,
    is_atomic,
    is_round,
    paths_in_child,
)
from sealflow.tracing.lineage import Lineage


def definitions(flow: Flow) -> Mapping[str, list[Any]]:
    """For each node id, everything in the flow itself that the node's result depends on."""
    found: defaultdict[str, list[Any]] = defaultdict(list)
    for graph in flow.graph.walk():
        for node in graph.nodes:
            found[node.id].append(replace(node, label=None, bodies=(), step=FUSED))
        for edge in graph.edges:
            found[edge.target].append(edge)
    return dict(found)


class ForkPlan:
    """Produces the events with which a fork begins."""

    def __init__(self, parent: Parent, from_node: str) -> None:
        self._parent, self._registry, self._from_node = parent, parent.registry, from_node
        self._effects = ParentEffects(parent, from_node)
        self._undone = {name for name, effect in parent.state.progress.undos.by_id.items() if effect.scope}

    @property
    def repeats(self) -> list[Repeat]:
        """The effects that the parent has done and the fork does again, if it reaches them. `inherited` finds them."""
        return self._effects.repeats

    def inherited(self, parent: Flow, flow: Flow, first_seq: int, *, new_input: bool) -> list[AnyEvent]:
        before, after = definitions(parent), definitions(flow)
        if self._from_node not in after:
            fix = did_you_mean(self._from_node, after, "name a node by its id")
            raise Invalid(Problem("UNKNOWN_NODE", f"the flow has no node '{self._from_node}'", fix))
        changed = {name for name in before if before[name] != after.get(name)}
        plan = self._plan(changed, is_edited=flow.digest != parent.digest, new_input=new_input)
        return chained(plan, first_seq)

    def _is_from_node(self, activation: Activation) -> bool:
        """Whether this is the node to fork from. A node of a called flow with the same id is not."""
        return activation.node.id == self._from_node and activation.scope.depth == 0

    def _is_undone(self, activation: Activation, call: str) -> bool:
        return bool(self._undone) and self._parent.effect_of(activation, call) in self._undone

    def _plan(self, changed: set[str], *, is_edited: bool, new_input: bool) -> Iterator[Fields]:
        last, events, effects = self._parent.last, self._parent.events, self._effects
        executions = [activation for activation in last if self._is_from_node(activation)]
        named = [last[activation]["type"] for activation in executions]
        if not (named or is_edited):
            raise Conflict(f"node '{self._from_node}' did not run: fork from one that did, such as a branch before it")
        # A plain retry keeps the items and passes of the node that went well.
        is_retry = "node_error" in named and not (is_edited or new_input)
        # Naming a node that never failed, nor did a loop around it, asks for it to be done a second time. Naming any
        # other asks for a repair. For what may not be repeated, there must also be no doubt which execution is meant.
        loops = {unit.activation for one in executions for unit in one.units_around() if _is_loop(unit)}
        asks_for_repeat = all(last[one]["type"] == "node_complete" for one in (*executions, *loops))
        is_unmistakable = len(executions) == 1 and not (loops or _is_in_cycle(executions[0]))
        paths = paths_in_child(last)
        unhandled = {ended.activation for _, ended in events if ended and ended.is_unhandled}
        unhandled = {one for one in unhandled if paths[one.scope] is not None}
        # A failure from which an enclosing node recovered, as by a second round, is not fatal.
        fatal = {one for one in unhandled if last[one]["type"] == "node_error" and _fails_its_owners(one, last)}
        to_retry = {one for one in fatal if self._is_from_node(one)}
        anew, approved, redone = Lineage(), Lineage(), Lineage()
        copied: set[int] = set()
        for event, ended in events:
            asked = approved.follow(event, chosen=_is_gate(event))
            if ended is None or last[ended.activation] is not event:
                anew.follow(event, chosen=event["type"] == "node_start" and event["nodeId"] in changed)
                redone.follow(event, chosen=False)
                continue
            activation, failed = ended.activation, event["type"] == "node_error"
            is_named = self._is_from_node(activation) and (
                not is_retry or (activation in to_retry if to_retry else failed)
            )
            is_gate = any(_is_gate(unit.opened) for unit in activation.units.values())
            has_scopes = any(unit.scopes for unit in activation.units.values())
            # An agent that is asked again may answer differently, so nothing that it led to can be kept.
            decides_anew = asked and is_atomic(activation, self._registry) and (is_gate or has_scopes)
            undone = [call for call in ("", *activation.calls) if self._is_undone(activation, call)]
            runs_anew = anew.follow(event, chosen=is_named or activation in fatal or decides_anew or bool(undone))
            is_redone = redone.follow(event, chosen=asks_for_repeat and is_named)
            is_asked_for = asks_for_repeat and is_named and is_unmistakable
            path = None if runs_anew or _is_inside_atomic(activation, self._registry) else paths[activation.scope]
            # If the fork reaches a finished effect by another path, the effect is still not repeated. But one that a
            # further round may have to redo, or that needs a new approval, is inherited only at the same location.
            may_be_repeated = asked or any(
                is_round(unit) and (is_edited or new_input or last[unit.activation]["type"] == "node_error")
                for unit in activation.units_around()
            )
            keeps_result = False
            if path is not None:
                kind = self._registry.node_types.get(activation.node.type)
                is_pure = kind is not None and kind.kind == "pure" and not is_effect(activation.node, self._registry)
                is_stale = asked or new_input or (kind is not None and kind.version != activation.node.version)
                is_local = new_input and claim_in(activation.node, event, self._registry) is not None
                runs_again = (
                    is_gate
                    or (is_pure and is_stale)
                    or is_local
                    or (has_scopes and not is_atomic(activation, self._registry))
                )
                yield inherited_result(event, ended, path, self._registry, runs_again=runs_again, is_pure=is_pure)
                copied.update(() if runs_again else [event["seq"]])
                keeps_result = not (runs_again or may_be_repeated)
            effects.note(
                event,
                ended,
                is_asked_for=is_asked_for,
                is_redone=is_redone,
                is_retry=is_retry,
                keeps_result=keeps_result,
                undone=undone,
            )
        yield from effects.inherited(copied)


def _is_loop(unit: Unit) -> bool:
    """Whether the unit's node may run its body for several items, however many it had."""
    return not (unit.key == unit_keys.FALLBACK or is_round(unit) or unit.activation.node.type == "parallel")


def _is_in_cycle(activation: Activation) -> bool:
    around = (activation, *(unit.activation for unit in activation.units_around()))
    return any(head.cycle & one.compiled.bit for one in around for head in Topology.of(one.scope.graph).compiled_nodes)


def _fails_its_owners(activation: Activation, last: Mapping[Activation, Event]) -> bool:
    return all(last[unit.activation]["type"] == "node_error" for unit in activation.units_around())


def _is_gate(event: Event) -> bool:
    """Whether the event is an approval that a fork must ask again.

    A sign-off is not: it allowed one call, whose result is inherited.
    """
    return event["type"] == "approval_required" and not event["unit"].startswith(unit_keys.SIGN_OFF)


def _is_inside_atomic(activation: Activation, registry: Registry) -> bool:
    return any(is_atomic(unit.activation, registry) for unit in activation.units_around())
