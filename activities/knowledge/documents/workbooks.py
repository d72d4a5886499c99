"""The cells of an Excel workbook."""

import io
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

from sealflow.flows.errors import SealflowError


class SheetRow(NamedTuple):
    line: int
    cells: list[Any]


def sheets_in(data: bytes) -> dict[str, list[SheetRow]]:
    """The rows that are not blank, of the sheets that are not hidden."""
    import openpyxl

    values, formulas = (openpyxl.load_workbook(io.BytesIO(data), True, data_only=only) for only in (True, False))
    shown = [sheet for sheet in values.worksheets if sheet.sheet_state == "visible"]
    return {sheet.title: rows for sheet in shown if (rows := list(_rows(sheet, formulas[sheet.title])))}


def _rows(values: Any, formulas: Any) -> Iterator[SheetRow]:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # Some programs record too small a size, and the rest would be left out.
    for line, (row, written) in enumerate(zip(values.iter_rows(), formulas.iter_rows(), strict=True), 1):
        for cell, source in zip(row, written, strict=True):
            if source.data_type == "f" and cell.value is None and cell.data_type != "str":
                fix = "open the workbook in a spreadsheet program, and save it"
                raise SealflowError(f"the formula in {values.title}!{source.coordinate} has no saved result: {fix}")
        cells = list(map(_value, row))
        while cells and (cells[-1] is None or not str(cells[-1]).strip()):
            cells.pop()
        if cells:
            yield SheetRow(line, cells)


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, date | time):
        return value.isoformat()
    if type(value) is int and set(cell.number_format) == {"0"} and len(cell.number_format) > 1:
        return f"{value:0{len(cell.number_format)}}"  # A code that is shown with its leading zeros.
    return str(value) if isinstance(value, timedelta) else value
