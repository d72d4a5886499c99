"""The records of a CSV, Excel or JSON file. Values are as the file has them: a dataset's schema gives them types."""

from collections.abc import Sequence
from typing import Any

from sealflow.activities.knowledge.documents.containers import decoded, format_of
from sealflow.activities.knowledge.documents.jobs import Job, Table
from sealflow.activities.knowledge.documents.workbooks import Cell, sheets_in
from sealflow.activities.spreadsheets.delimited import read_delimited
from sealflow.activities.spreadsheets.headers import TITLE_ROWS, Row, count_named, header_at, spelling
from sealflow.activities.spreadsheets.numbers import unclear_number
from sealflow.flows.documents import parse_json
from sealflow.flows.errors import SealflowError, did_you_mean
from sealflow.flows.limits import Limits


def table_in(data: bytes, job: Job, limits: Limits) -> Table:
    kind, columns = format_of(data, job, limits), job.columns or []
    if kind == "excel":
        return _records(_sheet(data, job), job, "row")
    if kind in ("pdf", "word", "html", "markdown"):
        raise SealflowError("it is not a table: give a CSV, Excel or JSON file")
    text = decoded(data, job)
    if kind == "text":
        return _delimited(text, job)
    roomy = Limits(value_bytes=limits.file_bytes, json_depth=limits.json_depth)
    if kind == "jsonl":
        lines = [(f"line {number}", line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        return _objects([(place, parse_json(line, place, roomy)) for place, line in lines])
    value = parse_json(text, "it", roomy)
    if isinstance(value, dict) and len(value) == 1 and not value.keys() & set(columns):
        (value,) = value.values()
    if not isinstance(value, list):
        raise SealflowError("its JSON is not a list of records: write [{...}, {...}]")
    return numbered(value)


def numbered(records: list[Any]) -> Table:
    return _objects([(f"record {number}", record) for number, record in enumerate(records, 1)])


def _objects(table: list[tuple[str, Any]]) -> Table:
    for place, record in table:
        if not isinstance(record, dict):
            raise SealflowError(f'{place} is not an object: write {{"field": value, ...}}')
    return table


def _delimited(text: str, job: Job) -> Table:
    rows, delimiter = read_delimited(text, job.delimiter, job.columns or ())
    table = _records(rows, job, "line")
    columns = ([(place, record.get(name) or "") for place, record in table] for name in job.unmarked_columns)
    if delimiter == ";" and (refusal := unclear_number(columns)):
        raise SealflowError(refusal)
    return table


def _sheet(data: bytes, job: Job) -> Sequence[Row]:
    """Hidden rows are records too, as a filter on a sheet removes none."""
    sheets = {sheet.name: sheet.rows for sheet in sheets_in(data) if sheet.rows}
    if job.sheet is None:
        # A sheet of notes has no header.
        tables = {
            name: rows
            for name, rows in sheets.items()
            if any(count_named(job.columns or (), row.cells) for row in rows[:TITLE_ROWS])
        }
        sheets = tables or sheets
    if job.sheet in sheets or (job.sheet is None and len(sheets) < 2):
        return sheets[job.sheet] if job.sheet else next(iter(sheets.values()), [])
    raise SealflowError(f"its sheets with data are {', '.join(map(repr, sheets))}: set `sheet` to one of them")


def _value(cell: Any, is_text: bool) -> Any:
    value = (cell.code if is_text else cell.value) if isinstance(cell, Cell) else cell
    return value.strip() or None if isinstance(value, str) else value


def _records(rows: Sequence[Row], job: Job, unit: str) -> Table:
    if not rows:
        raise SealflowError("it has no rows")
    at = header_at(rows, job.columns or ())
    line, header = rows[at].line, [_value(cell, True) for cell in rows[at].cells]
    columns = job.columns or [str(cell) for cell in header if cell is not None]
    known = {spelling(name): name for name in columns}
    names: dict[int, str] = {}
    for position, cell in enumerate(header):
        if spelt := spelling(cell):
            name = cell if cell in columns else known.get(spelt)
            if name is None:
                fix = did_you_mean(str(cell), columns, f"use {', '.join(columns)}, or list it in `ignoreColumns`")
                raise SealflowError(f"{unit} {line} names the column {cell!r}, which is not in the schema: {fix}")
            if name in names.values():
                raise SealflowError(f"{unit} {line} names the column {cell!r} twice: keep one")
            names[position] = name
    table, as_text = [], {position for position, name in names.items() if name in job.text_columns}
    for line, cells in rows[at + 1 :]:
        cells = [_value(cell, position in as_text) for position, cell in enumerate(cells)]
        for position, cell in enumerate(cells):
            if cell is not None and position not in names:
                fix = "name the column, or quote cells that hold the delimiter"
                raise SealflowError(f"{unit} {line} has {cell!r} in column {position + 1}, which has no name: {fix}")
        table.append((f"{unit} {line}", {name: cells[at] if at < len(cells) else None for at, name in names.items()}))
    return table
