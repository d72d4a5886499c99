"""One attempt at one node: call its function, and record how that went under the node's policy."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable
from functools import partial
from typing import Any, cast

from sealflow.activities.engine.node_effects import is_opaque, request_execution
from sealflow.activities.engine.recovery import (
    STUCK_THREAD_SECONDS,
    check_circuit,
    circuit_of,
    give_up,
    recover,
    resume_fallback,
    wait_for_scopes,
)
from sealflow.activities.errors import NodeError, RemoteFailure, is_failure
from sealflow.activities.masking import Masker
from sealflow.activities.masking.coincidences import CoincidenceMasker
from sealflow.activities.masking.events import frozen
from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.repeats import (
    arguments_digest,
    blocked_error,
    is_at_most_once,
    is_effect,
    unknown_outcome,
)
from sealflow.activities.node_api.results import Routed
from sealflow.activities.node_api.undoable import with_compensation
from sealflow.activities.node_api.units import Held, Parked, Withdrawn
from sealflow.activities.registry import Registry
from sealflow.activities.user_code.current import CURRENT
from sealflow.activities.user_code.threads import outlast_stuck_threads, stuck_threads
from sealflow.flows.catalog import NodeType
from sealflow.flows.errors import Problem
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.nodes import (
    NodeComplete,
    NodeFailed,
    NodeResult,
    NodeResume,
    NodeStart,
    NodeWaiting,
)
from sealflow.flows.scheduler.inheritance import INHERITED_FIELDS
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.scheduler.state import Activation, Event
from sealflow.flows.validation import read_settings
from sealflow.flows.values import as_text, is_large
from sealflow.supervision.fair_share import TENANT
from sealflow.supervision.large_values import aside_if

_FAILED_STATUSES = ("error", "failed", "tool_unavailable")
_CONTEXT_UPDATES = "__contextUpdates"
"""A member with which an OpenAgentic node instructs that engine. It is removed from the output."""
_ALWAYS_KEPT_BYTES = 1024
_MOST_LOST_ATTEMPTS = 25
"""Limits the attempts of a node that crashes its worker every time."""


def claim_of(state: RunState, activation: Activation, worker: str, registry: Registry) -> NodeStart | NodeResume:
    if activation.started:
        return {"type": "node_resume", "worker": worker, "attempt": activation.attempt}
    event: NodeStart = {"type": "node_start", "worker": worker, "inputs": state.sources(activation)}
    if once := is_at_most_once(activation.node, registry):
        event["atMostOnce"] = True
    if once or state.inheritance or (activation.scope.rounds and is_effect(activation.node, registry)):
        # The digest identifies a repeat of the node.
        event["argumentsDigest"] = arguments_digest(activation, state.start, registry)
    return event


def may_repeat(activation: Activation, registry: Registry) -> bool:
    """Whether an attempt that was lost with its worker is followed by another."""
    once = (activation.started or {}).get("atMostOnce") or is_at_most_once(activation.node, registry)
    return not once and activation.attempt - activation.failures - activation.losses_before < _MOST_LOST_ATTEMPTS


def _names_secrets(attempt: Attempt) -> bool:
    flows = attempt.host.state.flows
    return bool(attempt.activation.scope.flow.secrets) or (
        len(flows) > 1 and any(one.secrets for one in flows.values())
    )


async def compute(attempt: Attempt) -> Routed:
    """What the node's function gives, checked by its type's assertions. Raises Parked, or the failure."""
    node = attempt.activation.node
    kind = attempt.host.registry.node_types.get(node.type)
    if kind is None:
        raise NodeError(f"this worker has no node type '{node.type}': start it with --app", permanent=True)
    CURRENT.set((attempt, ""))
    TENANT.set(attempt.host.record.tenant)
    run = attempt.host.secrets
    if acts := kind.handles_secrets(node.settings, node.late_settings):
        attempt.masker = Masker(run)
    elif run and run.has_coincidences and kind.resolves_only_coincidences(node.settings, node.late_settings):
        attempt.masker = CoincidenceMasker(attempt.activation, run.find, partial(run.placeholder, "coincidence"))
    # The nodes of a called flow mask their own secrets. Its caller avoids the store, so replay can recompute it.
    if kind.kind == "effect" and _names_secrets(attempt) and (node.secrets or not kind.calls):
        await attempt.fetch_secrets()
    if node.policy.breaker:
        await check_circuit(attempt)
    if stuck_threads() and node.type != "function" and not await outlast_stuck_threads(attempt, STUCK_THREAD_SECONDS):
        raise unknown_outcome("an earlier attempt is still running on its thread")
    if acts:
        await request_execution(attempt, kind)
    if node.undo:
        result = await with_compensation(attempt, partial(_within, node.policy.timeout_ms, kind, attempt))
    elif node.policy.timeout_ms is None:
        result = await call_node(kind, attempt)
    else:
        result = await _within(node.policy.timeout_ms, kind, attempt)
    routed = result if isinstance(result, Routed) else Routed(result, None)
    if isinstance(routed.output, dict) and _CONTEXT_UPDATES in routed.output:
        output = {name: member for name, member in routed.output.items() if name != _CONTEXT_UPDATES}
        routed = Routed(output, routed.branch)
    if routed.branch is not None and kind.routes_by_name and attempt.semantics > 1:
        _require_named_edges(attempt, routed.branch)
    if node.sensitive and attempt.masker:
        for path in attempt.masker.declare(routed.output, node.sensitive):
            attempt.warn(f"its output has nothing at the sensitive path '{path}'")
    _check_output(kind, routed.output)
    return routed


def _require_named_edges(attempt: Attempt, branch: str) -> None:
    """An edge with no name is always taken, so without any names the node's choice would decide nothing."""
    if (names := NodeContext(attempt).branches) and not any(names):
        fix = "set each edge's `sourceHandle` to the branch that it is for"
        raise NodeError(f"it chose the branch '{branch}', but none of its edges has a name: {fix}", permanent=True)


