"""The rows of CSV text, whatever its delimiter."""

import importlib.util
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from sealflow.activities.errors import NodeError
from sealflow.activities.spreadsheets.headers import TITLE_ROWS, Row, count_named

_DELIMITERS = ",;\t|"
_DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?(?:\r\n?|\n)')
"""The first line of some files that are written for Excel."""
_QUOTED = re.compile(r'(?<![^,;\t|\r\n ])"(?:[^"]++|"")*+"')
_IN_QUOTES = "\ufffc"
_FENCE = re.compile(r"\s*```\w* *\r?\n")
_COMMA_IN_VALUE = re.compile(r"(?<=\d),(?=\d)|, ")
_SAMPLE_CHARACTERS, _SAMPLE_LINES = 200_000, 100


def _own_csv_parser() -> Any:
    """Load a private copy of the `_csv` module, and lift its limit of 128 KiB for a cell.

    The limit belongs to the module, so the host program's `csv` keeps it. The text as a whole is bounded already.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module


_csv = _own_csv_parser()


class Delimited(NamedTuple):
    rows: list[Row]
    """Those that are not blank. A spreadsheet saves a blank row as delimiters alone."""
    delimiter: str


def read_delimited(text: str, delimiter: str | None = None, columns: Collection[str] = ()) -> Delimited:
    """Read CSV text. The `columns` that its header may name help to tell its delimiter."""
    text = _without_fence(text)
    delimiter = declared_delimiter(text) or delimiter or _delimiter_of(text, columns)
    lines = [line for line in _sample(text) if delimiter in line]
    # Some programs write a space after each delimiter, and before a quote or not.
    unspaced = re.compile(rf"{re.escape(delimiter)}[^ {_IN_QUOTES}]")
    is_spaced = any(f"{delimiter} " in line for line in lines[:1]) and not any(map(unspaced.search, lines))
    return Delimited(list(read_rows(text, delimiter, spaced=is_spaced and len(lines) > 1, mends=True)), delimiter)


def _without_fence(text: str) -> str:
    """A model puts a table in a Markdown code fence. Blank lines stand for that, so that no line's number changes."""
    opening = _FENCE.match(text)
    if opening and (body := text[opening.end() :].rstrip()).endswith("\n```"):
        return "\n" * opening[0].count("\n") + body.removesuffix("```")
    return text


def declared_delimiter(text: str) -> str | None:
    return declared[1] if (declared := _DECLARED_DELIMITER.match(text)) else None


def is_split_by(text: str, delimiter: str) -> bool:
    try:
        return _delimiter_of(text, ()) == delimiter
    except NodeError:
        return False


def has_quoted(text: str, mark: str) -> bool:
    """Whether a quoted cell holds the mark."""
    return any(mark in cell[0] for cell in _QUOTED.finditer(text))


def read_rows(text: str, delimiter: str, *, spaced: bool = False, mends: bool = False) -> Iterator[Row]:
    """With `mends`, a line whose quotes are not doubled is read too, if it has as many cells as the one before."""
    source, skipped = io.StringIO(text, newline=""), 0
    if declared := _DECLARED_DELIMITER.match(text):
        skipped = 1
        source.seek(declared.end())
    reader = _csv.reader(source, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    width = None
    while True:
        line, start = reader.line_num + 1 + skipped, source.tell()
        try:
            cells = next(reader, None)
        except _csv.Error as error:
            is_one_line = reader.line_num + skipped == line
            cells = _with_stray_quotes(text[start : source.tell()], delimiter) if mends and is_one_line else None
            if cells is None or (width and width > 1 and len(cells) != width):
                cause = f"the CSV record that begins on line {line} cannot be read ({error})"
                raise NodeError(f"{cause}: check its quotes, and that 'delimiter' is right") from None
        if cells is None:
            return
        if any(cell.strip() for cell in cells):
            width = len(cells)
            yield Row(line, cells)


def _with_stray_quotes(line: str, delimiter: str) -> list[str] | None:
    """The cells of a line such as `1,"Big" box` or `1,"a 5" nail"`, or None if one of them never closes its quote."""
    mark, cells = re.escape(delimiter), []
    # A quoted cell ends at the first quote before a delimiter. A quote that is followed by text closes nothing.
    cell = re.compile(rf'(?:"((?:[^"]|""|\\")*)" *|"([^{mark}]*)" *|([^{mark}]*)){mark}')
    for found in cell.finditer(line.rstrip("\r\n") + delimiter):
        if found[3] is None:
            cells.append(re.sub(r'["\\]"', '"', found[2] if found[1] is None else found[1]))
        elif found[3].startswith('"') and found[3].count('"') % 2:
            return None
        else:
            cells.append(found[3])
    return cells


def _sample(text: str) -> list[str]:
    """The first lines that hold a value, with a mark in the place of each quoted cell."""
    lines = re.split(r"[\r\n]+", _QUOTED.sub(_IN_QUOTES, text[:_SAMPLE_CHARACTERS]))
    return [line for line in lines if line.strip(_DELIMITERS + " ")][:_SAMPLE_LINES]


def _delimiter_of(text: str, columns: Collection[str]) -> str:
    """The delimiter that splits a line into the most column names, or else that splits the most lines alike."""
    top = text[:_SAMPLE_CHARACTERS].replace('"', "").splitlines()[: 2 * TITLE_ROWS]
    lines = _sample(text)

    def fit(delimiter: str) -> tuple[int, int, int]:
        named = max((count_named(columns, line.split(delimiter)) for line in top), default=0) if columns else 0
        counts = [count for line in lines if (count := line.count(delimiter))]
        begins = next((at for at, line in enumerate(lines) if delimiter in line), len(lines))
        # A mark in some values of a single column is no delimiter.
        if not counts or (begins and (len(counts) < 2 or len(counts) < 0.8 * (len(lines) - begins))):
            return named, 0, 0
        return named, len(counts), max(Counter(counts).values())

    fits = {delimiter: fit(delimiter) for delimiter in _DELIMITERS}
    best = [delimiter for delimiter in _DELIMITERS if fits[delimiter] == max(fits.values())]
    if len(best) == 1 or not fits[best[0]][1]:
        return best[0]
    if "\t" in best:
        return "\t"
    if best[0] == "," and not any("," in _COMMA_IN_VALUE.sub("", line) for line in lines):
        return best[1]
    if best[0] == "," and lines[0].count(",") >= lines[0].count(best[1]):
        return ","
    raise NodeError(f"its lines have both {best[0]!r} and {best[1]!r}: set 'delimiter' to the one meant")
