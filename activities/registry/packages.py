"""Reads the entry points by which installed packages add to every process."""

from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

from sealflow.activities.registry.origins import Origin
from sealflow.flows.errors import RegistrationError

Adder = Callable[[Any, Origin], None]
"""Registers one thing that an entry point offers, with the entry point as its origin."""


def load_entry_points(groups: Mapping[str, tuple[Callable[[Any], object], Adder]]) -> None:
    """Each group has a test for the members of a module that belong to it, and a function that adds one."""
    from importlib.metadata import entry_points

    installed = entry_points()
    for group, (belongs, add) in groups.items():
        for entry in installed.select(group=group):
            package = f"{entry.dist.name} {entry.dist.version}" if entry.dist else "unknown"
            entry_point = f"the entry point `{entry.name} = {entry.value}` in [{group}] of the package {package}"
            try:
                for member in _members(entry.load(), belongs):
                    add(member, Origin(entry.module, entry.attr or entry.name))
            except Exception as error:
                cause = str(error) if isinstance(error, RegistrationError) else f"{type(error).__name__}: {error}"
                raise RegistrationError(f"mend or uninstall {entry_point}, which cannot be loaded: {cause}") from error


def _members(target: Any, belongs: Callable[[Any], object]) -> Iterable[Any]:
    if not isinstance(target, ModuleType):
        return target if isinstance(target, list | tuple) else [target]
    if not (found := {id(member): member for member in vars(target).values() if belongs(member)}):
        raise RegistrationError(f"the module {target.__name__} declares nothing for that group")
    return found.values()