def _check_output(kind: NodeType, output: Any) -> None:
    fields = output if isinstance(output, dict) else {}
    reported = fields.get("error")
    said = f": {as_text(reported)}" if reported else ""
    for name, holds in kind.assertions.items():
        if not holds(output):
            message = f"its output failed the assertion '{name}'{said}"
            raise NodeError(message, reason=Reason.OUTPUT_FAILED_ASSERTION, failedAssertion=name)
    failed = reported or fields.get("isError") is True or fields.get("status") in _FAILED_STATUSES
    if failed and kind.is_service:
        raise NodeError(f"its output reports a failure{said or ': ' + as_text(output)}")


def _settings(kind: NodeType, attempt: Attempt) -> Any:
    node = attempt.activation.node
    if node.late_settings:
        problems: list[Problem] = []
        filled = read_settings(node.id, kind, node.settings | attempt.templates.fill(node.late_settings), problems)
        if problems:
            raise NodeError("; ".join(problem.cause for problem in problems), permanent=True)
        return filled
    if "settings" not in node.prepared:
        node.prepared["settings"] = kind.settings.model_validate(node.settings)
    return node.prepared["settings"]


def call_node(kind: NodeType, attempt: Attempt) -> Awaitable[Any]:
    settings, context = _settings(kind, attempt), NodeContext(attempt)
    if intercept := attempt.host.interceptor:
        return intercept("node", kind, settings, partial(kind.run, settings, context))
    return kind.run(settings, context)


async def _within(timeout_ms: float | None, kind: NodeType, attempt: Attempt) -> Any:
    try:
        async with asyncio.timeout(timeout_ms and timeout_ms / 1000) as limit:
            attempt.time_limit = limit
            return await call_node(kind, attempt)
    except TimeoutError:
        if not limit.expired():
            raise
    if attempt.has_not_begun:
        message = f"it timed out after {timeout_ms:g} ms, before its turn for a thread or a process had come"
        raise RemoteFailure(message, False, Reason.TIMEOUT, {}, may_have_acted=False)
    raise NodeError(f"it timed out after {timeout_ms:g} ms", reason=Reason.TIMEOUT)


async def run_attempt(attempt: Attempt) -> None:
    """Run a node that this worker has just claimed, and append exactly one event that ends the attempt."""
    activation = attempt.activation
    if activation.scope.halted:
        record_stop(attempt, in_flight=False)
        return
    if (inheritance := attempt.host.state.inheritance) and (inherited := inheritance.find(activation)):
        _record_inherited(attempt, inherited)
        return
    if (effect := activation.effect) and effect.result and not effect.blocked_reason:
        _record_inherited(attempt, effect.result)
        return
    if is_effect(activation.node, attempt.host.registry) and not _announces(attempt):
        await attempt.host.committed()
    try:
        if effect and effect.blocked_reason:
            give_up(attempt, blocked_error(effect.blocked_reason, activation.node.id))
        elif unit_keys.FALLBACK in activation.units:
            await resume_fallback(attempt)
        elif (error := await _complete(attempt)) is not None:
            await recover(attempt, error)
    except Parked as parked:
        waiting: NodeWaiting = {"type": "node_waiting", "units": list(parked.units)}
        if parked.after is not None:
            waiting["after"] = parked.after - activation.inherited_units
        attempt.emit(waiting)
    except Held as held:
        attempt.emit({"type": "node_waiting", "units": [], "needs": held.needs})
    except Withdrawn:
        attempt.emit({"type": "node_complete", "skipped": True, "reason": Reason.WITHDRAWN})


