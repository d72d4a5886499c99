"""What commands print."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import msgspec

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    """Escape control characters, so that users' text cannot move the cursor or recolour the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(text))


def say(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def as_json(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def print_json(value: Any) -> None:
    sys.stdout.buffer.write(as_json(value))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[plain("" if cell is None else cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
