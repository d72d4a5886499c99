"""Durable units: the calls, waits, requests and nested scopes of a node. `NodeContext` documents their arguments.

A node may be called several times for one execution: after a crash, a retry, a delay, an answer, or the
end of its nested scopes. Each time it starts from the top. What it did in a unit is in the journal under the
unit's key, so the unit returns at once the second time, with the same result.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar, cast

from sealflow.activities.errors import ControlFlow, NodeError, as_node_error, is_failure
from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.node_api.repeats import (
    arguments_digest,
    blocked_error,
    failed_as_already_done,
    failure_of,
    unknown_outcome,
)
from sealflow.activities.user_code.current import CURRENT
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.effects import digest_of
from sealflow.flows.scheduler.events import AnyEvent
from sealflow.flows.scheduler.events.calls import CallComplete, CallResult, CallStart, ScopeFacts, ScopeStart
from sealflow.flows.scheduler.events.people import Request
from sealflow.flows.scheduler.events.runs import ExecutionPaused, ExecutionResumed
from sealflow.flows.scheduler.events.waits import EventWait
from sealflow.flows.scheduler.run_state import InvalidTransition
from sealflow.flows.scheduler.state import Event, Unit
from sealflow.flows.scheduler.waits import REQUESTS
from sealflow.flows.values import encode
from sealflow.tracing.lines import timestamp

T = TypeVar("T")
_CONTENT_OF_REQUESTS = ("digest", "approvers", "approverGroups", "requiredCount", "title", "description", "schema")
_LONGEST_WAIT = 100 * 365 * 86_400


class Parked(ControlFlow):
    """Ends this call of a node, which is called again when one of these units is settled. Never catch it."""

    def __init__(self, *units: str, after: int | None = None) -> None:
        """With `after`, any unit will do, once the node has more settled units than that."""
        self.units, self.after = units, after


class Held(ControlFlow):
    """This worker's code does not fit the run. The run stalls, and says what it `needs`, until another worker tries."""

    def __init__(self, needs: str) -> None:
        self.needs = needs


class Withdrawn(ControlFlow):
    """Ends a `wait` node whose timer is no longer needed. Nothing follows the node."""


def withdraw(attempt: Attempt, key: str) -> None:
    """Give up on an open unit, which is then `timed_out`. One with scopes gets its result once they have stopped."""
    unit = attempt.activation.units[key]
    if not (unit.result or unit.timed_out):
        attempt.emit({"type": "unit_withdrawn", "unit": key})


def label(attempt: Attempt, labels: dict[str, str]) -> None:
    if attempt.masked(labels).items() - attempt.host.state.labels.items():
        attempt.emit({"type": "execution_labelled", "inputs": [attempt.claim], "labels": labels})


async def call(
    attempt: Attempt,
    key: str,
    work: Callable[[], Awaitable[Any]],
    *,
    name: str | None = None,
    arguments: Any = None,
    at_most_once: bool = False,
    final: bool = False,
    for_model: bool = False,
    report: Callable[[Any, str | None], CallResult] | None = None,
    announce: Callable[[], None] | None = None,
) -> Any:
    unit = attempt.activation.units.get(key)
    if not (unit and unit.result):
        if attempt.host.state.held or attempt.is_draining:
            raise Parked
        call = _Call(key, name or key, arguments, at_most_once, final, report or _plain_report)
        await _make_call(attempt, call, work, announce)
    event = attempt.activation.units[key].result or {}
    if event.get("failed"):
        error = event.get("metadata", event)["error"]
        permanent, details = event.get("permanent", True), event.get("details", {})
        raise NodeError(error, permanent=permanent, reason=event.get("reason"), **details)
    result = attempt.host.secrets.result_of(result_in(event)) if attempt.host.secrets else result_in(event)
    return attempt.resolved(result, credentials=not for_model)


def refuse_call(attempt: Attempt, key: str, name: str, error: Exception, *, final: bool) -> None:
    """Record that a call has failed before it began."""
    if attempt.host.state.held:
        raise Parked
    call = _Call(key, f"{name} (not begun)", None, False, final, _plain_report)
    _announce_call(attempt, call)
    _record_failed_call(attempt, call, as_node_error(error))


