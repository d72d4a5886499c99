"""The call of a tool as a step, with its retries and its time-out."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache, partial
from itertools import count, takewhile
from typing import Any, NamedTuple, ParamSpec, TypeVar, overload

from sealflow.activities.durations import Duration
from sealflow.activities.errors import NodeError
from sealflow.activities.functions import keys
from sealflow.activities.functions.failures import recordable
from sealflow.activities.functions.steps import Step, by_name, call_result, current_steps
from sealflow.activities.functions.values import Values
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.python_tools import MAY_BE_REPEATED, run_tool
from sealflow.activities.node_api.repeats import unknown_outcome
from sealflow.activities.node_api.units import Parked
from sealflow.activities.node_support.bookkeeping import has_begun
from sealflow.activities.registry import Registry
from sealflow.activities.registry.declarations import declared_by, with_policy
from sealflow.activities.registry.tools import Tool
from sealflow.activities.tools.calling import bound_function, call_tool
from sealflow.activities.tools.sign_off import is_mutating
from sealflow.activities.user_code.threads import outlast_stuck_threads
from sealflow.flows.backoff import Backoff
from sealflow.flows.errors import RegistrationError
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.state import Unit

P = ParamSpec("P")
T = TypeVar("T")
_BACKOFF = Backoff(1, 30, 2, jitter="tenth")
_LONGEST_RETRY_AFTER_SECONDS = 3600
_STUCK_THREAD_SECONDS = 3

_signature = lru_cache(1024)(inspect.signature)


@overload
def step(
    tool: Callable[P, Awaitable[T]], *, retries: int | None = None, timeout: Duration | None = None
) -> Callable[P, Awaitable[T]]: ...
@overload
def step(
    tool: Callable[P, T], *, retries: int | None = None, timeout: Duration | None = None
) -> Callable[P, Awaitable[T]]: ...
def step(
    tool: Callable[..., Any], *, retries: int | None = None, timeout: Duration | None = None
) -> Callable[..., Awaitable[Any]]:
    """A tool with other `retries` or another `timeout`, as in `await step(pay, retries=3)(number)`.

    It also tells a type checker that the call of a tool that is not async is awaited.
    """
    called = with_policy(tool_of(tool), retries, timeout)
    policy = _Policy(called.retries, called.timeout)

    async def call(*arguments: Any, **named: Any) -> Any:
        steps = current_steps("step()")
        return await steps.perform(tool_step(called, arguments, named, steps.values, steps.registry, policy))

    return call


def tool_of(function: Callable[..., Any]) -> Tool:
    if not (declared := declared_by(function, Tool)):
        raise RegistrationError(f"{getattr(function, '__name__', function)} is not a tool. Fix: decorate it with @tool")
    return declared[-1]


class _Policy(NamedTuple):
    retries: int
    timeout: float | None


def tool_step(
    called: Tool,
    arguments: tuple[Any, ...],
    named: Mapping[str, Any],
    values: Values,
    registry: Registry,
    policy: _Policy | None = None,
) -> Step[Any]:
    """The tool that is registered under the name is the one that runs, as in any other flow."""
    tool = registry.tools.get(called.name, called)
    given = by_name(_signature(called.function), arguments, named)
    if inspect.ismethod(tool.function) and not inspect.ismethod(called.function):
        del given[next(iter(given))]
    recorded = values.as_json(given, f"an argument of '{tool.name}'")

    async def begin(context: NodeContext, key: str) -> None:
        if (pauses := _pauses_of(context, key)) and not pauses[-1].result:
            raise Parked(pauses[-1].key)
        MAY_BE_REPEATED.set(has_begun(context, key))
        run = partial(_attempt, context, key, tool, policy or _Policy(tool.retries, tool.timeout))
        await call_tool(context, bound_function(tool, mutating=is_mutating(context, tool), run=run), recorded, key=key)

    return Step(tool.name, recorded, begin, partial(call_result, tool.load_result), shows={"arguments": recorded})


def _pauses_of(context: NodeContext, key: str) -> list[Unit]:
    """The wait after each of a step's failed attempts."""
    units = attempt_of(context).activation.units
    return [units[pause] for pause in takewhile(units.__contains__, (keys.pause(key, number) for number in count(1)))]


async def _attempt(context: NodeContext, key: str, tool: Tool, policy: _Policy, arguments: dict[str, Any]) -> Any:
    """A failure that is retried leaves the call open, so all attempts are one unit, with one idempotency key."""
    attempt = attempt_of(context)
    try:
        return await _within(policy.timeout, tool, arguments)
    except Exception as error:
        failure = recordable(error, attempt.semantics)
    pauses = _pauses_of(context, key)
    failures = sum(not pause.inherited for pause in pauses)
    if failure.permanent or failures >= policy.retries:
        raise failure
    if failure.reason == Reason.TIMEOUT and not await outlast_stuck_threads(attempt, _STUCK_THREAD_SECONDS):
        raise unknown_outcome(f"{failure}, but is still running on its thread")
    asked_for = min(failure.details.get("retryAfter") or 0, _LONGEST_RETRY_AFTER_SECONDS)
    seconds = max(_BACKOFF.delay(failures), asked_for)
    told = {"error": str(failure), "seconds": seconds}
    attempt.emit({"type": "node_progress", "call": key, "eventType": "step_retry", "payload": told})
    await context.sleep(keys.pause(key, len(pauses) + 1), seconds)
    raise AssertionError("a wait that has just begun parks the step")


async def _within(seconds: float | None, tool: Tool, arguments: dict[str, Any]) -> Any:
    if seconds is None:
        return await run_tool(tool, arguments)
    try:
        async with asyncio.timeout(seconds) as limit:
            return await run_tool(tool, arguments)
    except TimeoutError:
        if not limit.expired():
            raise
    raise NodeError(f"it timed out after {seconds:g} s", reason=Reason.TIMEOUT)
