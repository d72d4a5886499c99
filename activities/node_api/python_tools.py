"""Python functions that flows and agents call by name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, overload

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.registry import DEFAULT, Registry
from sealflow.activities.registry.declarations import declare_tool, remember, wrapped
from sealflow.activities.registry.tools import Tool
from sealflow.activities.user_code.calling import call_python
from sealflow.activities.user_code.current import CURRENT
from sealflow.flows.scheduler.codes import Reason

F = TypeVar("F", bound=Callable[..., Any])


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
    register: bool = True,
) -> F | Callable[[F], F]:
    """Register a function, sync or async, as a tool. Its schema comes from its annotations.

    With `at_most_once`, a call whose outcome was lost in a crash or a time-out fails, and is not repeated.
    With `mutating`, each call waits for a person's sign-off, unless the flow waives that.
    `sensitive` holds paths in its result, such as `rows.*.iban`, whose values are recorded as placeholders.
    With `isolated`, each call has a process of its own, which a time-out or a cancel really stops.
    Without `register`, it is only for a `Sealflow(tools=...)` that is given it.
    """

    def declare(function: F) -> F:
        function = function if register else wrapped(function)
        declared = declare_tool(function, name, description, at_most_once, mutating, sensitive, isolated)
        if register:
            DEFAULT.add_tool(declared)
        remember(function, declared)
        return function

    return declare(function) if function else declare


def find_tool(name: str, registry: Registry) -> Tool:
    if name not in registry.tools:
        raise NodeError(f"no tool '{name}' is registered in this worker: start it with --app", permanent=True)
    return registry.tools[name]


async def run_tool(tool: Tool, arguments: Mapping[str, Any]) -> Any:
    checked, attempt = tool.checked(arguments), CURRENT.get((None, ""))[0]
    if isinstance(attempt, Attempt) and (tool.isolated or _is_suspect(tool, attempt)):
        result = await _run_isolated(tool, checked, attempt)
    else:
        result = await call_python(tool.function, **checked)
    if tool.sensitive and attempt and attempt.masker:
        attempt.masker.declare(result, tool.sensitive)
    return result


def _is_suspect(tool: Tool, attempt: Attempt) -> bool:
    """A call that was in flight when its worker died may be what killed it, and must not take this one down too."""
    suspects = attempt.host.resources.suspect_tools
    return suspects is not None and (
        tool.name in suspects or attempt.activation.attempt > attempt.activation.failures + 1
    )


async def _run_isolated(tool: Tool, arguments: Mapping[str, Any], attempt: Attempt) -> Any:
    from sealflow.activities.user_code.processes import NotIsolated, open_tool_processes

    resources = attempt.host.resources
    try:
        return await (await resources.get(open_tool_processes)).call(tool.name, tool.function, arguments)
    except NotIsolated:
        if tool.isolated:
            raise
    except NodeError as error:
        if error.reason == Reason.PROCESS_DIED and resources.suspect_tools is not None:
            resources.suspect_tools.add(tool.name)
        raise
    return await call_python(tool.function, **arguments)
