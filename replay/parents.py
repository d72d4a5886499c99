"""A sealed run as the parent of another: how each of its nodes ended, and the events that pass its work on."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, cast

from typing_extensions import TypedDict

from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.repeats import arguments_digest, is_at_most_once, is_effect
from sealflow.activities.node_api.units import result_in
from sealflow.activities.registry import Registry
from sealflow.flows.errors import Conflict
from sealflow.flows.model import Node
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.effects import Effect
from sealflow.flows.scheduler.events import AnyEvent
from sealflow.flows.scheduler.inheritance import INHERITED_FIELDS, control_outcome, scope_digest
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.scheduler.state import Activation, Event, Scope, Unit
from sealflow.flows.scheduler.undos import effect_id
from sealflow.replay.unmarked_calls import unmarked_calls
from sealflow.tracing.comparison import NODE_RESULTS

Fields = tuple[str, dict[str, Any], dict[str, Any]]


class Repeat(TypedDict):
    """An effect that a run has done, and that a fork of it does again."""

    nodeId: str
    path: str
    sameKey: bool
    """It keeps its idempotency key, unless its arguments change."""


class Ended(NamedTuple):
    """One execution of a node in the parent, as it stood when it ended."""

    activation: Activation
    digest: str
    seed_event: Event
    """The start event whose timestamp and salt gave the node its clock and its random seed."""
    is_unhandled: bool


class Parent:
    """Folds a run's events, and keeps each with the execution that it ends."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.state = RunState()
        self.events: list[tuple[Event, Ended | None]] = []
        self.last: dict[Activation, Event] = {}
        """How each execution ended last. One that failed may have been resumed by a retry around it."""

    def take(self, event: Event) -> None:
        if "redacted" in event:
            raise Conflict("parts of the run were erased, so no run can build on it")
        state, ended = self.state, None
        if event.get("reason") == Reason.RESULT_DROPPED:
            cause = f"node '{event['nodeId']}' finished after the journal was full, and would have to be repeated"
            raise Conflict(f"{cause}: start a new run for what remains")
        if event["type"] in NODE_RESULTS and event.get("reason") != Reason.WITHDRAWN:
            activation = state.activation(event)
            inherited = state.inheritance.find(activation) if state.inheritance else None
            seed_event = inherited.get("chance", {}) if inherited else activation.started or {}
            digest, failures = arguments_digest(activation, state.start, self.registry), len(activation.scope.failures)
            state.apply(event)
            is_unhandled = event["type"] == "node_error" and len(activation.scope.failures) > failures
            ended = Ended(activation, digest, seed_event, is_unhandled)
            self.last[activation] = event
        else:
            state.apply(event)
        self.events.append((event, ended))

    def effect_of(self, activation: Activation, call: str = "") -> str:
        """The id that the node's effect, or one of its calls, has among the run's undos."""
        return effect_id(activation.idempotency_key(self.state.start["nonce"], call))


def chained(plan: Iterable[Fields], first_seq: int) -> list[AnyEvent]:
    """Each event lists the one before it as an input, so that redacting one leaves no later copy."""
    return [
        cast(AnyEvent, {"type": kind, **public, "inputs": [0, seq - 1], **private})
        for seq, (kind, public, private) in enumerate(plan, first_seq)
    ]


