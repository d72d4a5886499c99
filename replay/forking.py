"""Decides what a fork of a sealed run takes over: results, and the idempotency keys of the effects that run again."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.repeats import arguments_digest, is_at_most_once, is_effect
from sealflow.activities.node_api.units import result_in
from sealflow.activities.registry import Registry
from sealflow.flows.errors import Conflict, Invalid, Problem, did_you_mean
from sealflow.flows.model import FUSED, Flow, Node
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.effects import Effect
from sealflow.flows.scheduler.events import AnyEvent
from sealflow.flows.scheduler.inheritance import INHERITED_FIELDS, control_outcome, scope_digest
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.scheduler.state import Activation, Event, Scope, Unit
from sealflow.flows.scheduler.topology import Topology
from sealflow.replay.unmarked_calls import unmarked_calls
from sealflow.tracing.comparison import NODE_RESULTS
from sealflow.tracing.lineage import Lineage

_Fields = tuple[str, dict[str, Any], dict[str, Any]]


class _Ended(NamedTuple):
    """One execution of a node in the parent, as it stood when it ended."""

    activation: Activation
    digest: str
    seed_event: Event
    """The start event whose timestamp and salt gave the node its clock and its random seed."""
    is_unhandled: bool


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
    """Folds the parent's events, and produces the events with which the fork begins."""

    def __init__(self, from_node: str, registry: Registry) -> None:
        self._registry = registry
        self.state = RunState()
        self._from_node = from_node
        self._events: list[tuple[Event, _Ended | None]] = []

    def take(self, event: Event) -> None:
        if "redacted" in event:
            raise Conflict("parts of the run were erased, so it cannot be forked")
        state, ended = self.state, None
        if event["type"] in NODE_RESULTS:
            activation = state.activation(event)
            inherited = state.inheritance.find(activation) if state.inheritance else None
            seed_event = inherited.get("chance", {}) if inherited else activation.started or {}
            digest, failures = arguments_digest(activation, state.start, self._registry), len(activation.scope.failures)
            state.apply(event)
            is_unhandled = event["type"] == "node_error" and len(activation.scope.failures) > failures
            ended = _Ended(activation, digest, seed_event, is_unhandled)
        else:
            state.apply(event)
        self._events.append((event, ended))

    def inherited(self, parent: Flow, flow: Flow, first_seq: int, *, new_input: bool) -> list[AnyEvent]:
        before, after = definitions(parent), definitions(flow)
        if self._from_node not in after:
            fix = did_you_mean(self._from_node, after, "name a node by its id")
            raise Invalid(Problem("UNKNOWN_NODE", f"the flow has no node '{self._from_node}'", fix))
        changed = {name for name in before if before[name] != after.get(name)}
        plan = self._plan(changed, is_edited=flow.digest != parent.digest, new_input=new_input)
        # Each event lists the one before it as an input, so that redacting one leaves no later copy.
        return [
            cast(AnyEvent, {"type": kind, **public, "inputs": [0, seq - 1], **private})
            for seq, (kind, public, private) in enumerate(plan, first_seq)
        ]

    def _is_from_node(self, activation: Activation) -> bool:
        """Whether this is the node to fork from. A node of a called flow with the same id is not."""
        return activation.node.id == self._from_node and activation.scope.depth == 0

    def _plan(self, changed: set[str], *, is_edited: bool, new_input: bool) -> Iterator[_Fields]:
        # A node that failed and was resumed by a retry around it counts by how it ended last.
        last = {ended.activation: event for event, ended in self._events if ended}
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
        paths = _paths_in_fork(last)
        unhandled = {ended.activation for _, ended in self._events if ended and ended.is_unhandled}
        unhandled = {one for one in unhandled if paths[one.scope] is not None}
        # A failure from which an enclosing node recovered, as by a second round, is not fatal.
        fatal = {one for one in unhandled if last[one]["type"] == "node_error" and _fails_its_owners(one, last)}
        to_retry = {one for one in fatal if self._is_from_node(one)}
        anew, approved, redone = Lineage(), Lineage(), Lineage()
        effects, copied = _ParentEffects(self.state, self._from_node, self._registry), set[int]()
        for event, ended in self._events:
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
            decides_anew = asked and _is_atomic(activation, self._registry) and (is_gate or has_scopes)
            runs_anew = anew.follow(event, chosen=is_named or activation in fatal or decides_anew)
            is_redone = redone.follow(event, chosen=asks_for_repeat and is_named)
            is_asked_for = asks_for_repeat and is_named and is_unmistakable
            path = None if runs_anew or _is_inside_atomic(activation, self._registry) else paths[activation.scope]
            # If the fork reaches a finished effect by another path, the effect is still not repeated. But one that a
            # further round may have to redo, or that needs a new approval, is inherited only at the same location.
            may_be_repeated = asked or any(
                _is_round(unit) and (is_edited or new_input or last[unit.activation]["type"] == "node_error")
                for unit in activation.units_around()
            )
            keeps_result = False
            if path is not None:
                kind = self._registry.node_types.get(activation.node.type)
                is_pure = kind is not None and kind.kind == "pure" and not is_effect(activation.node, self._registry)
                is_stale = asked or new_input or (kind is not None and kind.version != activation.node.version)
                is_local = new_input and _claim_in(activation.node, event, self._registry) is not None
                runs_again = (
                    is_gate
                    or (is_pure and is_stale)
                    or is_local
                    or (has_scopes and not _is_atomic(activation, self._registry))
                )
                yield _result(event, ended, path, self._registry, runs_again=runs_again, is_pure=is_pure)
                copied.update(() if runs_again else [event["seq"]])
                keeps_result = not (runs_again or may_be_repeated)
            effects.note(
                event,
                ended,
                is_asked_for=is_asked_for,
                is_redone=is_redone,
                is_retry=is_retry,
                keeps_result=keeps_result,
            )
        yield from effects.inherited(copied)


