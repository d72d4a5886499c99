import re
from collections import Counter
from typing import Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.nodes.data.operands import Filled
from sealflow.activities.spreadsheets.delimited import declared_delimiter, read_delimited, read_rows
from sealflow.activities.spreadsheets.headers import Row, header_at, spelling
from sealflow.activities.spreadsheets.numbers import is_plain, plain_number, unclear_number, without_currency
from sealflow.activities.spreadsheets.pipe_tables import pipe_table
from sealflow.activities.spreadsheets.totals import ends_with_totals
from sealflow.flows.catalog import Settings
from sealflow.flows.errors import did_you_mean
from sealflow.flows.templates.rendering import dig

_DECIMAL_COMMA = re.compile(r"-?[\d.]+,\d\d?")
_ONE_GROUP = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_DIGIT = re.compile(r"\d")
_FIRST_RECORD = re.compile(r'(?:"[^"]*+"|[^"\r\n]++)*+')


class CsvProcessor(Settings):
    """Reads CSV text, or the table in a document's text, into records or rows, and skips titles. Cells stay text."""

    csv: Filled
    has_header: bool = Field(True, description="Without one, the output is rows.")
    header_line: int | None = Field(None, ge=1, description="Needed where a title cannot be told from the header.")
    delimiter: str | None = Field(
        None, pattern=r'^[^"\r\n]$', description="By default, whichever of `,`, `;`, tab and `|` splits the lines."
    )
    decimal_mark: Literal[".", ","] | None = Field(
        None, description="With it, columns of numbers are written plainly: `1.234,5` as `1234.5`."
    )
    number_columns: list[str] | None = Field(
        None, description="Only these are written plainly, and without a currency sign. Codes such as `1.001` stay."
    )
    output_as: Literal["records", "rows"] = "records"


@node("csv_processor", kind="pure", version=3, earlier_versions=(1, 2), group="Data", primary="records")
async def csv_processor(settings: CsvProcessor, context: NodeContext) -> dict[str, Any]:
    text = context.render(settings.csv).removeprefix("\ufeff")
    rows = _table(text, settings, context) if context.version > 1 else _table_v1(text, settings.delimiter)
    if not rows:
        raise NodeError("the CSV text is blank")
    if not settings.has_header:
        return {"outputAs": "rows", "columns": [], "count": len(rows), "rows": [row.cells for row in rows]}
    header, *body = rows
    if context.version > 1 and ends_with_totals([row.cells for row in body]):
        context.warn(f"line {body[-1].line} holds the totals of the lines above it: leave it out of any sum")
    if settings.output_as == "rows":
        table: list[Any] = [row.cells for row in body]
    else:
        # Each record repeats the header, so a small file can make a great deal of JSON.
        size = len(body) * sum(len(name) + len('"":"",') for name in set(header.cells))
        context.limits.check("value_bytes", size, "the size in bytes of the records")
        titles_fix = "remove any title above the header" if context.version == 1 else "set 'headerLine' below a title"
        table = _records(header, body, titles_fix)
    return {"outputAs": settings.output_as, "columns": header.cells, "count": len(table), settings.output_as: table}


def _table(text: str, settings: CsvProcessor, context: NodeContext) -> list[Row]:
    """The rows from the header on."""
    may_be_drawn = context.version > 2 and settings.delimiter in (None, "|")
    drawn = pipe_table(text, settings.header_line, context.warn) if may_be_drawn else None
    rows, delimiter = read_delimited(text, settings.delimiter) if drawn is None else (drawn, "|")
    if settings.header_line:
        rows = [row for row in rows if row.line >= settings.header_line]
    elif settings.has_header:
        rows = rows[header_at(rows) :]
    # A document's table does not show its decimal mark either, but its commas may.
    is_unclear = delimiter == ";" or any(_DECIMAL_COMMA.fullmatch(cell) for row in drawn or () for cell in row.cells)
    if not (rows and (settings.decimal_mark or settings.number_columns is not None or is_unclear)):
        return rows
    columns: dict[int, list[Row]] = {}
    for row in rows[settings.has_header :]:
        for at, cell in enumerate(row.cells):
            # Words such as `on request` do not make a column of prices one of text.
            if _DIGIT.search(cell) if context.version > 2 else cell.strip():
                columns.setdefault(at, []).append(row)
    if settings.number_columns is not None:
        columns = {at: columns.get(at, []) for at in _positions(settings.number_columns, rows[0], settings)}
        for at, column in columns.items():
            for row in column:
                if plain_number(bare := without_currency(row.cells[at]), settings.decimal_mark or "."):
                    row.cells[at] = bare
    if drawn and settings.decimal_mark == "," and "spreadsheetml" in str(dig(context.input, ["mimeType"])):
        _check_sheet(columns)
    if is_unclear and not settings.decimal_mark:
        _check_marks(columns, mostly=context.version > 2)
    if settings.decimal_mark or settings.number_columns:
        for at, column in columns.items():
            _write_plainly(column, at, settings, context.version)
    return rows