async def _make_call(
    attempt: Attempt, call: "_Call", work: Callable[[], Awaitable[Any]], announce: Callable[[], None] | None
) -> None:
    if call.key in attempt.activation.units and call.at_most_once:
        _record_failed_call(attempt, call, unknown_outcome(f"'{call.name}' was interrupted"))
        return
    _announce_call(attempt, call)
    effect = attempt.activation.calls.get(call.key)
    if effect and effect.blocked_reason:
        _record_failed_call(attempt, call, blocked_error(effect.blocked_reason, call.name))
    elif effect and effect.result:
        event = call.reported(result_in(effect.result), None)
        event["inherited"], event["inputs"] = True, [effect.result["seq"]]
        attempt.emit(event)
    else:
        if announce:
            announce()
        await attempt.host.committed()
        caller = CURRENT.set((attempt, call.key))
        try:
            append = await attempt.prepare(call.reported(await work(), None))
            append()
        except BaseException as error:
            if not is_failure(error):
                if call.key in attempt.not_begun:
                    with suppress(InvalidTransition):  # The attempt may have been overtaken.
                        _record_failed_call(attempt, call, NodeError(f"'{call.name}' was stopped before it began"))
                raise
            once = call.at_most_once or (attempt.at_most_once and not call.final)
            _record_failed_call(attempt, call, failure_of(error, at_most_once=once, semantics=attempt.semantics))
        finally:
            CURRENT.reset(caller)


def _announce_call(attempt: Attempt, call: "_Call") -> None:
    event: CallStart = {
        "type": "call_start",
        "unit": call.key,
        "name": call.name,
        "attempt": attempt.activation.attempt,
    }
    identity = None
    if call.arguments is not None:
        identity = [attempt.activation.node.id, call.name, attempt.masked_arguments(call.arguments)]
    elif call.at_most_once:
        identity = [
            arguments_digest(attempt.activation, attempt.host.state.start, attempt.host.registry),
            call.name,
            call.key,
        ]
    if call.at_most_once:
        event["atMostOnce"] = True
    if identity:
        event["argumentsDigest"] = digest_of(identity)
    attempt.emit(event)


def _record_failed_call(attempt: Attempt, call: "_Call", failure: NodeError) -> None:
    event = call.reported(None, str(failure))
    event["failed"], event["permanent"] = True, failure.permanent
    if failure.details:
        event["details"] = failure.details
    if call.final:
        event["final"] = True
    if failure.reason:
        event["reason"] = failure.reason
    attempt.emit(event)


def _settled(attempt: Attempt, key: str, begin: Callable[[], object]) -> Unit:
    if key not in attempt.activation.units:
        begin()
    unit = attempt.activation.units[key]
    if unit.result is None:
        raise Parked(key)
    return unit


async def sleep(attempt: Attempt, key: str, seconds: float, *, pause_reason: Reason | None = None) -> None:

    def begin() -> None:
        due = deadline(seconds)
        attempt.emit({"type": "wait_start", "unit": key, "wakeAt": due})
        if pause_reason:
            attempt.emit({"type": "execution_paused", "reason": pause_reason, "resumeAt": due})

    unit = _settled(attempt, key, begin)
    if attempt.activation.node.type == "wait" and (unit.result or {})["type"] == "unit_withdrawn":
        raise Withdrawn
    if pause_reason and not unit.resumed:
        attempt.emit({"type": "execution_resumed", "unit": key, "resumeInput": None})


async def ask(attempt: Attempt, key: str, request: Request, seconds: float | None = None) -> Unit:
    """Put a request to a person, and wait for its `result`; or for `timed_out`, after `seconds`."""
    id_field, status = REQUESTS[request["type"]]
    asked, again = attempt.activation.units.get(key), attempt.activation.failures_before
    if asked and asked.inherited and not _asks_the_same(asked.opened, request):
        asked = None
    request_id = asked.opened[id_field] if asked else attempt.key_for(f"request {key}" + f" {again}" * bool(again))

    def emit_with_id(event: Request | ExecutionPaused | ExecutionResumed) -> None:
        attempt.emit(cast(AnyEvent, {**event, id_field: request_id}))

    def begin() -> None:
        request["unit"] = key
        if seconds is not None:
            request["wakeAt"] = request["expiresAt"] = deadline(seconds)
        emit_with_id(request)
        emit_with_id({"type": "execution_paused", "reason": Reason(status)})

    if asked is None:
        begin()
    unit = _settled(attempt, key, begin)
    if not unit.resumed:
        answer = unit.result or {}
        given = answer.get("values", {"approved": answer["approved"]} if "approved" in answer else None)
        emit_with_id({"type": "execution_resumed", "unit": key, "resumeInput": given})
    return unit