class ParentEffects:
    """The parent's effects. One that runs again with the same arguments is the same effect, unless it was asked for."""

    def __init__(self, parent: Parent, from_node: str = "") -> None:
        """Only a fork has a `from_node`."""
        state = self._state = parent.state
        self._from_node, self._registry = from_node, parent.registry
        self._finished: dict[Effect, tuple[Activation, Event]] = {}
        self.repeats: list[Repeat] = []
        # Effects that the parent inherited and never reached are passed on to the fork.
        self._results: dict[Effect, Event | None] = {effect: effect.result for effect in state.effects.inherited}

    def note(
        self,
        event: Event,
        ended: Ended,
        *,
        is_asked_for: bool,
        is_redone: bool,
        is_retry: bool,
        keeps_result: bool,
        undone: Collection[str] = (),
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
            result = event if effect is own else (unit.result if (unit := activation.units.get(key)) else None)
            if result and not result.get("failed") and not (effect is own and (failed or is_wrapper)):
                self._finished[effect] = activation, event
            if key in undone or ((is_asked_for if effect.site else is_redone) and not failed):
                self._results.pop(effect, None)
            elif effect is own:
                self._results[effect] = event if keeps_result and not failed else effect.result if effect.site else None
            elif effect.site or failed:
                finished = result if is_retry and effect in self._finished else None
                self._results[effect] = effect.result or finished

    def inherited(self, copied: set[int]) -> Iterator[Fields]:
        """Yield the events that pass the effects on.

        `copied` has the seq of each result that the fork already holds.
        """
        self.repeats = [
            {"nodeId": activation.node.id, "path": activation.scope.path, "sameKey": effect in self._results}
            for effect, (activation, ending) in self._finished.items()
            if ending["seq"] not in copied and not self._results.get(effect)
        ]
        for site, items in self._state.effects.lists.items():
            yield "items_inherited", {}, {"site": site, "itemDigests": [list(item) for item in items]}
        for effect, result in self._results.items():
            if effect.blocked_reason == "already_done":
                continue
            public: dict[str, Any] = {"forNode": effect.node_id}
            private: dict[str, Any] = {"argumentsDigest": effect.digest, "origin": effect.origin, "site": effect.site}
            if effect.is_parents or (self._from_node and effect in self._finished):
                public["standing"] = True
            if effect.blocked_reason and effect.node_id != self._from_node:
                public["unknown"] = True
            elif result:
                public |= {"ended": result.get("ended", result["type"]), "parentSeq": result["seq"]}
                public |= {"branch": result["branch"]} if "branch" in result else {}
                if result["seq"] not in copied:
                    private |= {"output": result["output"]} if "output" in result else {"result": result_in(result)}
            yield "effect_inherited", public, private


def paths_in_child(last: Mapping[Activation, Event]) -> dict[Scope, str | None]:
    """Map each scope of the parent to its path in the fork, or to None if the fork drops it.

    Where all rounds of a node failed, the last becomes the fork's first, and the others are dropped. A check that
    passed in an early round may have failed in a later one.
    """
    rounds: dict[Activation, list[Scope]] = {}
    for scope in dict.fromkeys(activation.scope for activation in last):
        if (unit := scope.unit) and is_round(unit) and last[unit.activation]["type"] == "node_error":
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


def is_round(unit: Unit) -> bool:
    return unit.activation.node.type == "retry_with_backoff" and unit.key != unit_keys.FALLBACK


def is_atomic(activation: Activation, registry: Registry) -> bool:
    """Whether the node's nested scopes are inherited only with its result, as those of an agent or a fallback are."""
    kind = registry.node_types.get(activation.node.type)
    return bool(kind and kind.slow) or unit_keys.FALLBACK in activation.units


def inherited_result(
    result: Event, ended: Ended, path: str, registry: Registry, *, runs_again: bool, is_pure: bool
) -> Fields:
    activation = ended.activation
    public = {"forNode": activation.node.id, "forPath": path, "forPass": activation.number}
    public["parentSeq"] = result["seq"]
    public |= {name: value for name, value in control_outcome(activation, result).items() if value is not None}
    if runs_again:
        return "result_inherited", public | {"runsAgain": True}, {}
    private = {name: result[name] for name in INHERITED_FIELDS if name in result} | {"argumentsDigest": ended.digest}
    if claim := claim_in(activation.node, result, registry):
        private |= {"claim": claim, "scope": scope_digest(activation.scope)}
    if is_pure and ended.seed_event:
        private["chance"] = {name: ended.seed_event[name] for name in ("timestamp", "salt")}
    return "result_inherited", public, private


def claim_in(node: Node, result: Event, registry: Registry) -> dict[str, Any] | None:
    kind = registry.node_types.get(node.type)
    if not (kind and kind.claims) or node.bypass or result["type"] != "node_complete":
        return None
    return kind.claims(kind.settings.model_validate(node.settings), result["output"])
