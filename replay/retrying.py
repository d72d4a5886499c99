"""Decides what a run takes over from the failed or cancelled one that it continues.

A retry keeps every result but the failures that ended the parent. A node that runs again keeps the calls, waits and
answers that it had. Each is used only where the node starts with the same arguments, and so for the same content.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.repeats import is_effect
from sealflow.flows.errors import Conflict, Invalid, Problem
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.event_fields import split
from sealflow.flows.scheduler.events import AnyEvent
from sealflow.flows.scheduler.state import Activation, Event, Undoable, Unit
from sealflow.flows.scheduler.undos import fatal_units
from sealflow.replay.parents import (
    Ended,
    Fields,
    Parent,
    ParentEffects,
    chained,
    inherited_result,
    is_atomic,
    is_round,
    paths_in_child,
)

_MOST_NAMED = 20
_STAMPS = ("seq", "executionId", "timestamp", "salt", "inputs")


class Outcome(NamedTuple):
    """What a person says of an effect whose outcome is unknown."""

    happened: bool
    output: Any = None


class OutcomesUnknown(Conflict):
    """The run cannot be retried until a person has said whether these effects happened."""

    def __init__(self, names: list[str]) -> None:
        listed = ", ".join(f"'{name}'" for name in names[:_MOST_NAMED]) + (", and more" * (len(names) > _MOST_NAMED))
        fix = "find out, and say so with `--happened` or `--not-happened`, or in `outcomes`"
        super().__init__(f"nobody knows whether {listed} happened: {fix}")


class UndosBegun(Conflict):
    """A retry would build on an effect that is gone."""


def taken_over(parent: Parent) -> Iterator[Fields]:
    """What both a retry and an undo take over: the parent's labels, and the effects that it has left standing."""
    for event, _ in parent.events:
        if event["type"] == "execution_labelled":
            yield event["type"], {"parentSeq": event["seq"]}, {"labels": event["labels"]}
    yield from map(_inherited_undo, parent.state.progress.undos.standing)


def _inherited_undo(effect: Undoable) -> Fields:
    public: dict[str, Any] = {name: effect.registered[name] for name in ("effect", "tool") if name in effect.registered}
    public |= {"forNode": effect.node.id, "forPath": effect.path, "flowDigest": effect.flow.digest}
    public["parentSeq"] = (effect.confirmed or effect.registered)["seq"]
    private: dict[str, Any] = {
        name: effect.registered[name] for name in ("effectKey", "values", "resultAs") if name in effect.registered
    }
    if effect.confirmed is None:
        return "undo_inherited", public | {"unknown": True}, private
    return "undo_inherited", public, private | {"output": effect.confirmed["output"]}


