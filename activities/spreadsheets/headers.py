"""Finds a table's header below its titles, for CSV text and for sheets."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

TITLE_ROWS = 20
_SAMPLE_ROWS = 200
_FIGURE = re.compile(r"\W*\d[\d\W]*")
"""A number, an amount, a date or a time."""


class Row(NamedTuple):
    line: int
    cells: list[Any]


def spelling(name: Any) -> str:
    """A column's name, whatever its case and spacing."""
    return "_".join(unicodedata.normalize("NFKC", "" if name is None else str(name)).casefold().split())


def count_named(columns: Collection[str], cells: Iterable[Any]) -> int:
    return len(set(map(spelling, columns)).intersection(map(spelling, cells)))


def header_at(rows: Sequence[Row], columns: Collection[str] = ()) -> int:
    """The header's position: the row that names the most `columns`, or without any the first below clear titles."""
    top = rows[:TITLE_ROWS]
    if columns:
        return max(range(len(top)), key=lambda at: count_named(columns, top[at].cells))
    for at in range(1, len(top)):
        if _is_header(rows[at], rows[at + 1 : at + _SAMPLE_ROWS], rows[:at]):
            return at
    return 0


def _filled(row: Row) -> list[str]:
    return [str(cell) for cell in row.cells if spelling(cell)]


def _is_header(row: Row, body: Sequence[Row], titles: Sequence[Row]) -> bool:
    names = _filled(row)
    if not body or len(set(names)) < max(len(names), 2) or _FIGURE.fullmatch(names[0]):
        return False
    if any(len(_filled(below)) > len(names) + 1 for below in body):
        return False
    is_apart = _has_gap(titles[-1], row) and not _has_gap(row, body[0])
    heads_figures = any(_heads_figures(row, body, at) for at in range(len(row.cells)))
    if not all(_is_prose(title) and len(_filled(title)) < len(names) for title in titles):
        # Lines such as `Account,1234` are as wide as some headers, so only a gap shows that they are none.
        is_narrower = all(len(_filled(title)) < len(names) - 1 for title in titles)
        is_labelled = _is_prose(titles[0]) or any(map(_FIGURE.fullmatch, _filled(titles[0])[1:]))
        is_labelled |= all(len(_filled(title)) < len(names) for title in titles) and bool(spelling(titles[0].cells[0]))
        return is_apart and (is_narrower or (is_labelled and heads_figures))
    # One column of text such as `Smith, John` also has wider rows below its first.
    is_padded = len(titles[0].cells) >= len(names)
    is_wide = len(names) > 2 and (is_padded or " " in _filled(titles[0])[0].strip())
    is_prose = any(name.startswith(" ") for name in names)
    return is_apart or heads_figures or (is_wide and not is_prose and not any(map(_FIGURE.fullmatch, names[:2])))


def _has_gap(above: Row, below: Row) -> bool:
    return below.line > above.line + 1 + sum(cell.count("\n") for cell in above.cells if isinstance(cell, str))


def _is_prose(row: Row) -> bool:
    """Whether a row is one phrase, perhaps cut at its commas, or a label and its value."""
    first, *more = _filled(row) or [""]
    return first.rstrip().endswith(":") or all(cell.startswith(" ") for cell in more)


def _heads_figures(row: Row, body: Sequence[Row], at: int) -> bool:
    below = [str(one.cells[at]) for one in body if at < len(one.cells) and spelling(one.cells[at])]
    is_word = bool(spelling(row.cells[at])) and not _FIGURE.fullmatch(str(row.cells[at]))
    return is_word and bool(below) and all(map(_FIGURE.fullmatch, below))
