"""The kinds of value that a setting can have, and how each is read from text."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sealflow.flows.durations import in_unit

_MAX_DAYS = 36_500


@dataclass(frozen=True, repr=False)
class Secret:
    """Text that stays out of logs and tracebacks."""

    value: str

    def __repr__(self) -> str:
        return "<secret>"


class Environment(dict[str, str]):
    """Variables that may hold secrets, so only their number is printed."""

    def __repr__(self) -> str:
        return f"<{len(self)} variables>"


class Kind(NamedTuple):
    parse: Callable[[str], Any]
    expected: str = ""
    """Completes "NAME must be ..."."""
    accepts: Callable[[Any], bool] = lambda _: True
    quotable: bool = True
    """Whether an error may repeat the text that was given."""

    def read(self, text: str) -> Any:
        """Parse a value. The message of the ValueError continues a sentence that begins with the setting's name."""
        try:
            if self.accepts(value := self.parse(text)):
                return value
        except (ValueError, KeyError):
            pass
        raise ValueError(f"must be {self.expected}" + (f", not '{text}'" if self.quotable else ""))


def one_of(*words: str) -> Kind:
    return Kind(lambda text: text.strip().lower(), f"one of {', '.join(words)}", words.__contains__)


def whole_number(least: int) -> Kind:
    return Kind(int, f"a whole number from {least} up", lambda number: number >= least)


def _whole_seconds(text: str) -> int:
    if not (seconds := in_unit("s", text)).is_integer():
        raise ValueError(text)
    return int(seconds)


def _entries(text: str) -> tuple[str, ...]:
    return tuple(entry.strip() for entry in text.split(",") if entry.strip())


TEXT = Kind(str)
TRIMMED = Kind(str.strip)
LIST = Kind(_entries)
SECRET = Kind(Secret, quotable=False)
SECRETS = Kind(lambda text: tuple(map(Secret, _entries(text))), quotable=False)
SWITCH = Kind(lambda text: {"true": True, "false": False}[text.strip().lower()], "true or false")
SECONDS = Kind(
    partial(in_unit, "s"),
    "a number of seconds above 0, or a duration such as 90s",
    lambda seconds: 0 < seconds < math.inf,
)
WHOLE_SECONDS = Kind(
    _whole_seconds, "a whole number from 1 up, or a duration such as 90s", lambda seconds: seconds >= 1
)
DAYS = Kind(
    partial(in_unit, "d"),
    f"a number of days from 0 to {_MAX_DAYS}, or a duration such as 12h",
    lambda days: 0 <= days <= _MAX_DAYS,
)
# A mistaken URI may hold a PIN or a token.
ROOT_KEY = Kind(
    str.strip,
    "pkcs11:URI, vault:URL, kms:KEY or none",
    lambda text: text == "none" or text.startswith(("pkcs11:", "vault:", "kms:")),
    False,
)
KEY_LIFETIME = Kind(partial(in_unit, "s"), "a duration from 1s to 24h", lambda seconds: 1 <= seconds <= 86_400)
# A URL of another scheme may hold a password.
PLACE = Kind(str, "a folder or s3://BUCKET/PREFIX", lambda text: text.startswith("s3://") or "://" not in text, False)
