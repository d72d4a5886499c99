"""Gives users' code values that it may change, without copying those that it never looks at."""

from collections.abc import Callable, Iterator
from typing import Any

from sealflow.flows.values import decode, encode


def copy_of(value: Any) -> Any:
    return decode(encode(value)) if isinstance(value, dict | list) else value


class CopyOnRead(dict[str, Any]):
    """A real dict, so that `json.dumps` takes it. Each member is copied when it is first handed out."""

    def __init__(self, shared: dict[str, Any], resolve: Callable[[Any], Any]) -> None:
        super().__init__(shared)
        self._shared, self._resolve = shared, resolve

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        if value is self._shared.get(name):
            value = self[name] = copy_of(self._resolve(value))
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
        return name, copy_of(self._resolve(value)) if value is self._shared.get(name) else value

    def items(self) -> Any:
        return dict(self).items()

    def values(self) -> Any:
        return dict(self).values()
