"""Gives users' code values that it may change, without copying those that it never looks at."""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sealflow.flows.long_lists import long_lists_in
from sealflow.flows.values import as_text, decode, encode


def copy_of(value: Any) -> Any:
    return decode(encode(value)) if isinstance(value, dict | list) else value


def copy_lazily(value: Any, copy: Callable[[Any], Any]) -> Any:
    """A copy in which the members of each long list are copied only when they are handed out."""
    if not any(long_lists_in(value)):
        return copy(value)
    if isinstance(value, list):
        return _LazyList(value, copy)
    return {as_text(copy(name)): copy_lazily(member, copy) for name, member in value.items()}


class _LazyList(list[Any]):
    """A real list. Indexing copies one member, and any other use that could hand out a member copies them all."""

    def __init__(self, shared: Iterable[Any] = (), copy: Callable[[Any], Any] = copy_of) -> None:
        super().__init__(shared)
        self._copy = copy
        self._copied: set[int] | None = set()
        """The positions of the members that are its own, or None once all are."""

    def __getitem__(self, position: Any) -> Any:
        if self._copied is not None:
            wanted = range(len(self))[position] if isinstance(position, slice) else [_within(position, self)]
            for one in set(wanted) - self._copied:
                list.__setitem__(self, one, self._copy(super().__getitem__(one)))
                self._copied.add(one)
        return super().__getitem__(position)

    def __radd__(self, other: Any) -> Any:
        self.copy_all()
        return other + self[:]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return list, (list(self),)

    def copy_all(self) -> None:
        if self._copied is not None:
            own = {position: list.__getitem__(self, position) for position in self._copied}
            shared = list.copy(self)
            for position in own:
                shared[position] = None
            list.__setitem__(self, slice(None), self._copy(shared))
            for position, member in own.items():
                list.__setitem__(self, position, member)
            self._copied = None


def _within(position: Any, members: list[Any]) -> int:
    list.__getitem__(members, position)  # It raises what a list would.
    return operator.index(position) % len(members)


def _after_copying_all(name: str) -> Callable[..., Any]:
    def method(self: _LazyList, /, *arguments: Any, **options: Any) -> Any:
        self.copy_all()
        return getattr(list, name)(self, *arguments, **options)

    return method


for _name in (
    *("__iter__", "__reversed__", "__setitem__", "__delitem__", "__add__", "__iadd__", "__mul__", "__rmul__"),
    *("__imul__", "append", "clear", "copy", "extend", "insert", "pop", "remove", "reverse", "sort"),
):
    setattr(_LazyList, _name, _after_copying_all(_name))


class CopyOnRead(dict[str, Any]):
    """A real dict, so that `json.dumps` takes it. Each member is copied when it is first handed out."""

    def __init__(self, shared: dict[str, Any], copy: Callable[[Any], Any]) -> None:
        super().__init__(shared)
        self._shared, self._copy = shared, copy

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        if value is self._shared.get(name):
            value = self[name] = self._copy(value)
        return value

    def __iter__(self) -> Iterator[str]:
        # With an iterator of its own, `dict(self)`, `{**self}`, `|` and `copy` go through `__getitem__`.
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def setdefault(self, name: str, default: Any = None) -> Any:
        super().setdefault(name, default)
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        self.get(name)
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, Any]:
        name, value = super().popitem()
        return name, self._copy(value) if value is self._shared.get(name) else value

    def items(self) -> Any:
        return dict(self).items()

    def values(self) -> Any:
        return dict(self).values()
