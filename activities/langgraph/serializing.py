"""A graph's values as JSON. LangGraph's own format is binary, in which nothing could be masked or read by an auditor.

This is that format, member for member. What JSON lacks is an object with one key that starts with `$`.
"""

import math
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import is_dataclass
from enum import Enum
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from pydantic import SecretStr

from sealflow.activities.errors import NodeError

_OPTION = ormsgpack.OPT_NON_STR_KEYS
_LARGEST_EXACT = 2**53
_LAST_CODE_WITH_A_CLASS = 5
_STRICT = JsonPlusSerializer(allowed_msgpack_modules=None)


class _Extension:
    """An instance of a class, as LangGraph describes it. It is hashable, as it may be a key."""

    def __init__(self, code: int, data: bytes) -> None:
        self.code, self.members = code, _unpacked(data)


def _unpacked(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=_Extension, option=_OPTION)


def dump(value: Any, conceal: Callable[[SecretStr], object]) -> Any:
    """`conceal` is given each secret in the value, before that is recorded."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            if all(isinstance(key, str) and not key.startswith("$") for key in value):
                return {key: plain(member) for key, member in value.items()}
            return {"$pairs": plain([*value.items()])}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if isinstance(value, _Extension):
            if value.code == 0 and value.members[1] == SecretStr.__name__:
                conceal(SecretStr(value.members[2]))
            return {"$object": [value.code, plain(value.members)]}
        if isinstance(value, bytes):
            return {"$bytes": b64encode(value).decode()}
        if isinstance(value, float) and not math.isfinite(value):
            return {"$float": str(value)}
        if isinstance(value, int) and abs(value) >= _LARGEST_EXACT:
            return {"$int": str(value)}
        return value

    return plain(_unpacked(_STRICT.dumps_typed([value])[1])[0])


def load(recorded: Any) -> Any:
    """Only classes that hold data are revived, and nothing is imported, as a trace may come from anyone."""
    classes: set[tuple[str, str]] = set()

    def packed(value: Any) -> bytes:
        return ormsgpack.packb(packable(value), option=_OPTION)

    def packable(value: Any) -> Any:
        match value:
            case list():
                return [packable(item) for item in value]
            case {"$object": [code, members]}:
                if code <= _LAST_CODE_WITH_A_CLASS and _holds_data(*members[:2]):
                    classes.add((members[0], members[1]))
                return ormsgpack.Ext(code, packed(members))
            case {"$pairs": pairs}:
                # A key may be an instance, which the packer takes only as a value.
                return packable(_built_in("dict", [[_as_key(key), member] for key, member in pairs]))
            case {"$bytes": text}:
                return b64decode(text)
            case {"$float": text}:
                return float(text)
            case {"$int": text}:
                return int(text)
            case dict():
                return {key: packable(member) for key, member in value.items()}
        return value

    data = packed(recorded)
    return _STRICT.with_msgpack_allowlist([*classes, ("builtins", "dict"), ("builtins", "tuple")]).loads_typed(
        ("msgpack", data)
    )


def _built_in(name: str, items: list[Any]) -> Any:
    return {"$object": [0, ["builtins", name, items]]}


def _as_key(key: Any) -> Any:
    return _built_in("tuple", [*map(_as_key, key)]) if isinstance(key, list) else key


def _holds_data(module: str, name: str) -> bool:
    if module not in sys.modules and module.partition(".")[0] not in (*sys.stdlib_module_names, "langchain_core"):
        fix = f"import {module} at the top of the graph's file"
        raise NodeError(f"the graph's state has a {name}, whose module is not loaded: {fix}", permanent=True)
    kind = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    marks = ("model_dump", "__fields__", "_asdict", "get_secret_value")
    return isinstance(kind, type) and (
        is_dataclass(kind) or issubclass(kind, Enum) or any(hasattr(kind, mark) for mark in marks)
    )
