"""Recomputes one attempt at a pure or waiting node with the engine's executor, and compares it with the record.

This happens at the event that ends the attempt. The units that the attempt opened in the record are hidden from the
node, and handed back one by one as it asks for exactly the same ones.
"""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from sealflow.activities.engine.executor import run_attempt
from sealflow.activities.errors import NodeError
from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.node_api.repeats import is_effect
from sealflow.activities.node_api.units import Parked
from sealflow.activities.services import Resources
from sealflow.flows.limits import Limits
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.scheduler.state import Activation, Event, Unit
from sealflow.flows.scheduler.waits import REQUESTS
from sealflow.flows.values import epoch_of
from sealflow.replay.offline import Interrupt, NeedsCoincidence, NotChecked, OfflineHost
from sealflow.tracing import clock
from sealflow.tracing.comparison import NODE_RESULTS, difference, excerpt
from sealflow.tracing.lines import InvalidTrace

RESULTS = NODE_RESULTS | {"node_retry"}
_OPENINGS = frozenset(("call_start", "wait_start", "event_wait", "scope_start", *REQUESTS))
_TIMEOUT_FACTOR = 10
"""Multiplies the time-out of a node that finished in the run, as this machine may be slower."""
_CLOCK_SLACK_SECONDS = 0.005


class Diverged(InvalidTrace):
    """The trace is not what its flow would have recorded."""

    def __init__(self, event: int | None, cause: str) -> None:
        super().__init__("replay", cause, event)


def reason_of(event: Event) -> str | None:
    """The code of a failure. Semantics 1 recorded these two only in its wording, which is now fixed for good."""
    reason: str | None = event.get("reason") or event.get("errorReason")
    if reason is None and "(SEALFLOW_MAX_" in str(event.get("error")):
        return Reason.LIMIT
    if reason is None and event["type"] == "node_retry" and "timed out" in str(event.get("error")):
        return Reason.TIMEOUT
    return reason


def disagreement(expected: Event, found: Event, names: Iterable[str] | None = None) -> str | None:
    """How two events differ. Failures are compared by their codes, where the record has one, and not by their words."""
    worded = ("error", *(name for name in ("reason", "errorReason") if found.get(name) is None))
    if "details" not in found and expected.get("type") == "node_error":
        # Under semantics 1 a failure's details were fields of the event itself.
        expected = {name: value for name, value in expected.items() if name != "details"} | expected.get("details", {})
    return difference(expected, found, [name for name in names or expected | found if name not in worded])


def _is_time_out(event: Event) -> bool:
    return reason_of(event) == Reason.TIMEOUT


