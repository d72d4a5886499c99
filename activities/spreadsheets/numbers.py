"""Numbers as files in different countries write them."""

import re
import unicodedata
from collections.abc import Iterable

_PLAIN = re.compile(r"[+-]?[\d.,]+")
_POINT_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_POINT = re.compile(r"[+-]?[\d,]*\.\d+")


def plain_number(text: str, decimal_mark: str | None) -> str | None:
    """A number with a point and no groups, or None if the text is no number in this notation."""
    if decimal_mark:
        group = "[ '\u2019\u00a0\u202f" + ("." if decimal_mark == "," else ",") + "]"
        # India groups by twos above the thousands.
        if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(({group}\d{{3}})+|(,\d\d)+,\d{{3}})(\{decimal_mark}\d+)?", text):
            text = re.sub(group, "", text)
    if not re.fullmatch(rf"[+-]?(\d+|\d*\{decimal_mark or '.'}\d+)([eE][+-]?\d+)?", text):
        return None
    return text.replace(",", ".")


def without_currency(text: str) -> str:
    return "".join(char for char in text if unicodedata.category(char) != "Sc").strip()


def is_plain(text: str) -> bool:
    """Whether the text has only a sign, digits, points and commas."""
    return _PLAIN.fullmatch(text.strip()) is not None


def unclear_number(columns: Iterable[Iterable[tuple[str, str]]]) -> str | None:
    """The refusal for a file with semicolons in which `12.500` may be 12.5 or 12500, if it is one.

    A column is given as its cells, each after its place. Semicolons are what spreadsheets write where the comma is the
    decimal mark, so only a number such as `0.25` shows that this file's is a point.
    """
    unclear = None
    for column in columns:
        cells = [(place, cell.strip()) for place, cell in column if cell.strip()]
        if not all(is_plain(cell) for _, cell in cells):
            continue
        if any(_POINT.fullmatch(cell) and not _POINT_OR_THOUSANDS.fullmatch(cell) for _, cell in cells):
            continue
        unclear = unclear or next((pair for pair in cells if _POINT_OR_THOUSANDS.fullmatch(pair[1])), None)
    if unclear is None:
        return None
    place, cell = unclear
    return (
        f"{place} has {cell}, which may be {float(cell):g} or {cell.replace('.', '')}: set `decimalMark` to the file's"
    )
