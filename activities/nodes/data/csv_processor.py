import re
from collections import Counter
from typing import Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.nodes.data.operands import Filled
from sealflow.activities.spreadsheets.delimited import declared_delimiter, read_delimited, read_rows
from sealflow.activities.spreadsheets.headers import Row, header_at
from sealflow.activities.spreadsheets.numbers import plain_number, unclear_number
from sealflow.activities.spreadsheets.totals import ends_with_totals
from sealflow.flows.catalog import Settings

_FIRST_RECORD = re.compile(r'(?:"[^"]*+"|[^"\r\n]++)*+')


class CsvProcessor(Settings):
    """Reads CSV text into records or rows, and skips titles above the header. Cells stay text, and are not trimmed."""

    csv: Filled
    has_header: bool = Field(True, description="Without one, the output is rows.")
    header_line: int | None = Field(None, ge=1, description="Needed where a title cannot be told from the header.")
    delimiter: str | None = Field(
        None, pattern=r'^[^"\r\n]$', description="By default, whichever of `,`, `;`, tab and `|` splits the lines."
    )
    decimal_mark: Literal[".", ","] | None = Field(
        None, description="With it, columns of numbers are written plainly: `1.234,5` as `1234.5`."
    )
    output_as: Literal["records", "rows"] = "records"


@node("csv_processor", kind="pure", version=2, earlier_versions=(1,), group="Data", primary="records")
async def csv_processor(settings: CsvProcessor, context: NodeContext) -> dict[str, Any]:
    text = context.render(settings.csv).removeprefix("\ufeff")
    rows = _table(text, settings) if context.version > 1 else _table_v1(text, settings.delimiter)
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


def _table(text: str, settings: CsvProcessor) -> list[Row]:
    """The rows from the header on."""
    rows, delimiter = read_delimited(text, settings.delimiter)
    if settings.header_line:
        rows = [row for row in rows if row.line >= settings.header_line]
    elif settings.has_header:
        rows = rows[header_at(rows) :]
    if not (settings.decimal_mark or delimiter == ";"):
        return rows
    columns: dict[int, list[Row]] = {}
    for row in rows[settings.has_header :]:
        for at, cell in enumerate(row.cells):
            if cell.strip():
                columns.setdefault(at, []).append(row)
    if not settings.decimal_mark:
        placed = ([(f"line {row.line}", row.cells[at]) for row in column] for at, column in columns.items())
        if refusal := unclear_number(placed):
            raise NodeError(refusal, permanent=True)
        return rows
    for at, column in columns.items():
        numbers = [plain_number(row.cells[at].strip(), settings.decimal_mark) for row in column]
        if all(numbers):
            for row, number in zip(column, numbers, strict=True):
                row.cells[at] = number
    return rows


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
