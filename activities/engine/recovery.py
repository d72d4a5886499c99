"""What follows a failure, in this order: retries, then the fallback, then the error for the scheduler to route."""

import traceback
from typing import Any, cast

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.node_api.repeats import failed_as_already_done, failure_of, unknown_outcome
from sealflow.activities.node_api.units import deadline, raise_for_failure, run_scopes
from sealflow.activities.user_code.threads import outlast_stuck_threads
from sealflow.flows.backoff import Backoff
from sealflow.flows.errors import SealflowError, TooLarge
from sealflow.flows.model import Fallback, Retry
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.nodes import FailureDetails, NodeFailed, NodeFallback, NodeRetry
from sealflow.store.node_state.circuits import Circuit

STUCK_THREAD_SECONDS = 3
"""How long a further attempt waits for an earlier one whose thread could not be stopped."""
_DETAILS = FailureDetails.__optional_keys__ - {"details"}
_LONGEST_RETRY_AFTER_SECONDS = 3600


def circuit_of(attempt: Attempt) -> Circuit:
    """A saved flow keeps its circuits from version to version. Any other flow is known only by its digest."""
    record, scope = attempt.host.record, attempt.activation.scope
    saved = record.workflow_id if scope.depth == 0 else None
    return Circuit(record.tenant, saved or scope.flow.digest, attempt.activation.node.id)


async def check_circuit(attempt: Attempt) -> None:
    """Fail if the node's circuit is open. An execution that was let in keeps its retries."""
    activation = attempt.activation
    if (breaker := activation.node.policy.breaker) and activation.attempt == 1 and not activation.units:
        database = attempt.host.services.database
        if not await circuit_of(attempt).admits(database, breaker.failure_threshold, breaker.reset_ms / 1000):
            message = f"it was not run: its circuit breaker is open after {breaker.failure_threshold} failures in a row"
            raise NodeError(message, permanent=True, reason=Reason.CIRCUIT_OPEN)


def wait_for_scopes(attempt: Attempt) -> bool:
    """Park a node that cannot end yet, because its nested nodes must have their results first."""
    busy = [key for key, unit in attempt.activation.units.items() if unit.open_scopes]
    if busy:
        attempt.emit({"type": "node_waiting", "units": busy})
    return bool(busy)


async def recover(attempt: Attempt, error: BaseException) -> None:
    """Append the event that ends a failed attempt, or raise Parked while a fallback node runs."""
    activation = attempt.activation
    if wait_for_scopes(attempt):
        return
    failed = failure_of(error, at_most_once=attempt.at_most_once, semantics=attempt.semantics)
    policy = activation.node.policy
    goes_on = (policy.retry or policy.fallback) and failed.reason != Reason.OUTCOME_UNKNOWN
    # Here, and not only as the next attempt begins, since another worker may make that one.
    if goes_on and not await outlast_stuck_threads(attempt, STUCK_THREAD_SECONDS):
        failed = unknown_outcome(f"{failed}, but is still running on its thread")
    unknown = activation.unknown_outcome if attempt.semantics > 1 else None
    if unknown and failed.reason != Reason.OUTCOME_UNKNOWN:
        failed = unknown_outcome(f"{failed}; node '{unknown}' gave no clear result", **failed.details)
    failure, reason = _failure(attempt.host.wording(failed), failed.details), failed.reason
    if reason != Reason.OUTCOME_UNKNOWN and any(map(failed_as_already_done, activation.units.values())):
        reason = Reason.ALREADY_DONE
    if not isinstance(error, SealflowError):
        failure["stack"] = "".join(traceback.format_tb(error.__traceback__, limit=-20))
    retry, fallback = activation.node.policy.retry, activation.node.policy.fallback
    failures = activation.failures - activation.failures_before
    # A retry or a fallback might do the work twice.
    if activation.scope.halted or reason in (Reason.OUTCOME_UNKNOWN, Reason.ALREADY_DONE):
        _end(attempt, failure, reason)
    elif retry and not failed.permanent and _worth_retrying(retry, failures, failure["error"]):
        _retry_later(attempt, retry, failures, failure, reason)
    elif fallback:
        await _fall_back(attempt, fallback, failure, reason)
    else:
        _end(attempt, failure, reason)


