"""The records of a CSV, Excel or JSON file. Values are as the file has them: a dataset's schema gives them types."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sealflow.activities.knowledge.documents.containers import decoded, format_of
from sealflow.activities.knowledge.documents.jobs import Job, Table
from sealflow.activities.knowledge.documents.workbooks import sheets_in
from sealflow.activities.spreadsheets.delimited import read_rows
from sealflow.flows.documents import parse_json
from sealflow.flows.errors import SealflowError, did_you_mean
from sealflow.flows.limits import Limits

_TITLE_ROWS = 20


def table_in(data: bytes, job: Job, limits: Limits) -> Table:
    kind, columns = format_of(data, job, limits), job.columns or []
    if kind == "excel":
        return _records(_sheet(data, job), columns, "row")
    if kind in ("pdf", "word", "html", "markdown"):
        raise SealflowError("it is not a table: give a CSV, Excel or JSON file")
    text = decoded(data, job)
    if kind == "text":
        return _records(list(read_rows(text, job.delimiter or _delimiter(text, columns))), columns, "line")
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


def _sheet(data: bytes, job: Job) -> Sequence[tuple[int, list[Any]]]:
    sheets, known = sheets_in(data), set(map(_spelling, job.columns or ()))
    if job.sheet is None:
        # A sheet of notes has no header.
        tables = {
            name: rows for name, rows in sheets.items() if any(_named(known, row.cells) for row in rows[:_TITLE_ROWS])
        }
        sheets = tables or sheets
    if job.sheet in sheets or (job.sheet is None and len(sheets) < 2):
        return sheets[job.sheet] if job.sheet else next(iter(sheets.values()), [])
    raise SealflowError(f"its sheets with data are {', '.join(map(repr, sheets))}: set `sheet` to one of them")


def _spelling(name: Any) -> str:
    return "_".join(unicodedata.normalize("NFKC", "" if name is None else str(name)).casefold().split())


def _named(known: Collection[str], cells: Iterable[Any]) -> int:
    """How many of the columns a row names."""
    return sum(spelt in known for spelt in set(map(_spelling, cells)))


def _delimiter(text: str, columns: list[str]) -> str:
    """The delimiter that splits one of the first lines into the most column names."""
    known, lines = set(map(_spelling, columns)), text[:100_000].split("\n")[:_TITLE_ROWS]

    def names(delimiter: str) -> int:
        if not known:  # A decimal comma is in many lines, but not in the header.
            return sum(delimiter in line for line in lines)
        return max(_named(known, line.replace('"', "").split(delimiter)) for line in lines)

    return max(",;\t|", key=names)


def _records(rows: Sequence[tuple[int, list[Any]]], columns: list[str], unit: str) -> Table:
    if not rows:
        raise SealflowError("it has no rows")
    filled = ([str(cell).strip() for cell in cells if _spelling(cell)] for _, cells in rows[:_TITLE_ROWS])
    columns = columns or max(filled, key=len)
    known = {_spelling(name): name for name in columns}
    # Whatever stands above the header is a title.
    at = max(range(min(len(rows), _TITLE_ROWS)), key=lambda at: _named(known, rows[at][1]))
    line, header = rows[at]
    names: dict[int, str] = {}
    for position, cell in enumerate(header):
        if spelt := _spelling(cell):
            name = cell if cell in columns else known.get(spelt)
            if name is None:
                fix = did_you_mean(str(cell), columns, f"use {', '.join(columns)}, or list it in `ignoreColumns`")
                raise SealflowError(f"{unit} {line} names the column {cell!r}, which is not in the schema: {fix}")
            if name in names.values():
                raise SealflowError(f"{unit} {line} names the column {cell!r} twice: keep one")
            names[position] = name
    table = []
    for line, cells in rows[at + 1 :]:
        cells = [cell.strip() or None if isinstance(cell, str) else cell for cell in cells]
        for position, cell in enumerate(cells):
            if cell is not None and position not in names:
                fix = "name the column, or quote cells that hold the delimiter"
                raise SealflowError(f"{unit} {line} has {cell!r} in column {position + 1}, which has no name: {fix}")
        table.append((f"{unit} {line}", {name: cells[at] for at, name in names.items() if at < len(cells)}))
    return table
