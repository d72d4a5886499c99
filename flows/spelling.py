"""Finds misspelt names in a format that ignores the names it does not know."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

from pydantic import AliasChoices, BaseModel

_LONG_NAME = 10


def near_miss(name: str, known: Collection[str]) -> str | None:
    """The known name within one edit of `name`, or two if it is long. Case, `_` and `-` are ignored."""
    typed = _normalise(name)
    for edits in (0, 1, 2):
        for candidate in known:
            meant = _normalise(candidate)
            if len(meant) >= (0, 4, _LONG_NAME)[edits] and _within_distance(typed, meant, edits):
                return candidate
    return None


def _normalise(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").strip()


@lru_cache(maxsize=4096)
def _within_distance(typed: str, meant: str, edits: int) -> bool:
    if typed == meant or not edits or abs(len(typed) - len(meant)) > edits:
        return typed == meant
    while typed and typed[:1] == meant[:1]:
        typed, meant = typed[1:], meant[1:]
    repairs = [(typed[1:], meant), (typed, meant[1:]), (typed[1:], meant[1:]), (typed[1::-1] + typed[2:], meant)]
    return any(_within_distance(*repair, edits - 1) for repair in repairs)


@cache
def spellings(model: type[BaseModel]) -> Mapping[str, str]:
    """Every name that a model accepts, and the field that it sets. The documented spelling comes first."""
    names = {}
    for name, field in model.model_fields.items():
        alias = field.validation_alias or name
        for spelling in (*(alias.choices if isinstance(alias, AliasChoices) else [alias]), name):
            names[str(spelling)] = name
    return names


def unset_names(parsed: BaseModel) -> list[str]:
    """The names whose fields were left at their defaults."""
    return [name for name, field in spellings(type(parsed)).items() if field not in parsed.model_fields_set]


def misspellings(parsed: Any, written: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Yield the path of each ignored name, at any depth, with the similar name that was left at its default."""
    if isinstance(parsed, list | tuple) and isinstance(written, list):
        for index, pair in enumerate(zip(parsed, written, strict=False)):
            yield from misspellings(*pair, f"{path}{index}.")
    elif isinstance(parsed, BaseModel) and isinstance(written, dict) and parsed.model_extra is None:
        known = spellings(type(parsed))
        for name, value in written.items():
            if name not in known:
                if meant := near_miss(name, unset_names(parsed)):
                    yield f"{path}{name}", meant
            elif isinstance(value, dict | list):
                yield from misspellings(getattr(parsed, known[name]), value, f"{path}{name}.")