def give_up(attempt: Attempt, error: NodeError) -> None:
    """Fail a node with no retry and no fallback."""
    _end(attempt, _failure(str(error)), error.reason)


def _worth_retrying(retry: Retry, failures: int, message: str) -> bool:
    def mentions(patterns: tuple[str, ...]) -> bool:
        return any(pattern.lower() in message.lower() for pattern in patterns)

    return (
        failures < retry.max_retries
        and not mentions(retry.skip_on)
        and (not retry.retry_on or mentions(retry.retry_on))
    )


def _retry_later(attempt: Attempt, retry: Retry, failures: int, failure: NodeFailed, reason: Reason | None) -> None:
    activation = attempt.activation
    backoff = Backoff(retry.delay_ms, retry.max_delay_ms, retry.factor, jitter="tenth")
    asked_for = min(failure.get("retryAfter") or 0, _LONGEST_RETRY_AFTER_SECONDS)
    delay = max(backoff.delay(failures), asked_for * 1000)
    number = activation.attempt
    event: NodeRetry = {"type": "node_retry", "attempt": number, "delay": round(delay), "unit": f"retry {number}"}
    if reason:
        event["reason"] = reason
    attempt.emit({**event, "wakeAt": deadline(delay / 1000), "error": failure["error"]})


async def resume_fallback(attempt: Attempt) -> None:
    """Go on with a node that has already failed, and has begun its fallback node."""
    opened = attempt.activation.units[unit_keys.FALLBACK].opened
    assert attempt.activation.node.policy.fallback
    await _fall_back(attempt, attempt.activation.node.policy.fallback, _failure(opened["error"]), opened["errorReason"])


async def _fall_back(attempt: Attempt, fallback: Fallback, failure: NodeFailed, reason: Reason | None) -> None:
    node, message = attempt.activation.node, failure["error"]
    report = {"__error": {"message": message, "nodeId": node.id}}
    result = {"value": fallback.value, **report} if fallback.propagates_error else fallback.value
    if fallback.node_id is not None:
        own = attempt.activation.input
        given = own if isinstance(own, dict) else {"input": own}
        try:
            unit = await run_scopes(
                attempt,
                unit_keys.FALLBACK,
                [given | report] if fallback.propagates_error else None,
                bodies=[len(node.bodies) - 1],
                facts={"error": message, "errorReason": reason},
            )
            raise_for_failure(unit)
        except (NodeError, TooLarge) as error:
            _end(attempt, _failure(f"{message}; and in its fallback, {error}"), reason)
            return
        result = unit.scopes[0].output()
    if fallback.continues:
        _end(attempt, {"type": "node_fallback", "error": message, "fallbackResult": result}, reason)
    else:
        _end(attempt, failure, reason)


def _failure(message: str, details: dict[str, Any] | None = None) -> NodeFailed:
    """Details that the event has no field for go under `details`, so that none can pose as a field of the engine's."""
    declared = {name: value for name, value in (details or {}).items() if name in _DETAILS}
    others = {name: value for name, value in (details or {}).items() if name not in _DETAILS}
    return cast(
        NodeFailed, {"type": "node_error", "error": message, **declared, **({"details": others} if others else {})}
    )


def _end(attempt: Attempt, event: NodeFailed | NodeFallback, reason: Reason | None) -> None:
    activation = attempt.activation
    counts = activation.node.policy.breaker and reason != Reason.CIRCUIT_OPEN and not activation.scope.halted
    event["attempts"] = activation.attempt
    if event["type"] == "node_error" and "failedUnits" in event:
        # The field is public, so it may hold nothing but the node's own keys.
        event["failedUnits"] = [key for key in map(str, event["failedUnits"] or ()) if key in activation.units]
    if reason:
        event["reason"] = reason
    attempt.emit(event, writes=[circuit_of(attempt).count_failure] if counts else ())
