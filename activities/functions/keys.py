"""The unit keys of a function's steps. Open runs hold them, so their format may not change."""

import re
from collections import Counter
from typing import Any

from sealflow.flows.scheduler.effects import digest_of

_STEP = re.compile(r"[\w.-]+:[0-9a-f]{24}:\d+")
_UNFIT = re.compile(r"[^\w.-]")


class StepKeys:
    """Gives each step the key `name:digest:occurrence`, which is the same whenever the same steps are asked for.

    A key is public in a trace, so the digest is salted with a private value. Otherwise erased data could be guessed.
    """

    def __init__(self, salt: str) -> None:
        self._salt = salt
        self._asked: Counter[str] = Counter()

    def next(self, name: str, identity: Any) -> str:
        stem = f"{_UNFIT.sub('_', name) or '_'}:{digest_of([self._salt, name, identity])[:24]}"
        self._asked[stem] += 1
        return f"{stem}:{self._asked[stem]}"


def step_of(unit_key: str) -> str | None:
    """The function's own step that a unit is, or is a part of, as a sign-off and a nested step are."""
    return found[0] if (found := _STEP.search(unit_key)) else None


def name_of(step_key: str) -> str:
    return step_key.partition(":")[0]


def nested(outer: str, key: str) -> str:
    return f"{outer}/{key}"


def pause(step_key: str, number: int) -> str:
    """The wait after a step's failed attempt."""
    return f"{step_key} pause {number}"


def patch(name: str) -> str:
    return f"patched {name}"


def patch_in(unit_key: str) -> str | None:
    return unit_key.removeprefix(patch("")) if unit_key.startswith(patch("")) else None


def is_step(unit_key: str) -> bool:
    """Whether a unit is a step itself, nested or not, and no mere part of one."""
    return all(map(_STEP.fullmatch, unit_key.split("/")))


def is_part_of(unit_key: str, step_key: str) -> bool:
    _, found, rest = unit_key.partition(step_key)
    return bool(found) and not rest[:1].isdigit()
