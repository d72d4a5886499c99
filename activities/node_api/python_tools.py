"""Python functions that flows and agents call by name."""

import asyncio
import contextvars
import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, get_type_hints, overload

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.current import CURRENT
from sealflow.flows.values import encode

F = TypeVar("F", bound=Callable[..., Any])
# Threads are made on demand. With asyncio's small default pool, a few slow tools would hold up all the rest.
_THREADS = ThreadPoolExecutor(256, "sealflow-tool")
calls_on_threads: set[Future[Any]] = set()


def code_digest(code: Any) -> str:
    """Identifies the source of a function or class, so that a run notices when it resumes on other code."""
    try:
        source = inspect.getsource(code)
    except (OSError, TypeError):
        source = getattr(code, "__qualname__", type(code).__qualname__)
    return hashlib.sha256(source.encode()).hexdigest()


async def call_python(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """Call users' code. What is not async runs on a thread, so that it holds up no other run."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments, **named)
    call = _THREADS.submit(contextvars.copy_context().run, function, *arguments, **named)
    calls_on_threads.add(call)
    call.add_done_callback(calls_on_threads.discard)
    result = await asyncio.wrap_future(call)
    return await result if inspect.isawaitable(result) else result


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    function: Callable[..., Any]
    digest: str
    at_most_once: bool = False
    mutating: bool = False
    sensitive: Sequence[str] = ()

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        hints = get_type_hints(self.function, include_extras=True)
        parameters = inspect.signature(self.function).parameters.values()
        # Fields get neutral names, because a parameter may be called `json`, `copy` or `_private`.
        fields: dict[str, Any] = {
            f"argument_{index}": (
                hints.get(parameter.name, Any),
                Field(... if parameter.default is parameter.empty else parameter.default, alias=parameter.name),
            )
            for index, parameter in enumerate(parameters)
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        config = ConfigDict(extra="allow" if takes_any else "forbid", coerce_numbers_to_str=True)
        return create_model(self.name, __config__=config, **fields)

    @cached_property
    def parameters(self) -> dict[str, str]:
        """The model's field for each parameter."""
        return {str(field.alias): name for name, field in self._arguments.model_fields.items()}

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of its arguments, from its annotations."""
        return self._arguments.model_json_schema()

    def known_arguments(self, offered: Mapping[str, Any]) -> Mapping[str, Any]:
        if self._arguments.model_config["extra"] == "allow":
            return offered
        return {name: offered[name] for name in self.parameters if name in offered}

    async def call(self, arguments: Mapping[str, Any]) -> Any:
        try:
            # Through JSON, so that the function gets copies and cannot change what other nodes read.
            checked = self._arguments.model_validate_json(encode(arguments))
        except ValidationError as error:
            causes = "; ".join(f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors())
            raise NodeError(f"the arguments for tool '{self.name}' are wrong: {causes}", permanent=True) from None
        named = {name: getattr(checked, field) for name, field in self.parameters.items()}
        result = await call_python(self.function, **named, **(checked.model_extra or {}))
        if self.sensitive and (current := CURRENT.get(None)) and (masker := current[0].masker):
            masker.declare(result, self.sensitive)
        return result


TOOLS: dict[str, Tool] = {}
CLASSES: dict[str, str] = {}
"""The digest of the code of each node of a Python flow, by `flow/node`."""


def registered_digest(name: str) -> str | None:
    """Of a tool, or of a node of a Python flow; None if this process has no such code."""
    return TOOLS[name].digest if name in TOOLS else CLASSES.get(name)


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
) -> F | Callable[[F], F]:
    """Register a function, sync or async, as a tool. Its schema comes from its annotations.

    With `at_most_once`, a call whose outcome was lost in a crash or a time-out fails, and is not repeated.
    With `mutating`, each call waits for a person's sign-off, unless the flow waives that.
    `sensitive` holds paths in its result, such as `rows.*.iban`, whose values are recorded as placeholders.
    """
    paths = (sensitive,) if isinstance(sensitive, str) else tuple(sensitive)

    def register(function: F) -> F:
        tool_name = name or function.__name__
        about = description or inspect.getdoc(function) or ""
        TOOLS[tool_name] = Tool(tool_name, about, function, code_digest(function), at_most_once, mutating, paths)
        return function

    return register(function) if function else register


def find_tool(name: str) -> Tool:
    if name not in TOOLS:
        raise NodeError(f"no tool '{name}' is registered in this worker: start it with --app", permanent=True)
    return TOOLS[name]
