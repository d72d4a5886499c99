"""The registry, and the three that every process has."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from sealflow.activities.registry.declarations import declare_node_type, declare_tool, declared_by
from sealflow.activities.registry.origins import Origin
from sealflow.activities.registry.packages import load_entry_points
from sealflow.activities.registry.providers import Provider
from sealflow.activities.registry.tables import Entry, Table
from sealflow.activities.registry.tools import Tool
from sealflow.flows.catalog import Catalog, NodeType
from sealflow.flows.errors import RegistrationError
from sealflow.flows.model import Flow

_RENAME = "give yours another name"


@dataclass
class PythonFlow:
    """A flow of Python classes, or a `@flow` function."""

    definition: Any
    """The FlowDefinition or FlowFunction, whose class is declared in a layer above this one."""
    digests: Mapping[str, str]
    """The digest of the code of each node, by `flow/node`, or of the function."""
    compiled: Flow | None = None


class Registry:
    """What one sealflow can run. Each mapping is a plain dict from its first use on, and shows later additions."""

    def __init__(self, below: "Registry | None", fill: Callable[[str], object] = lambda _table: None) -> None:
        def table(name: str, fix: str = _RENAME) -> Table[Any]:
            return Table(name, below.tables[name] if below else None, lambda: fill(name), fix)

        self.tables: dict[str, Table[Any]] = {
            "node types": table("node types", f"{_RENAME}, or declare it with `replaces=True`"),
            **{name: table(name) for name in ("tools", "flows", "tool sources", "providers")},
        }
        self._class_digests: dict[str, str] = {}

    @cached_property
    def node_types(self) -> Catalog:
        return self.tables["node types"].values()

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        return self.tables["tools"].values()

    @cached_property
    def flows(self) -> Mapping[str, PythonFlow]:
        return self.tables["flows"].values()

    @cached_property
    def tool_sources(self) -> Mapping[str, Callable[..., Any]]:
        return self.tables["tool sources"].values()

    @cached_property
    def providers(self) -> Mapping[str, Provider]:
        return self.tables["providers"].values()

    # Adding

    def add_tool(self, tool: Tool, *, may_repeat: bool = True) -> None:
        self.tables["tools"].add([tool.name], Entry(tool, Origin.of_function(tool.function)), may_repeat=may_repeat)

    def add_node_type(self, kind: NodeType, *, may_repeat: bool = True) -> None:
        entry = Entry(kind, Origin.of_function(kind.run), kind.replaces)
        self.tables["node types"].add([kind.name, *kind.aliases], entry, may_repeat=may_repeat)

    def add_flow(self, name: str, flow: PythonFlow, origin: Origin, *, may_repeat: bool = True) -> None:
        self.tables["flows"].add([name], Entry(flow, origin), may_repeat=may_repeat)
        self._class_digests |= flow.digests

    def add_tool_source(self, name: str, source: Callable[..., Any]) -> None:
        self.tables["tool sources"].add([name], Entry(source, Origin.of_function(source)))

    def add_provider(self, provider: Provider, origin: Origin) -> None:
        if not isinstance(provider, Provider):
            raise RegistrationError(f"{provider!r} is not a Provider")
        self.tables["providers"].add([provider.name, *provider.aliases], Entry(provider, origin))

    def add_functions(self, *, tools: Iterable[Any] = (), nodes: Iterable[Any] = (), may_repeat: bool = False) -> None:
        """Add functions. A decorated one keeps its options, and a plain one has the defaults and its own name."""
        declared = [tool for function in tools for tool in declared_by(function, Tool) or [declare_tool(function)]]
        for tool in declared:
            self.add_tool(tool, may_repeat=may_repeat)
        for undo in (tool.undo for tool in declared):
            if undo and undo.name not in self.tables["tools"].own:
                self.add_tool(undo)
        for function in nodes:
            for kind in declared_by(function, NodeType) or [declare_node_type(function)]:
                self.add_node_type(kind, may_repeat=may_repeat)

    # Reading

    def check(self) -> None:
        """Raise now for a broken package or a name that is taken, and not in the middle of a run."""
        _load_packages()
        for name, table in self.tables.items():
            if table.own or INSTALLED.tables[name].own:
                table.values()

    def digest(self, name: str) -> str | None:
        """The digest of the code of a tool, or of a node of a flow of classes.

        None if this registry lacks that code.
        """
        return self.tools[name].digest if name in self.tools else self._class_digests.get(name)

    def code_names(self) -> set[str]:
        """Every name that has a `digest`."""
        return self.tools.keys() | self._class_digests.keys()

    def drawable_types(self) -> list[NodeType]:
        """The types that a native flow can name, each once, by group."""
        kinds = [kind for name, kind in self.node_types.items() if kind.drawable and name == kind.name]
        return sorted(kinds, key=lambda kind: (kind.group, kind.name))

    def is_built_in(self, node_type: str) -> bool:
        return self.node_types[node_type] is BUILT_IN.node_types.get(node_type)


def _import_built_in(table: str) -> None:
    if table in ("node types", "tool sources"):
        _import_nodes()
    elif table == "providers":
        importlib.import_module("sealflow.activities.models.providers")


@cache
def _import_nodes() -> None:
    nodes = importlib.import_module("sealflow.activities.nodes")
    for module in pkgutil.walk_packages(nodes.__path__, f"{nodes.__name__}."):
        importlib.import_module(module.name)


@cache
def _load_packages() -> None:
    """Load all entry point groups at once, so that what a process has does not depend on what it looks up first."""
    load_entry_points(
        {
            "sealflow.tools": (
                lambda member: inspect.isroutine(member) and declared_by(member, Tool),
                lambda function, _: INSTALLED.add_functions(tools=[function], may_repeat=True),
            ),
            "sealflow.nodes": (
                lambda member: inspect.isroutine(member) and declared_by(member, NodeType),
                lambda function, _: INSTALLED.add_functions(nodes=[function], may_repeat=True),
            ),
            "sealflow.providers": (lambda member: isinstance(member, Provider), INSTALLED.add_provider),
        }
    )


BUILT_IN = Registry(None, _import_built_in)
INSTALLED = Registry(BUILT_IN, lambda _table: _load_packages())
DEFAULT = Registry(INSTALLED)
