"""The things of one kind in one registry, by name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from sealflow.activities.registry.origins import Origin
from sealflow.flows.errors import RegistrationError

T = TypeVar("T")


@dataclass(frozen=True)
class Entry(Generic[T]):
    value: T
    origin: Origin
    replaces: bool = False
    """The entry is meant to replace a built-in one."""


class Table(Generic[T]):
    """A table's own entries, layered over those of the table below it. Nothing is loaded until the first read."""

    def __init__(self, noun: str, below: "Table[T] | None", fill: Callable[[], object], fix: str) -> None:
        self._noun, self._below, self._fill, self._fix = noun, below, fill, fix
        self.own: dict[str, Entry[T]] = {}
        self._values: dict[str, T] | None = None

    def add(self, names: Iterable[str], entry: Entry[T], *, may_repeat: bool = True) -> None:
        """Raises RegistrationError for a name that is taken, unless by an earlier run of the same definition."""
        entries = dict.fromkeys(names, entry)
        for name in entries:
            earlier = self.own.get(name)
            if earlier and not (may_repeat and earlier.origin.is_repeated_by(entry.origin)):
                raise self._clash(name, earlier, entry, "give one of them another name")
            if self._values is not None:
                self._check_below(name, entry)
        self.own |= entries
        if self._values is not None:
            self._values |= dict.fromkeys(entries, entry.value)

    def values(self) -> dict[str, T]:
        """All values by name. This is always the same dict, so later additions appear in it."""
        if self._values is None:
            self._fill()
            inherited = self._below.values() if self._below else {}
            for name, entry in self.own.items():
                self._check_below(name, entry)
            if self._values is None:  # A package may have read it while it was being imported.
                self._values = inherited | {name: entry.value for name, entry in self.own.items()}
        return self._values

    def entry(self, name: str) -> Entry[T] | None:
        return self.own.get(name) or (self._below.entry(name) if self._below else None)

    def _check_below(self, name: str, entry: Entry[T]) -> None:
        earlier = self._below.entry(name) if self._below else None
        if earlier and not (entry.replaces or earlier.origin.is_repeated_by(entry.origin)):
            raise self._clash(name, earlier, entry, self._fix)

    def _clash(self, name: str, earlier: Entry[T], later: Entry[T], fix: str) -> RegistrationError:
        first = "sealflow's own" if earlier.origin.is_built_in else str(earlier.origin)
        return RegistrationError(f"two {self._noun} are called '{name}': {first} and {later.origin}. Fix: {fix}")