class RetryPlan:
    """Produces the events with which a retry begins."""

    def __init__(self, parent: Parent) -> None:
        if undos := parent.state.progress.undos.order:
            cause = f"the run cannot be retried, as the effect of '{undos[0].place}' was to be undone"
            raise UndosBegun(f"{cause}: start a new run instead")
        self._parent, self._registry = parent, parent.registry
        self._last = dict(parent.last)
        self._paths = paths_in_child(parent.last)
        self._redone = self._find_fatal()
        self.unknown = {_name(*doubt): doubt for one in self._redone for doubt in self._doubts(one)}
        """The effects whose outcome is unknown, by name. Each is a node and its call, or the empty key."""
        self.happened: dict[str, bool] = {}

    def _find_fatal(self) -> dict[Activation, None]:
        """The executions whose failure ended the run, with those that caused it: inside them, or on an error path."""
        by_seq = {event["seq"]: activation for activation, event in self._last.items()}
        unhandled = {one.activation for event, one in self._parent.events if one and one.is_unhandled}
        inside: dict[Unit | None, list[Activation]] = {}
        for activation, event in self._last.items():
            if activation in unhandled and event["type"] == "node_error" and self._paths[activation.scope] is not None:
                inside.setdefault(activation.scope.unit, []).append(activation)
        fatal: dict[Activation, None] = {}
        pending = inside.get(None, [])
        for activation in pending:
            if activation not in fatal:
                fatal[activation] = None
                pending += (one for unit in self._unfinished(activation) for one in inside.get(unit, ()))
                is_rethrown = self._last[activation].get("reason") == Reason.RETHROWN
                if is_rethrown and activation.cause and activation.cause.seq in by_seq:
                    pending.append(by_seq[activation.cause.seq])
        return fatal

    def _unfinished(self, activation: Activation) -> list[Unit]:
        """The units of a failed node whose scopes it did not go on from: those that failed it, and those cut short."""
        stopped = (unit for unit in activation.units.values() if any(scope.halted for scope in unit.scopes))
        return [*fatal_units(activation, self._last[activation]), *stopped]

    # Unknown outcomes

    def _doubts(self, activation: Activation) -> list[tuple[Activation, str]]:
        is_unknown = self._last[activation].get("reason") == Reason.OUTCOME_UNKNOWN or self._is_unconfirmed(activation)
        kept = {unit.key for unit in self._kept_units(activation)}
        calls = [
            (activation, key)
            for key, unit in activation.units.items()
            if key in activation.calls and key not in kept
            if _is_in_doubt(unit, node_is=is_unknown) or self._is_unconfirmed(activation, key)
        ]
        # A node that acts in units answers by them. A model call changes nothing.
        has_units = any(unit.opened["type"] in ("call_start", "scope_start") for unit in activation.units.values())
        acts_itself = not (has_units or is_atomic(activation, self._registry) or activation.node.type == "function")
        is_blocked = activation.effect is not None and activation.effect.blocked_reason == "outcome_unknown"
        return calls or [(activation, "")] * (is_unknown and (acts_itself or is_blocked))

    def _is_unconfirmed(self, activation: Activation, call: str = "") -> bool:
        """Whether the effect has an undo, which would be told that its outcome is unknown."""
        undoable = self._parent.state.progress.undos.by_id.get(self._parent.effect_of(activation, call))
        return undoable is not None and undoable.confirmed is None

    def settle(self, outcomes: Mapping[str, Outcome]) -> None:
        """Take a person's word for each unknown outcome. A node's id serves as the name, if it has only one."""
        stated = {self.meant_by(name): outcome for name, outcome in outcomes.items()}
        if missing := [name for name in self.unknown if name not in stated]:
            raise OutcomesUnknown(missing)
        for activation in self._redone:
            for effect in filter(None, (activation.effect, *activation.calls.values())):
                effect.blocked_reason = None if effect.blocked_reason == "outcome_unknown" else effect.blocked_reason
        for name, (activation, call) in self.unknown.items():
            self.happened[name] = stated[name].happened
            self._take_word(activation, call, stated[name])

    def meant_by(self, name: str) -> str:
        if name in self.unknown:
            return name
        meant = [full for full, (activation, _) in self.unknown.items() if activation.node.id == name]
        if len(meant) != 1:
            fix = f"name one of: {', '.join(list(self.unknown)[:_MOST_NAMED])}" if self.unknown else "leave it out"
            raise Invalid(
                Problem("INVALID_OUTCOME", f"'{name}' does not name one effect whose outcome is unknown", fix)
            )
        return meant[0]

    def _take_word(self, activation: Activation, call: str, outcome: Outcome) -> None:
        undos, seq = self._parent.state.progress.undos, self._last[activation]["seq"]
        if undoable := undos.by_id.get(effect := self._parent.effect_of(activation, call)):
            if outcome.happened:
                undoable.confirmed = {"seq": seq, "output": outcome.output}
            else:
                del undos.by_id[effect]
        if outcome.happened and call:
            result = {"type": "call_complete", "seq": seq, "unit": call, "result": outcome.output}
            activation.units[call].result, activation.units[call].failed = result, False
        elif outcome.happened:
            self._last[activation] = {"type": "node_complete", "seq": seq, "output": outcome.output}
            del self._redone[activation]

    # What is inherited

    def inherited(self, first_seq: int) -> list[AnyEvent]:
        return chained(self._plan(), first_seq)

    def _plan(self) -> Iterator[Fields]:
        parent = self._parent
        effects, copied = ParentEffects(parent), set[int]()
        for event, ended in parent.events:
            if ended is None or parent.last[activation := ended.activation] is not event:
                continue
            event, path = self._last[activation], self._paths[activation.scope]
            if any(self._is_kept_whole(unit.activation) for unit in activation.units_around()):
                path = None
            is_kept = path is not None and self._is_kept_whole(activation)
            if path is not None:
                yield from self._passed_on(event, ended, path, is_kept=is_kept)
            copied.update([event["seq"]] * is_kept)
            # A further round does again what an earlier one did, under the same keys.
            in_round = any(is_round(unit) and unit.activation in self._redone for unit in activation.units_around())
            keeps_result = is_kept and not in_round
            effects.note(event, ended, is_asked_for=False, is_redone=False, is_retry=True, keeps_result=keeps_result)
        for event in parent.state.inheritance.unused() if parent.state.inheritance else ():
            kind, public, private = split(_unstamped(event))
            yield kind, public | {"parentSeq": event["seq"]}, private
            copied.add(event["seq"])
        yield from effects.inherited(copied)
        yield from taken_over(parent)

    def _is_kept_whole(self, activation: Activation) -> bool:
        """Whether an execution's result is inherited. A loop runs again, so that its nodes' outputs can be read."""
        scopes = [(unit, scope) for unit in activation.units.values() for scope in unit.scopes[-1:]]
        if activation in self._redone:
            return False
        if not scopes or is_atomic(activation, self._registry) or activation.node.type == "function":
            return True
        # The run went on from this failure, and a second try of the node might end otherwise.
        may_differ = activation.failures or any(is_round(unit) or unit.timed_out for unit, _ in scopes)
        return self._last[activation]["type"] == "node_error" and bool(
            may_differ or any(one.halted for _, one in scopes)
        )

    def _passed_on(self, event: Event, ended: Ended, path: str, *, is_kept: bool) -> Iterator[Fields]:
        activation = ended.activation
        if is_kept:
            is_pure = not (is_effect(activation.node, self._registry) or activation.units)
            yield inherited_result(event, ended, path, self._registry, runs_again=False, is_pure=is_pure)
            return
        public = {"forNode": activation.node.id, "forPath": path, "forPass": activation.number}
        public["parentSeq"] = event["seq"]
        for unit in self._kept_units(activation):
            events = [unit.opened, *unit.notes, unit.result]
            yield "unit_inherited", public, {"argumentsDigest": ended.digest, "events": events}

    def _kept_units(self, activation: Activation) -> list[Unit]:
        """The settled units of a node that runs again, but for the setbacks that it did not go on from."""
        units, ending = activation.units, self._last[activation]
        if activation in self._redone and any(map(is_round, units.values())):
            return []
        named = ending.get("failedUnits")
        last_begun = max((unit.opened["seq"] for unit in units.values()), default=0)

        def is_kept(unit: Unit) -> bool:
            if not unit.result or unit.opened["type"] in ("scope_start", "node_retry"):
                return False
            if unit.result["type"] == "unit_withdrawn" and activation.node.type == "function":
                return False
            if named and unit.key in named and unit.opened["type"] in ("event_wait", "needs_input"):
                return False  # What came did not fit the type that a function asked for.
            if not _is_setback(unit) or ending["type"] != "node_error":
                return True
            if named is not None:
                return unit.key not in named
            return not unit.failed and (unit.inherited or unit.result["seq"] < last_begun)

        in_order = dict.fromkeys([*(activation.settled or []), *units.values()])
        kept = [unit for unit in in_order if units.get(unit.key) is unit and is_kept(unit)]
        return [unit for unit in kept if not _must_be_signed_again(unit, kept)]


