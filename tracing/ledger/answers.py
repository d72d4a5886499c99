"""Writes a query's answer as CSV, as JSON, or as an HTML report on the period."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, BinaryIO

from msgspec import Struct, to_builtins

from sealflow.tracing.cells import cell_text, inert
from sealflow.tracing.html_pages import banner, page, section
from sealflow.tracing.ledger.query import ListedEffect, Query, Question
from sealflow.tracing.ledger.verdict import ExportVerdict

_MOST_ARGUMENT_COLUMNS = 100
_DEEPEST_ARGUMENT = 4
HEADS = ("Time", "Run", "Effect", "Arguments", "Outcome", "Undo", "Approved by")


class LedgerAnswer(Struct):
    question: Question
    verdict: ExportVerdict
    matched: int
    unreadable: int
    effects: list[ListedEffect]
    """Oldest first, the unreadable ones among them."""


def csv_lines(rows: Iterable[Iterable[Any]]) -> Iterator[str]:
    for row in rows:
        csv.writer(line := io.StringIO()).writerow(inert(cell_text(value)) for value in row)
        yield line.getvalue()


def _flattened(value: Any, name: str = "arguments", depth: int = _DEEPEST_ARGUMENT) -> Iterator[tuple[str, Any]]:
    for member, inner in value.items() if isinstance(value, dict) else ():
        if isinstance(inner, dict) and depth:
            yield from _flattened(inner, f"{name}.{member}", depth - 1)
        else:
            yield f"{name}.{member}", inner


def _as_csv(query: Query, _: ExportVerdict, most: int | None) -> Iterator[str]:
    """Each member of the arguments also gets a column of its own, so that a spreadsheet can sum it."""
    columns: dict[str, None] = {}
    is_ascii = True
    for row in islice(query.rows(), most):
        is_ascii = is_ascii and repr(row).isascii()
        for name, _value in _flattened(row.arguments):
            if len(columns) < _MOST_ARGUMENT_COLUMNS:
                columns[name] = None

    def cells(row: ListedEffect) -> Iterator[Any]:
        for name in row.__struct_fields__:
            value = getattr(row, name)
            yield "; ".join(value) if isinstance(value, list) and name != "arguments" else value
        yield from map(dict(_flattened(row.arguments)).get, columns)

    if not is_ascii:
        yield "\ufeff"  # Without the mark, Excel reads the file in the machine's own encoding.
    yield from csv_lines([(*ListedEffect.__struct_encode_fields__, *columns)])
    yield from csv_lines(map(cells, islice(query.rows(), most)))


def _as_json(query: Query, verdict: ExportVerdict, most: int | None) -> Iterator[str]:
    yield json.dumps(to_builtins(LedgerAnswer(query.question, verdict, query.matched, query.unreadable, [])))[:-2]
    for number, row in enumerate(islice(query.rows(), most)):
        yield f"{',' if number else ''}\n{json.dumps(to_builtins(row))}"
    yield "\n]}\n"


def brief(row: ListedEffect) -> tuple[str | None, ...]:
    """A row as people read it, under HEADS."""
    bound = (f"{name} (signed)" if name in row.signed_by else name for name in row.approvers)
    earlier = (f"{name} (an earlier step)" for name in row.earlier_approvers)
    run = f"{row.run_id} (open)" if row.run_state == "open" else row.run_id
    arguments = f"UNREADABLE: {row.unreadable}" if row.unreadable else cell_text(row.arguments)
    return row.at, run, row.target, arguments, row.outcome, row.undo, ", ".join((*bound, *earlier))


def tally(query: Query) -> str:
    return f"{query.question}: {query.matched} found, and {query.unreadable} more that cannot be read"


def _as_html(query: Query, verdict: ExportVerdict, most: int | None) -> Iterator[str]:
    said = "The export is whole and signed."
    said += f" {len(verdict.findings):,} of its checks failed." if verdict.findings else " It passed every check below."
    rows = (brief(row) for row in islice(query.rows(), most) if not row.unreadable)
    unreadable = ((row.at, row.run_id, row.target, row.unreadable) for row in query.rows() if row.unreadable)
    runs = ((run_id, state) for state, run_ids in verdict.run_lists().items() for run_id in run_ids)
    parts: list[Iterable[str]] = [
        banner(f"{said} You asked for {tally(query)}.", is_good=verdict.valid),
        section("What was checked", (), zip(verdict.facts)),
        section("What failed", (), zip(verdict.findings)),
        section("What this does not show", (), zip(verdict.limits)),
        section(f"Effects ({query.matched:,})", HEADS, rows),
        section(f"Unreadable ({query.unreadable:,})", ("Time", "Run", "Effect", "Why"), unreadable),
        section("Runs that are open, erased or missing", ("Run", "State"), runs),
    ]
    return page(f"The ledger of {verdict.checkpoint.tenant_id}", parts)


FORMATS: dict[str, Callable[[Query, ExportVerdict, int | None], Iterator[str]]] = {
    "csv": _as_csv,
    "json": _as_json,
    "html": _as_html,
}


def write_text(pieces: Iterable[str], file: BinaryIO) -> None:
    file.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
