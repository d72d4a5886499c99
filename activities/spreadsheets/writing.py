"""Writes spreadsheets in which text stays text."""

import csv
import io
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.spreadsheets.delimited import read_delimited
from sealflow.flows.values import as_text
from sealflow.tracing.cells import inert

_EXACT_DIGITS = 15
_CELL_CHARACTERS = 32_767


def _rows(content: Any, delimiter: str | None) -> list[list[Any]]:
    if isinstance(content, str):
        return [row.cells for row in read_delimited(content, delimiter).rows]
    if isinstance(content, list) and all(isinstance(row, list) for row in content):
        return content
    if not (isinstance(content, list) and all(isinstance(row, dict) for row in content)):
        raise NodeError("a spreadsheet is made from CSV text, a list of records or a list of rows", permanent=True)
    columns = list(dict.fromkeys(name for record in content for name in record))
    return [columns, *([record.get(name) for name in columns] for record in content)]


def _inert(cell: Any) -> str:
    return inert("" if cell is None else as_text(cell))


def as_csv(content: Any, delimiter: str | None = None) -> bytes:
    """CSV text is kept as it is, unless a cell of it would be run as a formula."""
    rows = _rows(content, delimiter)
    cells = [list(map(_inert, row)) for row in rows]
    if isinstance(content, str):
        if cells == rows:
            return content.encode()
        delimiter = read_delimited(content, delimiter).delimiter
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter or ",").writerows(cells)
    return written.getvalue().encode()


def as_workbook(content: Any) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    workbook = openpyxl.Workbook()
    sheet = workbook.worksheets[0]
    for line, row in enumerate(_rows(content, None), 1):
        for column, value in enumerate(row, 1):
            if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**_EXACT_DIGITS):
                sheet.cell(line, column, value)
            elif len(text := as_text(value)) > _CELL_CHARACTERS:
                raise NodeError(
                    f"row {line} has more text in one cell than Excel holds: save it as CSV", permanent=True
                )
            else:
                sheet.cell(line, column, ILLEGAL_CHARACTERS_RE.sub("\ufffd", text)).data_type = "s"
    written = io.BytesIO()
    workbook.save(written)
    return written.getvalue()