def _must_be_signed_again(unit: Unit, kept: list[Unit]) -> bool:
    """A signature names its run, so it does not allow an effect that a retry has still to make."""
    if not (unit.opened.get("signed") and unit.key.startswith(f"{unit_keys.SIGN_OFF} ")) or _is_setback(unit):
        return False
    calls = (one.key for one in kept if one.opened["type"] == "call_start")
    return not any(f"{unit.key} ".startswith(f"{unit_keys.sign_off(call)} ") for call in calls)


def _is_setback(unit: Unit) -> bool:
    """Whether a call has failed, or what was waited for was refused or did not come."""
    result = unit.result or {}
    has_expired = unit.timed_out and unit.opened["type"] != "wait_start"
    return bool(result.get("failed")) or result.get("approved") is False or has_expired


def _is_in_doubt(call: Unit, *, node_is: bool) -> bool:
    if call.result is None or call.timed_out:
        return node_is or bool(call.opened.get("atMostOnce"))
    return call.result.get("reason") == Reason.OUTCOME_UNKNOWN


def _name(activation: Activation, call: str) -> str:
    """As in `pay`, `each:3/pay` in a loop, `pay@2` for a second pass, or `agent#agent/1.0` for a call."""
    place = f"{activation.scope.path}/{activation.node.id}".removeprefix("/")
    return place + (f"@{activation.number + 1}" if activation.number else "") + (f"#{call}" if call else "")


def _unstamped(event: Event) -> Any:
    return {name: value for name, value in event.items() if name not in _STAMPS}