def _asks_the_same(answered: Event, request: Mapping[str, Any]) -> bool:
    return all(encode(answered.get(name)) == encode(request.get(name)) for name in _CONTENT_OF_REQUESTS)


async def expect(
    attempt: Attempt,
    key: str,
    name: str,
    correlation_key: str,
    *,
    look_back_seconds: float = 0,
    seconds: float | None = None,
) -> Unit:
    """Wait for a published event, which is the unit's `result`; or for `timed_out`, after `seconds`."""
    wanted: EventWait = {
        "type": "event_wait",
        "unit": key,
        "event": name,
        "correlationKey": correlation_key,
        "lookBackSeconds": look_back_seconds,
    }
    if seconds is not None:
        wanted["wakeAt"] = deadline(seconds)
    return _settled(attempt, key, lambda: attempt.emit(wanted))


async def run_scopes(
    attempt: Attempt,
    key: str,
    items: Sequence[Any] | None = None,
    *,
    bodies: Sequence[int] = (0,),
    flow: Flow | None = None,
    concurrency: int = 1,
    item_variable: str | None = None,
    settle: bool = False,
    fail_fast: bool = False,
    tolerates: int = 0,
    repeats: bool = False,
    seconds: float | None = None,
    facts: ScopeFacts | None = None,
    count: int | None = None,
) -> Unit:

    def begin() -> None:
        event: ScopeStart = {
            "type": "scope_start",
            "unit": key,
            "count": count or len(bodies if items is None else items),
            "concurrency": concurrency,
        }
        if flow:
            attempt.host.state.flows[flow.digest] = flow
            event["flowDigest"] = flow.digest
        elif tuple(bodies) != (0,):
            event["bodies"] = list(bodies)
        if item_variable:
            event["itemVariable"] = item_variable
        if settle:
            event["settle"] = True
        if fail_fast:
            event["failFast"] = True
        if tolerates:
            event["tolerates"] = tolerates
        if repeats:
            event["repeats"] = True
        if items is not None:
            event["items"] = list(items)
        if seconds is not None:
            event["wakeAt"] = deadline(seconds)
        attempt.emit(cast(ScopeStart, {**event, **facts}) if facts else event)

    return _settled(attempt, key, begin)


async def gather(works: Iterable[Awaitable[T]]) -> list[T]:
    results = await asyncio.gather(*works, return_exceptions=True)
    parked = [result for result in results if isinstance(result, Parked)]
    for result in results:
        if isinstance(result, BaseException) and not isinstance(result, Parked):
            raise result
    if parked:
        raise Parked(*(unit for waiting in parked for unit in waiting.units))
    return [result for result in results if not isinstance(result, BaseException)]


class _Call(NamedTuple):
    key: str
    name: str
    arguments: Any
    at_most_once: bool
    final: bool
    report: Callable[[Any, str | None], CallResult]

    def reported(self, result: Any, error: str | None) -> CallResult:
        event = self.report(result, error)
        event["unit"] = self.key
        return event


def result_in(event: Event) -> Any:
    """What a call returned, given the event that records it."""
    return event.get("metadata", event).get("result")


def deadline(seconds: float) -> str:
    return timestamp(min(seconds, _LONGEST_WAIT))


def _plain_report(result: Any, error: str | None) -> CallComplete:
    return {"type": "call_complete", "result": result} if error is None else {"type": "call_complete", "error": error}


def raise_for_failure(unit: Unit) -> None:
    """Fail with the first failure in a unit's scopes, if there was one."""
    if unit.timed_out:
        raise NodeError("its nested nodes did not finish in time", reason=Reason.TIMEOUT)
    for scope in sorted(unit.scopes, key=lambda scope: scope.halted):  # The cause, before those that it stopped.
        for failure in scope.failures:
            # Running the scopes again would repeat a node that may not be repeated.
            unknown = any(one.reason == Reason.OUTCOME_UNKNOWN for other in unit.scopes for one in other.failures)
            message = f"node '{failure.node_id}' failed: {failure.error}"
            reason = (
                Reason.OUTCOME_UNKNOWN if unknown else Reason.ALREADY_DONE if failed_as_already_done(unit) else None
            )
            raise NodeError(message, permanent=reason is not None, reason=reason)