class ReplayHost(OfflineHost):
    """The `Host` of recomputed attempts, one at a time. Nothing that a node does through it leaves this object."""

    def __init__(self, state: RunState, tenant: str, run_id: str, resources: Resources, limits: Limits) -> None:
        super().__init__(state, tenant, run_id, resources, limits)
        self.unverified: dict[Activation, str] = {}
        """Executions that are under way and could not be checked in full, each with the reason."""
        self.inconclusive_reason: str | None = None
        """See `Replayed.inconclusive_reason`."""
        self._result: Event = {}
        self._recorded: dict[str, Unit] = {}
        self._claimed_at, self._began = "", 0.0
        self._timed_out = False
        self._recorded_error: Any = None
        self.is_reworded = False
        """Whether the last attempt failed with a different message than the recorded one."""

    def wording(self, error: NodeError) -> str:
        # Retry patterns and a fallback's input take the message as it was.
        self.is_reworded = self._recorded_error not in (None, str(error))
        return str(self._recorded_error or error)

    def timeout_differs(self, activation: Activation, recorded: Event) -> bool:
        """Whether the last attempt ran out of time only here or only in the record, which depends on the machine."""
        can_time_out = self.used_resources or activation.node.policy.timeout_ms is not None
        in_both = self._timed_out and _is_time_out(recorded)
        return can_time_out and not in_both and (self._timed_out or _is_time_out(recorded))

    def mark_unverified(self, activation: Activation, reason: str, inconclusive_reason: str | None = None) -> None:
        self.unverified[activation], self.inconclusive_reason = reason, self.inconclusive_reason or inconclusive_reason

    def mark_timing_unverified(self, activation: Activation, recorded: Event) -> None:
        node, outcome = activation.node.id, self._result
        here = excerpt(outcome["output"]) if "output" in outcome else outcome.get("error")
        there = recorded.get("error", "it finished")
        example = f"event {recorded['seq']}, of node '{node}', says: {there}; the replay gave: {here}"
        self.mark_unverified(activation, "timed out in the run or in this replay, and not in both", example)

    async def run(self, activation: Activation, claim: Event, found: Event | None = None) -> Event | None:
        """Recompute an attempt, and return the event that ends it, or None if that cannot be known.

        Raises Diverged for a recorded unit that the node does not open.
        """
        units, scope = activation.units, activation.scope
        self._recorded = {key: unit for key, unit in units.items() if unit.opened["seq"] > activation.claim}
        self._claimed_at, self._began = claim["timestamp"], clock.now()
        self._result, self.used_resources, self._timed_out = {}, False, False
        fallback = self._recorded.get(unit_keys.FALLBACK)
        self._recorded_error, self.is_reworded = (fallback.opened if fallback else found or {}).get("error"), False
        activation.units = {key: unit for key, unit in units.items() if key not in self._recorded}
        # A stop that came after the node had begun leaves what it did until then to be checked.
        halted, scope.halted = scope.halted, False
        node = activation.node
        finished = found is not None and found["type"] == "node_complete"
        if finished and node.policy.timeout_ms and not (units or is_effect(node, self.registry)):
            activation.node = replace(
                node, policy=replace(node.policy, timeout_ms=node.policy.timeout_ms * _TIMEOUT_FACTOR)
            )
        try:
            await run_attempt(self.attempt_for(activation))
        except Interrupt as interrupt:
            if isinstance(interrupt.verdict, NeedsCoincidence):
                self.mark_unverified(activation, "read data that equals a short secret, which the trace does not hold")
                return None
            if not (isinstance(interrupt.verdict, NotChecked) and is_effect(activation.node, self.registry)):
                raise interrupt.verdict from None
            self.mark_unverified(activation, "call a flow, and needed the store to do so")
            return None
        finally:
            activation.node, activation.units, scope.halted = node, units, halted
        for unit in self._recorded.values():
            if not self.timeout_differs(activation, unit.opened):
                cause = f"is a {unit.opened['type']} that node '{activation.node.id}' does not make from its input"
                raise Diverged(unit.opened["seq"], cause)
            self.mark_timing_unverified(activation, unit.opened)
        return self._result

    async def run_inherited(self, activation: Activation, inherited: Event) -> Event | None:
        """Recompute a pure node that inherited its result, with the time and random seed that it had in the parent."""
        started, inheritance = activation.started or {}, self.state.inheritance
        activation.started, self.state.inheritance = started | inherited.get("chance", {}), None
        try:
            return await self.run(activation, started, inherited | {"type": "node_complete"})
        finally:
            activation.started, self.state.inheritance = started, inheritance

    def take(self, event: Event, author: Attempt | None) -> Event:
        kind = event["type"]
        self._timed_out |= _is_time_out(event)
        if kind in RESULTS or kind == "node_waiting":
            self._result = event
        elif kind in _OPENINGS and author:
            unit = self._recorded.pop(event["unit"], None)
            if unit is None:
                raise Parked(event["unit"])
            if cause := disagreement(event, unit.opened) or self._other_deadline(event, unit.opened):
                raise Interrupt(Diverged(unit.opened["seq"], f"differs at node '{event['nodeId']}': {cause}"))
            author.activation.units[unit.key] = unit
            return unit.opened
        return event

    def _other_deadline(self, expected: Event, found: Event) -> str | None:
        if "wakeAt" not in expected or "wakeAt" not in found:
            wanted, got = ("a deadline" if "wakeAt" in event else "none" for event in (expected, found))
            return None if wanted == got else f"expected {wanted}, found {got}"
        # Each deadline was counted from some moment of its own attempt, which bounds the length of its wait.
        due, recorded = epoch_of(expected["wakeAt"]), epoch_of(found["wakeAt"])
        shortest, longest = due - clock.now(), due - self._began
        least, most = recorded - epoch_of(found["timestamp"]), recorded - epoch_of(self._claimed_at)
        if max(shortest, least) <= min(longest, most) + _CLOCK_SLACK_SECONDS:
            return None
        return f"expected a wait of {shortest:.2f} s, found one of {least:.2f} s"
