"""Reads from a verified trace what the run did to the world: each effect once, with its outcome and its approvals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from sealflow.tracing.lines import InvalidTrace
from sealflow.tracing.policies.conditions import Target
from sealflow.tracing.references import EarlierValues, values_in

Event = dict[str, Any]
Place = tuple[str, str]
"""The path of a scope, and the id of a node in it."""

UNRECORDED = "unrecorded"
"""The `via` of what stands for all the effects of a run whose release kept no record of them."""
_NO_ANSWER = ("outcome_unknown", "worker_lost", "timeout", "no_reply", "process_died", "stopped")
_REFUSALS = ("policy_refused", "approval_rejected", "approval_expired")
_RESULTS = ("node_complete", "node_error", "node_fallback", "node_retry")
_ALWAYS_RECORDED = "code"
"""A script that is an effect is always recorded as one, so one that is not recorded was pure."""
_MASKS = ("[redacted:", "[secret:")


@dataclass(slots=True)
class Approval:
    request: Event
    votes: list[Event] = field(default_factory=list)

    @property
    def is_granted(self) -> bool:
        return len(self.votes) >= self.request["requiredCount"] and all(vote["approved"] for vote in self.votes)

    @property
    def approvers(self) -> list[str]:
        """The names that the trace gives. An erased or nameless vote has none."""
        return [name for vote in self.votes if vote["approved"] and (name := vote.get("by", {}).get("userId"))]


@dataclass(slots=True)
class Effect:
    """One effect, through all its attempts."""

    run_id: str
    seq: int
    at: str
    place: Place
    target: Target
    starters: Sequence[str] | None
    """Who started the run, or those that it continues. None if that is erased."""
    key: str | None = None
    """Its idempotency key. A retry or a fork that attempts it again has the same one."""
    arguments: Any = None
    """None if they cannot be read."""
    missing: Sequence[list[str]] = ()
    """The paths of members of the arguments that the trace does not hold."""
    is_erased: bool = False
    outcome: str = "open"
    """`done`, `failed`, `unknown`, or `open` if the trace stops before its result."""
    policy_version: int | None = None
    approvals: Sequence[Approval] = ()
    """Those that were asked for this very effect."""
    gates: Sequence[Approval] = ()
    """Other approvals that were granted before it, in its scope or around that. They are not bound to its arguments."""
    undoes: str | None = None
    """The key of the effect that this one undoes, which may be of an earlier run."""
    undo: "Effect | None" = None
    is_in_doubt: bool = False
    """One of its attempts ended without an answer."""

    @property
    def node(self) -> str:
        return "/".join(filter(None, self.place))

    @property
    def readable_arguments(self) -> Any:
        """What a condition may read. A masked value would compare as other than the real one, so it is left out."""
        return None if self.arguments is None else _unmasked(self.arguments)


def _unmasked(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _unmasked(one) for name, one in value.items() if isinstance(one, dict) or not is_masked(one)}
    return None if is_masked(value) else value


def is_masked(value: Any) -> bool:
    if isinstance(value, str):
        return _MASKS[0] in value or _MASKS[1] in value
    return isinstance(value, list | dict) and any(map(is_masked, value.values() if isinstance(value, dict) else value))


def effects_of(events: Iterable[Event], node_types: Sequence[str] = ()) -> list[Effect]:
    """The effects of one run, in order. What it has inherited from another run is not among them.

    The executions of nodes whose type fits a pattern in `node_types` are listed too.
    """
    reader = _Reader(node_types)
    for event in events:
        try:
            reader.take(event)
        except (KeyError, TypeError, AttributeError, IndexError, RecursionError) as error:
            raise InvalidTrace("effects", f"is malformed: {type(error).__name__}: {error}", event.get("seq")) from None
    return reader.finish()


class _Reader:
    def __init__(self, node_types: Sequence[str]) -> None:
        self._node_types = node_types
        self._effects: list[Effect] = []
        self._alike: dict[tuple[Any, ...], list[Effect]] = {}
        self._in_flight: dict[Place, dict[str, list[Effect]]] = {}
        """By node, and then by call."""
        self._unrecorded: dict[Place, Effect] = {}
        """Running nodes that must count as an effect, unless they record one."""
        self._started: dict[Place, int] = {}
        self._approvals: dict[str, Approval] = {}
        self._gates: dict[str, list[Approval]] = {}
        self._starters: list[str] | None = None
        self._earlier = EarlierValues()
        self._unread: list[Event] = []
        """Events whose values are looked at only once a reference needs them."""

    def take(self, event: Event) -> None:
        kind, place = event["type"], (event.get("path", ""), event.get("nodeId", ""))
        if kind == "effect_requested":
            event = self._take_request(event, place)
        elif kind == "node_start":
            self._take_start(event, place)
        elif kind in _RESULTS:
            self._take_result(event, place)
        elif kind in ("call_complete", "tool.execution", "unit_withdrawn"):
            _settle(self._in_flight.get(place, {}).pop(event["unit"], ()), event)
        elif kind == "execution_start":
            self._begin(event)
        elif kind == "unit_inherited":
            for copied in event.get("events", ()):
                self._take_vote(copied)
        else:
            self._take_vote(event)
        self._unread.append(event)

    def _begin(self, event: Event) -> None:
        if "redacted" not in event:
            names = *event.get("earlierStarters", ()), event.get("startedBy", {}).get("userId")
            self._starters = list(filter(None, names))
        if event.get("semantics", 1) < 2:
            self._effects.append(self._new(event, ("", ""), Target(UNRECORDED)))
            self._effects[0].outcome = "unknown"

    def _new(self, event: Event, place: Place, target: Target) -> Effect:
        return Effect(event["executionId"], event["seq"], event["timestamp"], place, target, self._starters)

    def _take_vote(self, event: Event) -> None:
        if event["type"] == "approval_required":
            self._approvals[event["approvalId"]] = Approval(event)
        elif event["type"] == "approval_received" and (approval := self._approvals.get(event.get("approvalId", ""))):
            approval.votes.append(event)
            if approval.is_granted and not approval.request["unit"].startswith("sign-off "):
                self._gates.setdefault(approval.request.get("path", ""), []).append(approval)

    def _take_start(self, event: Event, place: Place) -> None:
        self._started[place], kind = event["seq"], event.get("nodeType", "")
        if kind != _ALWAYS_RECORDED and any(fnmatchcase(kind, pattern) for pattern in self._node_types):
            self._unrecorded[place] = self._new(event, place, Target("node", kind))

    def _take_request(self, event: Event, place: Place) -> Event:
        missing: list[list[str]] = []
        if "references" in event:
            self._earlier.add(value for earlier in self._unread for value in values_in(earlier))
            self._unread.clear()
            arguments, missing = self._earlier.restored(event["arguments"], event["references"])
            event = event | {"arguments": arguments}
        names = [event.get(name) for name in ("tool", "source", "host", "model")]
        effect = self._new(event, place, Target(event["via"], event["nodeType"], *names))
        effect.key, effect.arguments, effect.missing = event.get("effectKey"), event.get("arguments"), missing
        effect.is_erased, effect.undoes = "redacted" in event, event.get("undoes")
        call = event.get("call", "")
        alike = self._alike.setdefault((effect.key or (self._started.get(place), call), event["via"], *names), [])
        if not (first := next((one for one in alike if one.arguments == effect.arguments), None)):
            alike.append(first := effect)
            self._effects.append(effect)
            effect.policy_version = event.get("policyVersion")
            effect.approvals = [self._approvals[one] for one in event.get("approvals", ()) if one in self._approvals]
            effect.gates = self._gates_before(place[0])
        elif first.outcome != "done":
            first.outcome = "open"
        if event["via"] == "node":
            self._unrecorded.pop(place, None)
        self._in_flight.setdefault(place, {}).setdefault(call, []).append(first)
        return event

    def _gates_before(self, path: str) -> list[Approval]:
        gates: list[Approval] = []
        while self._gates:
            gates[:0] = self._gates.get(path, ())[-20:]
            if not path:
                break
            path = path.rpartition("/")[0]
        return gates

    def _take_result(self, event: Event, place: Place) -> None:
        calls = self._in_flight.pop(place, {})
        _settle(calls.pop("", ()), event)
        for effects in calls.values():
            _settle(effects, {"type": "unit_withdrawn"})
        effect = None if event["type"] == "node_retry" else self._unrecorded.pop(place, None)
        if effect and not (event.get("skipped") or event.get("inherited") or event.get("reason") in _REFUSALS):
            self._effects.append(effect)
            _settle([effect], event)

    def finish(self) -> list[Effect]:
        waiting = {
            (one.request.get("path", ""), one.request["nodeId"])
            for one in self._approvals.values()
            if self._unrecorded and not one.is_granted and one.request["unit"].startswith("sign-off node ")
        }
        self._effects += (effect for place, effect in self._unrecorded.items() if place not in waiting)
        undos = {effect.undoes: effect for effect in self._effects if effect.undoes}
        for effect in self._effects if undos else ():
            effect.undo = undos.get(effect.key) if effect.key else None
        return sorted(self._effects, key=lambda effect: effect.seq)


def _settle(effects: Iterable[Effect], result: Event) -> None:
    kind, reason = result["type"], result.get("reason")
    has_failed = result.get("failed") or kind in ("node_error", "node_fallback", "node_retry")
    for effect in effects:
        effect.is_in_doubt |= kind == "unit_withdrawn" or bool(has_failed and reason in _NO_ANSWER)
        if effect.outcome == "done" or not (has_failed or kind == "unit_withdrawn") or reason == "result_dropped":
            effect.outcome = "done"
        else:
            effect.outcome = "unknown" if effect.is_in_doubt else "failed"
