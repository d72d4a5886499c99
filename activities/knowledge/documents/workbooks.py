"""The cells of an Excel workbook: their values, and what the sheet shows for them."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

from sealflow.activities.knowledge.documents.number_formats import shown_number, shown_text
from sealflow.activities.spreadsheets.headers import Row
from sealflow.activities.text_marks import Level, Run, comment, marked, struck_out
from sealflow.flows.errors import SealflowError

_LEVELS: dict[str | None, Level] = {"superscript": "raised", "subscript": "lowered"}
_ONLY_GROUPED_OR_ROUNDED = re.compile(r"-?(?:[1-9][\d,]*|0)(?:\.\d+)?(?:E[+-]\d+)?|")


class Cell(NamedTuple):
    value: Any
    shown: str

    @property
    def code(self) -> Any:
        """The value for a field of text. A format such as `000-00-0000` is part of it, and rounding is not."""
        is_number = type(self.value) in (int, float)
        return self.shown if is_number and not _ONLY_GROUPED_OR_ROUNDED.fullmatch(self.shown) else self.value

    def __str__(self) -> str:
        return str(self.value)


class Sheet(NamedTuple):
    name: str
    rows: list[Row]
    """Those that are not blank. Each cell is a Cell or None."""
    hidden_rows: set[int]
    hidden_columns: set[int]
    """Counted from 0."""
    remarks: list[str]
    """Its comments, and the text of its text boxes and shapes."""


def sheets_in(data: bytes) -> Iterator[Sheet]:
    """The sheets that are not hidden."""
    import openpyxl

    from sealflow.activities.knowledge.documents.office_packages import plain_package

    book = openpyxl.load_workbook(plain_package(data), read_only=True, data_only=True, rich_text=True)
    return (_read(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible")


def _read(sheet: Any) -> Sheet:
    from openpyxl.cell.read_only import ReadOnlyCell

    # The public readers give either merged and hidden cells or a stream, and either formulas or their results.
    from openpyxl.worksheet._reader import COL_TAG, FORMULA_TAG, MERGE_TAG, ROW_TAG, WorkSheetParser
    from openpyxl.worksheet.merge import MergeCells
    from openpyxl.xml.functions import iterparse

    class Parser(WorkSheetParser):
        def parse(self) -> Any:
            # The library's own also reads print settings, views and filters, and refuses what it does not know in them.
            for _, element in iterparse(self.source):
                if element.tag == ROW_TAG:
                    yield self.parse_row(element)
                    element.clear()
                elif element.tag == COL_TAG:
                    self.parse_column_dimensions(element)
                elif element.tag == MERGE_TAG:
                    self.merged_cells = MergeCells.from_tree(element)

        def parse_cell(self, element: Any) -> Any:
            element.set("s", element.get("s") or "0")
            cell: Any = super().parse_cell(element)
            if cell["value"] is None and cell["data_type"] != "str" and element.find(FORMULA_TAG) is not None:
                where = f"{sheet.title}!{ReadOnlyCell(sheet, **cell).coordinate}"
                fix = "open the workbook in a spreadsheet program, and save it"
                raise SealflowError(f"the formula in {where} has no saved result: {fix}")
            return cell

    book, grid = sheet.parent, dict[int, dict[int, Cell]]()
    with sheet._get_source() as source:
        dates = (book.epoch, book._date_formats, book._timedelta_formats)
        parser: Any = Parser(source, sheet._shared_strings, True, *dates, rich_text=True)
        for line, cells in parser.parse():
            filled = (cell for cell in cells if cell["value"] is not None and str(cell["value"]).strip())
            if row := {cell["column"] - 1: _cell(ReadOnlyCell(sheet, **cell)) for cell in filled}:
                grid[line] = row
    _spread(grid, [area.bounds for area in parser.merged_cells.mergeCell] if parser.merged_cells else [])
    rows = [Row(line, [row.get(at) for at in range(max(row) + 1)]) for line, row in sorted(grid.items())]
    hidden_rows = {int(line) for line, one in parser.row_dimensions.items() if _is_hidden(one)}
    spans = (one for one in parser.column_dimensions.values() if _is_hidden(one))
    hidden_columns = {at for one in spans for at in range(int(one["min"]) - 1, int(one["max"]))}
    return Sheet(sheet.title, rows, hidden_rows, hidden_columns, list(_remarks(book._archive, sheet._worksheet_path)))


def _is_hidden(dimension: dict[str, str]) -> bool:
    return dimension.get("hidden") in ("1", "true")


def _spread(grid: dict[int, dict[int, Cell]], areas: list[tuple[int, int, int, int]]) -> None:
    """Give a merged cell's value to each cell that it covers, in the rows that hold anything else."""
    lines, width = sorted(grid), max((max(row) + 1 for row in grid.values()), default=0)
    titles = {line for line, row in grid.items() if len(row) == 1}
    for left, top, right, bottom in areas:
        if (cell := grid.get(top, {}).get(left - 1)) is None:
            continue
        # A title across the table is said once.
        columns = range(left - 1, left if top in titles else min(right, width))
        for line in lines[bisect_left(lines, top) : bisect_right(lines, bottom)]:
            grid[line] |= dict.fromkeys(columns, cell)


def _cell(cell: Any) -> Cell:
    value, font, code = cell.value, cell.font, cell.number_format
    if isinstance(value, str | list):
        parts = [value] if isinstance(value, str) else value
        text = marked(_run(str(part), getattr(part, "font", None) or font) for part in parts)
        text = re.sub("_x000[9AD]_", lambda found: chr(int(found[0][2:-1], 16)), text)
        return Cell(text, shown_text(text, code))
    if isinstance(value, bool):
        shown = str(value).upper()
    elif isinstance(value, date | time | timedelta):
        value = shown = _moment(value)
    else:
        shown = shown_number(value, code)
        if isinstance(value, int) and set(code) == {"0"} and len(code) > 1:
            value = shown  # A code that is shown with its leading zeros.
    return Cell(struck_out(shown), struck_out(shown)) if font.strike else Cell(value, shown)


def _run(text: str, font: Any) -> Run:
    return Run(text, _LEVELS.get(font.vertAlign, "base"), bool(font.strike))


def _moment(value: date | time | timedelta) -> str:
    """In ISO form, as the order in which a sheet shows day and month depends on who opens it."""
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return (value.date() if isinstance(value, datetime) and value.time() == time() else value).isoformat()


def _remarks(archive: Any, path: str) -> Iterator[str]:
    from defusedxml.ElementTree import fromstring  # type: ignore[import-untyped]
    from openpyxl.packaging.relationship import get_dependents, get_rels_path

    names, links = archive.namelist(), get_rels_path(path)  # type: ignore[no-untyped-call]
    for related in get_dependents(archive, links) if links in names else ():
        if related.Type.endswith(("/comments", "/drawing")) and related.Target in names:
            part = fromstring(archive.read(related.Target))
            for note in part.iterfind(".//{*}comment"):
                yield f"{note.get('ref')}: {comment(_text(note))}"
            yield from filter(None, map(_text, part.iterfind(".//{*}p")))


def _text(element: Any) -> str:
    return "".join(one.text or "" for one in element.iterfind(".//{*}t"))