class _ParentEffects:
    """The parent's effects. One that runs again with the same arguments is the same effect, unless it was asked for."""

    def __init__(self, state: RunState, from_node: str, registry: Registry) -> None:
        self._state, self._from_node, self._registry = state, from_node, registry
        # Effects that the parent inherited and never reached are passed on to the fork.
        self._results: dict[Effect, Event | None] = {effect: effect.result for effect in state.effects.inherited}

    def note(
        self, event: Event, ended: _Ended, *, is_asked_for: bool, is_redone: bool, is_retry: bool, keeps_result: bool
    ) -> None:
        """Decide what the fork inherits of one execution's effects.

        `is_asked_for` means that the user asked to repeat this node. `is_redone` means that it is that node or follows
        from it, so its effects get new keys unless they are at-most-once.
        """
        activation, failed = ended.activation, event["type"] != "node_complete"
        is_wrapper = any(unit.scopes for key, unit in activation.units.items() if key != unit_keys.FALLBACK)
        once = is_at_most_once(activation.node, self._registry)
        if (is_wrapper and (failed or not once)) or not is_effect(activation.node, self._registry):
            own = None
        elif (own := activation.effect) is None:
            site = self._state.effects.site_of(activation, None) if once else None
            own = Effect(activation.node.id, ended.digest, [self._state.start["nonce"], *activation.location, ""])
            own.site, own.result = site, event if site and not failed else None
            own.blocked_reason = "outcome_unknown" if site and event.get("reason") == Reason.OUTCOME_UNKNOWN else None
        earlier = unmarked_calls(self._state, activation, event, ended.digest, self._registry)
        for key, effect in [("", own), *earlier, *activation.calls.items()]:
            if effect is None:
                continue
            if (is_asked_for if effect.site else is_redone) and not failed:
                self._results.pop(effect, None)
            elif effect is own:
                self._results[effect] = event if keeps_result and not failed else effect.result if effect.site else None
            elif effect.site or failed:
                call = activation.units.get(key)
                finished = call.result if call and call.result and not call.result.get("failed") else None
                self._results[effect] = effect.result or (finished if is_retry else None)

    def inherited(self, copied: set[int]) -> Iterator[_Fields]:
        """Yield the events that pass the effects on.

        `copied` has the seq of each result that the fork already holds.
        """
        for site, items in self._state.effects.lists.items():
            yield "items_inherited", {}, {"site": site, "itemDigests": [list(item) for item in items]}
        for effect, result in self._results.items():
            if effect.blocked_reason == "already_done":
                continue
            public: dict[str, Any] = {"forNode": effect.node_id}
            private: dict[str, Any] = {"argumentsDigest": effect.digest, "origin": effect.origin, "site": effect.site}
            if effect.blocked_reason and effect.node_id != self._from_node:
                public["unknown"] = True
            elif result:
                public |= {"ended": result.get("ended", result["type"]), "parentSeq": result["seq"]}
                public |= {"branch": result["branch"]} if "branch" in result else {}
                if result["seq"] not in copied:
                    private |= {"output": result["output"]} if "output" in result else {"result": result_in(result)}
            yield "effect_inherited", public, private


