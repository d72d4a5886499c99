from typing import Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.nodes.data.operands import Filled
from sealflow.activities.spreadsheets.delimited import Row, read_rows
from sealflow.flows.catalog import Settings


class CsvProcessor(Settings):
    """Reads CSV text into records or rows. Cells stay text, and are not trimmed."""

    csv: Filled
    has_header: bool = Field(True, description="Without one, the output is rows.")
    delimiter: str | None = Field(
        None,
        pattern=r'^[^"\r\n]$',
        description="By default a comma, or the `;`, tab or `|` of a first line that has none.",
    )
    output_as: Literal["records", "rows"] = "records"


@node("csv_processor", kind="pure", version=2, earlier_versions=(1,), group="Data", primary="records")
async def csv_processor(settings: CsvProcessor, context: NodeContext) -> dict[str, Any]:
    text = context.render(settings.csv).removeprefix("\ufeff")
    rows = list(read_rows(text, settings.delimiter))
    if context.version > 1 and settings.delimiter is None and (delimiter := _overlooked_delimiter(rows)):
        rows = list(read_rows(text, delimiter))
    if not rows:
        raise NodeError("the CSV text is blank")
    if not settings.has_header:
        return {"outputAs": "rows", "columns": [], "count": len(rows), "rows": [row.cells for row in rows]}
    header, *body = rows
    if settings.output_as == "rows":
        table: list[Any] = [row.cells for row in body]
    else:
        # Each record repeats the header, so a small file can make a great deal of JSON.
        size = len(body) * sum(len(name) + len('"":"",') for name in set(header.cells))
        context.limits.check("value_bytes", size, "the size in bytes of the records")
        table = _records(header, body)
    return {"outputAs": settings.output_as, "columns": header.cells, "count": len(table), settings.output_as: table}


def _overlooked_delimiter(rows: list[Row]) -> str | None:
    """What divides every line of a file whose header was read as one column, in which no field could be found."""
    if len(rows) < 2 or len(rows[0].cells) > 1:
        return None
    # The first line may be a title, which `_records` then refuses.
    lines = rows[1:] if len(rows) > 2 else rows
    return next((mark for mark in ";\t|" if all(mark in "".join(row.cells) for row in lines)), None)


def _records(header: Row, body: list[Row]) -> list[dict[str, str]]:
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
                    "remove any title above the header, quote cells that hold the delimiter, or set 'outputAs' to rows"
                )
    return [{name: cells[at] if at < len(cells) else "" for name, at in columns.items()} for _, cells in body]
