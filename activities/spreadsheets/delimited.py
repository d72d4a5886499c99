"""The rows of CSV text."""

import importlib.util
import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from sealflow.activities.errors import NodeError

_DECLARED_DELIMITER = re.compile(r"sep=(.)(?:\r\n?|\n)")
"""The first line of some files that are written for Excel."""
_FIRST_RECORD = re.compile(r'(?:"[^"]*+"|[^"\r\n]++)*+')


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


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(text: str, delimiter: str | None) -> Iterator[Row]:
    """The rows that are not blank. A spreadsheet saves a blank row as delimiters alone."""
    source = io.StringIO(text, newline="")
    if declared := _DECLARED_DELIMITER.match(text):
        source.seek(declared.end())
        delimiter = declared[1]
    skipped = 1 if declared else 0
    reader = _csv.reader(source, delimiter=delimiter or delimiter_of(text), strict=True)
    line = 1 + skipped
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield Row(line, cells)
            line = reader.line_num + 1 + skipped
    except _csv.Error as error:
        fix = "check its quotes, and that 'delimiter' is right"
        raise NodeError(f"the CSV record that begins on line {line} cannot be read ({error}): {fix}") from None


def delimiter_of(text: str) -> str:
    """A comma, unless the first line leaves no doubt that a spreadsheet wrote semicolons or tabs."""
    first = _FIRST_RECORD.match(text.lstrip())
    counts = Counter(re.sub(r'"[^"]*"', "", first[0] if first else ""))
    present = [delimiter for delimiter in ",;\t" if counts[delimiter]] or [","]
    if len(present) > 1 and max(present, key=counts.__getitem__) != ",":
        raise NodeError(f"the first line has both {present[0]!r} and {present[1]!r}: set 'delimiter' to the one meant")
    return present[0]
