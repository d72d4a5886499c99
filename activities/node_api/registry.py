"""Node types by name. Each module under `nodes/` registers its own, and users register theirs the same way."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, get_type_hints

from sealflow.activities.node_api.python_tools import call_python
from sealflow.flows.catalog import Catalog, Kind, NodeType

F = TypeVar("F", bound=Callable[..., Any])
_TYPES: dict[str, NodeType] = {}


def node(name: str, *, kind: Kind = "effect", group: str = "Custom", **declaration: Any) -> Callable[[F], F]:
    """Register `function(settings, context)` as a node type. `declaration` holds further fields of NodeType.

    The annotation of `settings` is the type's settings model, and that model's docstring describes the type.
    """

    def register(function: F) -> F:
        first = next(iter(inspect.signature(function).parameters))

        async def on_thread(settings: Any, context: Any) -> Any:
            return await call_python(function, settings, context)

        run = function if inspect.iscoroutinefunction(function) else on_thread
        declared = NodeType(name, get_type_hints(function)[first], run, kind, group, **declaration)
        _TYPES.update(dict.fromkeys((name, *declared.aliases), declared))
        return function

    return register


@cache
def catalog() -> Catalog:
    """Every node type. It is a live view: types that are registered later appear in it."""
    users_own = dict(_TYPES)
    nodes = importlib.import_module("sealflow.activities.nodes")
    for module in pkgutil.walk_packages(nodes.__path__, f"{nodes.__name__}."):
        importlib.import_module(module.name)
    _TYPES.update(users_own)
    return _TYPES


def drawable_types() -> list[NodeType]:
    """The types that a native flow can name, each once, by group."""
    kinds = [kind for name, kind in catalog().items() if kind.drawable and name == kind.name]
    return sorted(kinds, key=lambda kind: (kind.group, kind.name))