def _positions(names: list[str], header: Row, settings: CsvProcessor) -> list[int]:
    if not settings.has_header:
        raise NodeError("'numberColumns' names columns, so it needs a header", permanent=True)
    known = [spelling(cell) for cell in header.cells]
    for name in names:
        if spelling(name) not in known:
            fix = did_you_mean(name, header.cells, f"use {', '.join(header.cells)}")
            raise NodeError(f"the header on line {header.line} has no column '{name}': {fix}", permanent=True)
    return [known.index(spelling(name)) for name in names]


def _check_marks(columns: dict[int, list[Row]], *, mostly: bool) -> None:
    """Refuse `12.500` in a column of numbers. With `mostly`, that is one in which half of the cells are numbers."""
    for at, column in columns.items():
        plain = [row for row in column if is_plain(row.cells[at])]
        counted = plain if mostly and 2 * len(plain) >= len(column) else column
        if refusal := unclear_number([[(f"line {row.line}", row.cells[at]) for row in counted]]):
            raise NodeError(refusal, permanent=True)


def _check_sheet(columns: dict[int, list[Row]]) -> None:
    """A workbook's numbers are read with a decimal point, whatever its author's program showed."""
    for at, column in columns.items():
        if row := next((row for row in column if _ONE_GROUP.fullmatch(row.cells[at])), None):
            cause = f"line {row.line} has {row.cells[at]}, and an Excel file's numbers have a decimal point"
            raise NodeError(f"{cause}: set `decimalMark` to `.`", permanent=True)


def _write_plainly(column: list[Row], at: int, settings: CsvProcessor, version: int) -> None:
    numbers = [(row, plain_number(row.cells[at].strip(), settings.decimal_mark)) for row in column]
    other = next((row for row, number in numbers if not number), None)
    for row, number in numbers:
        cell = row.cells[at].strip()
        if number and (other is None or settings.number_columns):
            row.cells[at] = number
        elif number and other and version > 2 and plain_number(cell, None) not in (None, number):
            # Left as it is, the next node would read it as another number.
            raise NodeError(
                f"line {row.line} has {cell}, and line {other.line} has {other.cells[at]!r} in the same column: "
                "list the columns of numbers in 'numberColumns'",
                permanent=True,
            )


def _table_v1(text: str, delimiter: str | None) -> list[Row]:
    """Version 1 takes the first line for the header, and finds the delimiter in that alone."""
    if not (delimiter := declared_delimiter(text) or delimiter):
        first = _FIRST_RECORD.match(text.lstrip())
        counts = Counter(re.sub(r'"[^"]*"', "", first[0] if first else ""))
        present = [mark for mark in ",;\t" if counts[mark]] or [","]
        if len(present) > 1 and max(present, key=counts.__getitem__) != ",":
            cause = f"the first line has both {present[0]!r} and {present[1]!r}"
            raise NodeError(f"{cause}: set 'delimiter' to the one meant")
        delimiter = present[0]
    return list(read_rows(text, delimiter))


def _records(header: Row, body: list[Row], titles_fix: str) -> list[dict[str, str]]:
    """One object for each row. A cell that no name could hold is an error, as it would be lost."""
    columns: dict[str, int] = {}
    for position, name in enumerate(header.cells):
        # A first column without a name is usually an index.
        if name.strip() or not position:
            columns.setdefault(name, position)
    named = set(columns.values())
    for line, cells in body:
        for position, cell in enumerate(cells):
            if position not in named and cell.strip():
                name = "".join(header.cells[position : position + 1])
                fault = f"repeats the name '{name}'" if name.strip() else "has no name for it"
                raise NodeError(
                    f"line {line} has a value in column {position + 1}, but the header on line {header.line} {fault}: "
                    f"{titles_fix}, quote cells that hold the delimiter, or set 'outputAs' to rows"
                )
    return [{name: cells[at] if at < len(cells) else "" for name, at in columns.items()} for _, cells in body]
