"""Turns functions into tools and node types. A decorated function carries its options, so any registry can take it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import wraps
from typing import Any, TypeVar, cast, get_type_hints

from pydantic import BaseModel

from sealflow.activities.durations import Duration, seconds_in
from sealflow.activities.registry.tools import Tool, code_digest
from sealflow.activities.user_code.calling import call_python
from sealflow.flows.catalog import NodeOptions, NodeType
from sealflow.flows.errors import RegistrationError

F = TypeVar("F", bound=Callable[..., Any])
D = TypeVar("D", Tool, NodeType)
_ATTRIBUTE = "__sealflow_declarations__"


def declare_tool(
    function: Callable[..., Any],
    name: str | None = None,
    description: str | None = None,
    at_most_once: bool = False,
    mutating: bool = False,
    sensitive: Sequence[str] = (),
    isolated: bool = False,
) -> Tool:
    paths = (sensitive,) if isinstance(sensitive, str) else tuple(sensitive)
    about = description or inspect.getdoc(function) or ""
    return Tool(
        name or _name_of(function), about, function, code_digest(function), at_most_once, mutating, paths, isolated
    )


def with_policy(tool: Tool, retries: int | None, timeout: Duration | None) -> Tool:
    """The tool with these retries and this time-out, where they are given."""
    retries = tool.retries if retries is None else retries
    seconds = tool.timeout if timeout is None else seconds_in(timeout)
    if type(retries) is not int or retries < 0 or (seconds is not None and seconds <= 0):
        raise RegistrationError(f"`retries` of '{tool.name}' must be 0 or more, and its `timeout` more than 0")
    if retries and tool.at_most_once:
        raise RegistrationError(f"'{tool.name}' is `at_most_once`, so it cannot have `retries`. Fix: leave one out")
    return replace(tool, retries=retries, timeout=seconds)


def declare_node_type(
    function: Callable[..., Any], name: str | None = None, options: NodeOptions | None = None
) -> NodeType:
    name, options = name or _name_of(function), options or NodeOptions()
    model = get_type_hints(function).get(next(iter(inspect.signature(function).parameters), ""))
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        fix = "write it as `def function(settings: YourSettings, context: NodeContext)`"
        raise RegistrationError(f"the node type '{name}' has no settings model. Fix: {fix}")
    if not (options.branches is None or callable(options.branches)):
        fix = "leave it out, and name the edges in the flow"
        raise RegistrationError(f"`branches` of the node type '{name}' must be a function. Fix: {fix}")
    chosen = {field.name: getattr(options, field.name) for field in fields(NodeOptions)}
    return NodeType(name, cast(Any, model), _awaitable(function), **chosen)


def _name_of(function: Callable[..., Any]) -> str:
    name = getattr(function, "__name__", "")
    if not (callable(function) and name):
        raise RegistrationError(f"{function!r} is not a function with a name. Fix: pass one, or name it in a decorator")
    return name


def _awaitable(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    async def on_thread(settings: Any, context: Any) -> Any:
        return await call_python(function, settings, context)

    return function if inspect.iscoroutinefunction(function) else on_thread


def wrapped(function: F) -> F:
    """The same function as another object, so that options which are given to it stay off the original."""

    async def awaited(*arguments: Any, **named: Any) -> Any:
        return await function(*arguments, **named)

    def called(*arguments: Any, **named: Any) -> Any:
        return function(*arguments, **named)

    return cast(F, wraps(function, updated=())(awaited if inspect.iscoroutinefunction(function) else called))


_on_methods: dict[object, dict[tuple[type, str], Any]] = {}
"""The declarations of functions that take no attribute, as a bound method takes none."""


def _declarations(function: object) -> dict[tuple[type, str], Any]:
    own = _on_methods.get(function) if getattr(function, "__hash__", None) else None
    return own or getattr(function, _ATTRIBUTE, {})


def remember(function: Callable[..., Any], declared: Tool | NodeType) -> None:
    known = _declarations(function) | {(type(declared), declared.name): (function, declared)}
    try:
        setattr(function, _ATTRIBUTE, known)
    except AttributeError:
        _on_methods[function] = known


def declared_by(function: Callable[..., Any], kind: type[D]) -> list[D]:
    """What the decorators made of a function. If it has been wrapped or bound since, the outer one is called."""
    found = []
    for original, declared in _declarations(function).values():
        if isinstance(declared, kind):
            outer: dict[str, Any] = {"function": function} if kind is Tool else {"run": _awaitable(function)}
            found.append(declared if original == function else replace(declared, **outer))
    return found
