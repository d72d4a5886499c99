"""What a step is, and the one primitive from which integrations make their own."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar, cast

from sealflow.activities.functions.failures import failure_in, recordable, units_behind
from sealflow.activities.functions.values import Values
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.python_tools import StepTaker, step_taker
from sealflow.activities.node_api.units import result_in
from sealflow.activities.registry import Registry
from sealflow.flows.errors import SealflowError
from sealflow.flows.scheduler.events.calls import CallResult
from sealflow.flows.scheduler.state import Unit
from sealflow.flows.values import decode, encode

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Step(Generic[T]):
    """One durable thing that a function asks for. It is over when the unit with its key is settled."""

    name: str
    identity: Any
    """JSON that tells it from other steps of its name."""
    begin: Callable[[NodeContext, str], Awaitable[object]]
    """Given its key, works on the real event loop as a node does: from the top each time, and it may be parked.

    The key of any further unit that it opens must contain the step's.
    """
    read: Callable[[Unit, Values], T]
    """Gives its result, from the settled unit alone."""
    branch: Callable[[], str] | None = None
    """If it is set, steps can be nested in this one. See `durable_step`."""
    shows: Mapping[str, Any] | None = None
    """Fields that its unit's events are to have. Its key does not prove them, so an audit compares them too."""

    def outcome(self, unit: Unit, values: Values) -> T:
        if unit.result and unit.result.get("failed"):
            raise failure_in(self.name, unit.result)
        return self.read(unit, values)


class Steps(StepTaker, Protocol):
    """Takes the steps of a function, or those that are nested in one step."""

    values: Values
    registry: Registry

    def perform(self, step: Step[T]) -> Awaitable[T]: ...


def in_flow() -> bool:
    """Whether steps can be taken here: in a flow's function or in the work of a `durable_step`, but not in a tool."""
    return step_taker() is not None


def current_steps(caller: str) -> Steps:
    if (steps := step_taker()) is None:
        raise SealflowError(f"{caller} works only in a @flow that a run is executing, and not in a tool")
    return cast(Steps, steps)


def call_result(load: Callable[[Any], T], unit: Unit, values: Values) -> T:
    """The `read` of a step whose unit is a call. `load` must not change or keep what it is given."""
    return load(values.resolved(result_in(unit.result or {})))


def copied(recorded: Any) -> Any:
    return decode(encode(recorded))


def by_name(parameters: Any, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments by the names in a signature. Raises TypeError as the call itself would."""
    given: dict[str, Any] = {}
    for name, value in parameters.bind(*arguments, **named).arguments.items():
        parameter = parameters.parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            raise TypeError(f"a step's arguments are recorded by name, so *{name} cannot take any: pass a list")
        given |= value if parameter.kind is parameter.VAR_KEYWORD else {name: value}
    return given


async def durable_step(
    name: str,
    identity: Any,
    work: Callable[[NodeContext, str], Awaitable[T]],
    *,
    dump: Callable[[T], Any] = lambda result: result,
    load: Callable[[Any], T] = lambda recorded: recorded,
    report: Callable[[Any, str | None], CallResult] | None = None,
    around: Callable[[NodeContext, str, Callable[..., Awaitable[object]]], Awaitable[object]] | None = None,
    branch: Callable[[], str] = str,
) -> T:
    """Do `await work(context, key)` once, and return its recorded result ever after. This is for integrations.

    The step is matched by `name`, a digest of `identity`, and its occurrence among equals. Only that is recorded.
    `work` runs on the real event loop, with a copy of the caller's context variables. A crash makes it run again.
    `dump` makes JSON of its result, and `load` makes the result of a copy of that JSON, also the first time.
    `report` is given the JSON or the error's text, and returns the event that records it, as in `NodeContext.call`.
    `around(context, key, call)` must await `call()`. It is for what precedes `call_start` and may wait, as a budget.
    It can give `call` an `announce`, as in `NodeContext.call`.
    An exception of `work` is recorded, and raised here as a `StepFailed` that is also of the exception's class.

    Steps can be nested in `work`: tools, approvals, sleeps and further durable steps. They are matched in the same way,
    apart for each value of `branch()`, which is called where each is asked for. Their order and drift are not checked.
    When all of them have waited for a moment and nothing else in the function runs, `work` is cancelled. It starts
    again from the top once one of them is settled, and then gets the results of the finished ones at once.
    """

    async def recorded(context: NodeContext, key: str) -> Any:
        try:
            return dump(await work(context, key))
        except Exception as error:
            failure = recordable(error, attempt_of(context).semantics)
            if nested := units_behind(error):
                failure.details = failure.details | {"failedUnits": sorted(nested)}
            raise failure from error
        finally:
            # What a framework makes of being cancelled is not the step's result.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError

    async def begin(context: NodeContext, key: str) -> None:
        attempt = partial(recorded, context, key)
        call = partial(context.call, key, attempt, name=name, arguments=key, final=True, report=report)
        await (around(context, key, call) if around else call())

    steps = current_steps(f"the step '{name}'")
    read = partial(call_result, lambda result: load(copied(result)))
    identity = steps.values.as_json(identity, f"the identity of the step '{name}'")
    return await steps.perform(Step(name, identity, begin, read, branch))