def _paths_in_fork(last: Mapping[Activation, Event]) -> dict[Scope, str | None]:
    """Map each scope of the parent to its path in the fork, or to None if the fork drops it.

    Where all rounds of a node failed, the last becomes the fork's first, and the others are dropped. A check that
    passed in an early round may have failed in a later one.
    """
    rounds: dict[Activation, list[Scope]] = {}
    for scope in dict.fromkeys(activation.scope for activation in last):
        if (unit := scope.unit) and _is_round(unit) and last[unit.activation]["type"] == "node_error":
            rounds.setdefault(unit.activation, []).append(scope)

    def path_of(scope: Scope) -> str | None:
        if scope.unit is None:
            return ""
        owner = scope.unit.activation
        tried = rounds.get(owner, [scope])
        if scope is not tried[-1] or (around := path_of(owner.scope)) is None:
            return None
        return f"{around}/{tried[0].path.rpartition('/')[2]}".removeprefix("/")

    return {activation.scope: path_of(activation.scope) for activation in last}


def _is_round(unit: Unit) -> bool:
    return unit.activation.node.type == "retry_with_backoff" and unit.key != unit_keys.FALLBACK


def _is_loop(unit: Unit) -> bool:
    """Whether the unit's node may run its body for several items, however many it had."""
    return not (unit.key == unit_keys.FALLBACK or _is_round(unit) or unit.activation.node.type == "parallel")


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


def _is_atomic(activation: Activation, registry: Registry) -> bool:
    """Whether the node's nested scopes are inherited only with its result, as those of an agent or a fallback are."""
    kind = registry.node_types.get(activation.node.type)
    return bool(kind and kind.slow) or unit_keys.FALLBACK in activation.units


def _is_inside_atomic(activation: Activation, registry: Registry) -> bool:
    return any(_is_atomic(unit.activation, registry) for unit in activation.units_around())


def _result(result: Event, ended: _Ended, path: str, registry: Registry, *, runs_again: bool, is_pure: bool) -> _Fields:
    activation = ended.activation
    public = {"forNode": activation.node.id, "forPath": path, "forPass": activation.number}
    public["parentSeq"] = result["seq"]
    public |= {name: value for name, value in control_outcome(activation, result).items() if value is not None}
    if runs_again:
        return "result_inherited", public | {"runsAgain": True}, {}
    private = {name: result[name] for name in INHERITED_FIELDS if name in result} | {"argumentsDigest": ended.digest}
    if claim := _claim_in(activation.node, result, registry):
        private |= {"claim": claim, "scope": scope_digest(activation.scope)}
    if is_pure and ended.seed_event:
        private["chance"] = {name: ended.seed_event[name] for name in ("timestamp", "salt")}
    return "result_inherited", public, private


def _claim_in(node: Node, result: Event, registry: Registry) -> dict[str, Any] | None:
    kind = registry.node_types.get(node.type)
    if not (kind and kind.claims) or node.bypass or result["type"] != "node_complete":
        return None
    return kind.claims(kind.settings.model_validate(node.settings), result["output"])
