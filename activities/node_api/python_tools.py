"""Python functions that flows and agents call by name."""

import asyncio
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial, wraps
from typing import Any, Protocol, TypeVar, cast, overload

from sealflow.activities.durations import Duration
from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.node_api.undoable import KEY_PARAMETER, with_undo
from sealflow.activities.registry import DEFAULT, Registry
from sealflow.activities.registry.arguments import CheckedArguments
from sealflow.activities.registry.declarations import declare_tool, declared_by, remember, with_policy, wrapped
from sealflow.activities.registry.tools import Tool
from sealflow.activities.user_code.calling import call_python
from sealflow.activities.user_code.current import CURRENT, RunningNode
from sealflow.flows.errors import RegistrationError
from sealflow.flows.scheduler.codes import Reason

F = TypeVar("F", bound=Callable[..., Any])


class StepTaker(Protocol):
    """Makes the calls of tools into the durable steps of a `@flow`."""

    def call_tool(self, tool: Tool, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> Any: ...


NESTED_STEPS: ContextVar[StepTaker | None] = ContextVar("sealflow_nested_steps", default=None)

MAY_BE_REPEATED = ContextVar("sealflow_may_be_repeated", default=True)
"""False in a step that has never begun before, and so cannot be what killed an earlier worker."""


def step_taker() -> StepTaker | None:
    """A flow's function runs on an event loop of its own, which names its taker."""
    return getattr(asyncio._get_running_loop(), "sealflow_steps", None) or NESTED_STEPS.get()


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    at_most_once: bool = False,
    mutating: bool = False,
    sensitive: Sequence[str] = (),
    isolated: bool = False,
    undo: Callable[..., Any] | None = None,
    retries: int = 0,
    timeout: Duration | None = None,
    register: bool = True,
) -> Callable[[F], F]: ...
def tool(
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    at_most_once: bool = False,
    mutating: bool = False,
    sensitive: Sequence[str] = (),
    isolated: bool = False,
    undo: Callable[..., Any] | None = None,
    retries: int = 0,
    timeout: Duration | None = None,
    register: bool = True,
) -> F | Callable[[F], F]:
    """Register a function, sync or async, as a tool. Its schema comes from its annotations.

    With `at_most_once`, a call whose outcome was lost in a crash or a time-out fails, and is not repeated.
    With `mutating`, each call waits for a person's sign-off, unless the flow waives that.
    `sensitive` holds paths in its result, such as `rows.*.iban`, whose values are recorded as placeholders.
    With `isolated`, each call has a process of its own, which a time-out or a cancel really stops.
    `undo` is a tool that reverses a finished call, if the run then fails or is cancelled.
    In a `@flow`, a call that fails is made again up to `retries` times, and each may take as long as `timeout`.
    Without `register`, it is only for a `Sealflow(tools=...)` that is given it.
    """

    def declare(function: F) -> F:
        function = function if register else wrapped(function)
        declared = declare_tool(function, name, description, at_most_once, mutating, sensitive, isolated)
        declared = replace(with_policy(declared, retries, timeout), undo=undo and _undo_of(declared, undo))
        if register and declared.undo:
            DEFAULT.add_tool(declared.undo)
        if register:
            DEFAULT.add_tool(declared)
        remember(function, declared)
        return _as_step_in_flows(function, declared)

    return declare(function) if function else declare


def _undo_of(tool: Tool, function: Callable[..., Any]) -> Tool:
    """An undo that cannot be called must be found now, and not when a run has failed."""
    undo = (declared_by(function, Tool) or [declare_tool(function)])[-1]
    given = {*inspect.signature(tool.function).parameters, KEY_PARAMETER}
    others = [
        name
        for name, one in inspect.signature(undo.function).parameters.items()
        if name not in given and one.default is one.empty and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    ]
    if len(others) > 1:
        fix = f"it can take the parameters of '{tool.name}', `{KEY_PARAMETER}`, and one more for the result"
        raise RegistrationError(f"nothing could be given to `{others[1]}` of the undo '{undo.name}'. Fix: {fix}")
    return undo


def _as_step_in_flows(function: F, declared: Tool) -> F:
    async def awaited(*arguments: Any, **named: Any) -> Any:
        steps = step_taker()
        return await (steps.call_tool(declared, arguments, named) if steps else function(*arguments, **named))

    def called(*arguments: Any, **named: Any) -> Any:
        steps = step_taker()
        return steps.call_tool(declared, arguments, named) if steps else function(*arguments, **named)

    if not (inspect.isroutine(function) or isinstance(function, partial)):
        return function  # An object would lose its other members. A flow calls it through `step`.
    outer = wraps(function)(awaited if inspect.iscoroutinefunction(function) else called)
    remember(outer, declared)
    return cast(F, outer)


def find_tool(name: str, registry: Registry) -> Tool:
    if name not in registry.tools:
        raise NodeError(f"no tool '{name}' is registered in this worker: start it with --app", permanent=True)
    return registry.tools[name]


async def run_tool(tool: Tool, arguments: Mapping[str, Any]) -> Any:
    checked = arguments.typed if isinstance(arguments, CheckedArguments) else tool.checked(arguments)
    attempt = CURRENT.get((None, ""))[0]
    if tool.undo and isinstance(attempt, Attempt):
        work = partial(_call, tool, checked, attempt)
        return await with_undo(attempt, tool, checked | dict(arguments), work)
    return await _call(tool, checked, attempt)


async def _call(tool: Tool, checked: dict[str, Any], attempt: RunningNode | None) -> Any:
    if isinstance(attempt, Attempt) and (intercept := attempt.host.resources.interceptor):
        result = await intercept("tool", tool, checked, lambda: call_python(tool.by_name, **checked))
    elif isinstance(attempt, Attempt) and (tool.isolated or _is_suspect(tool, attempt)):
        result = await _run_isolated(tool, checked, attempt)
    else:
        result = await call_python(tool.by_name, **checked)
    result = tool.dump_result(result)
    if tool.sensitive and attempt and attempt.masker:
        attempt.masker.declare(result, tool.sensitive)
    return result


def _is_suspect(tool: Tool, attempt: Attempt) -> bool:
    """A call that was in flight when its worker died may be what killed it, and must not take this one down too."""
    suspects, activation = attempt.host.resources.suspect_tools, attempt.activation
    return suspects is not None and (
        tool.name in suspects or (activation.attempt > activation.failures + 1 and MAY_BE_REPEATED.get())
    )


def _importable(tool: Tool) -> Tool:
    """A function is pickled by its name, under which its module has what the decorator returned."""
    module = sys.modules.get(getattr(tool.function, "__module__", None) or "")
    named = getattr(module, getattr(tool.function, "__qualname__", ""), None)
    wraps_it = named and inspect.unwrap(named, stop=lambda inner: inner is tool.function) is tool.function
    return replace(tool, function=named) if named and wraps_it else tool


async def _run_isolated(tool: Tool, arguments: Mapping[str, Any], attempt: Attempt) -> Any:
    from sealflow.activities.user_code.processes import NotIsolated, open_tool_processes

    resources = attempt.host.resources
    try:
        return await (await resources.get(open_tool_processes)).call(tool.name, _importable(tool).by_name, arguments)
    except NotIsolated:
        if tool.isolated:
            raise
    except NodeError as error:
        if error.reason == Reason.PROCESS_DIED and resources.suspect_tools is not None:
            resources.suspect_tools.add(tool.name)
        raise
    return await call_python(tool.by_name, **arguments)
