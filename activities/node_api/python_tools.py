"""Python functions that flows and agents call by name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, overload

from sealflow.activities.errors import NodeError
from sealflow.activities.registry import DEFAULT, Registry
from sealflow.activities.registry.declarations import declare_tool, remember, wrapped
from sealflow.activities.registry.tools import Tool
from sealflow.activities.user_code.calling import call_python
from sealflow.activities.user_code.current import CURRENT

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
    register: bool = True,
) -> F | Callable[[F], F]:
    """Register a function, sync or async, as a tool. Its schema comes from its annotations.

    With `at_most_once`, a call whose outcome was lost in a crash or a time-out fails, and is not repeated.
    With `mutating`, each call waits for a person's sign-off, unless the flow waives that.
    `sensitive` holds paths in its result, such as `rows.*.iban`, whose values are recorded as placeholders.
    Without `register`, it is only for a `Sealflow(tools=...)` that is given it.
    """

    def declare(function: F) -> F:
        function = function if register else wrapped(function)
        declared = declare_tool(function, name, description, at_most_once, mutating, sensitive)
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
    result = await call_python(tool.function, **tool.checked(arguments))
    if tool.sensitive and (current := CURRENT.get(None)) and (masker := current[0].masker):
        masker.declare(result, tool.sensitive)
    return result