def _announces(attempt: Attempt) -> bool:
    """Whether the gate for effects commits the node's start, before anything else is done."""
    kind = attempt.host.registry.node_types.get(attempt.activation.node.type)
    return kind is not None and (kind.announces or (is_opaque(kind) and not kind.calls))


async def _complete(attempt: Attempt) -> BaseException | None:
    """Record the node's output, or return why it has none."""
    activation = attempt.activation
    began = time.perf_counter()
    try:
        if bypass := activation.node.bypass:
            output = attempt.input if bypass.reason == "disabled" else bypass.output
            attempt.emit({"type": "node_complete", "skipped": True, "reason": Reason(bypass.reason), "output": output})
            return None
        output, branch = await compute(attempt)
        if activation.node.policy.breaker:
            attempt.writes.append(circuit_of(attempt).close)
        event: NodeComplete = {"type": "node_complete", "output": output}
        if branch is not None:
            event["branch"] = branch
        event["attempts"] = activation.attempt
        event["executionTimeMs"] = round((time.perf_counter() - began) * 1000)
        append = await attempt.prepare(event)
        if not (attempt.host.is_full and await _record_dropped(attempt, output)):
            append(writes=attempt.writes)
    except BaseException as error:
        if is_failure(error):
            return error
        raise
    return None


async def _record_dropped(attempt: Attempt, output: Any) -> bool:
    """The journal has passed its limit while the node ran. A small result is still kept."""
    _, data = await aside_if(is_large(output), frozen, attempt.masker, output, attempt.host.limits, "the output")
    if len(data) <= _ALWAYS_KEPT_BYTES:
        return False
    event: NodeFailed = {
        "type": "node_error",
        "attempts": attempt.activation.attempt,
        "reason": Reason.RESULT_DROPPED,
        "resultBytes": len(data),
        "resultDigest": hashlib.sha256(data).hexdigest(),
        "error": "it finished, but its result was dropped: the run's journal has passed SEALFLOW_MAX_JOURNAL_BYTES",
    }
    attempt.emit(event, writes=attempt.writes)
    return True


def _record_inherited(attempt: Attempt, inherited: Event) -> None:
    copied = {name: inherited[name] for name in ("branch", *INHERITED_FIELDS) if name in inherited}
    kind = inherited.get("ended") or inherited["type"]
    attempt.emit(cast(NodeResult, {"type": kind, "inherited": True, "inputs": [inherited["seq"]], **copied}))


def record_stop(attempt: Attempt, *, in_flight: bool) -> None:
    """End a node because its run or its scope is stopping."""
    if wait_for_scopes(attempt):
        return
    activation = attempt.activation
    event: NodeFailed = {"type": "node_error", "attempts": activation.attempt}
    if in_flight and not attempt.has_not_begun and is_effect(activation.node, attempt.host.registry):
        event["reason"], event["error"] = Reason.OUTCOME_UNKNOWN, "outcome unknown: it was stopped while it ran"
        if not attempt.at_most_once:
            event["repeatable"] = True
    else:
        event["reason"], event["error"] = Reason.STOPPED, "it was stopped before it finished"
    attempt.emit(event)


def record_loss(attempt: Attempt) -> None:
    """Take over a node whose worker is gone and left no result."""
    activation = attempt.activation
    if wait_for_scopes(attempt):
        return
    if activation.scope.halted:
        record_stop(attempt, in_flight=True)
    elif not may_repeat(activation, attempt.host.registry):
        error = str(unknown_outcome("its worker was lost while it ran"))
        attempt.emit(
            {"type": "node_error", "attempts": activation.attempt, "reason": Reason.OUTCOME_UNKNOWN, "error": error}
        )
    else:
        attempt.emit({"type": "node_retry", "attempt": activation.attempt, "delay": 0, "reason": Reason.WORKER_LOST})
