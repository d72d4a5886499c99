"""Tells a table's row of totals from its records."""

import math
import re
from collections.abc import Sequence
from typing import Any

from sealflow.activities.spreadsheets.numbers import plain_number

_LABEL = re.compile(
    r"(grand )?(totals?|sum)|totale?|totaal|summe|gesamt|somme|suma|razem|итого|всего|合计|总计|合計|합계",
    re.IGNORECASE,
)


def ends_with_totals(rows: Sequence[Sequence[Any]]) -> bool:
    """Whether the last row is labelled as a total, and has the sum of a column above it."""
    if len(rows) < 3 or not any(_LABEL.fullmatch(str(cell).strip(" :")) for cell in rows[-1]):
        return False
    columns = ([cell for row in rows for cell in row[at : at + 1]] for at in range(len(rows[-1])))
    return any(_is_summed(column, mark) for column in columns for mark in ".,")


def _is_summed(column: Sequence[Any], decimal_mark: str) -> bool:
    *above, last = ("" if cell is None else str(cell).strip() for cell in column)
    numbers = [plain_number(text, decimal_mark) for text in (*filter(None, above), last)]
    if len(numbers) < 3 or not all(numbers):
        return False
    *parts, total = (float(number or 0) for number in numbers)
    return math.isclose(sum(parts), total, abs_tol=0.011)
