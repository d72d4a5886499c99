"""Tables whose cells stand between ` | `, as in Markdown and in the text that a document is read as."""

import re
from collections.abc import Callable, Iterable
from itertools import groupby

from sealflow.activities.errors import NodeError
from sealflow.activities.spreadsheets.delimited import has_quoted, is_split_by
from sealflow.activities.spreadsheets.headers import Row

_PIPE = re.compile(r"(?<!\\)\|")
_UNSPACED_PIPE = re.compile(r"[^ \\]\||(?<!\\)\|[^ ]")
_RULE = re.compile(r"\|?(?: *+:?-++:? *+\|)++(?: *+:?-++:?)?")
_Lines = list[tuple[int, str]]


def pipe_row(cells: Iterable[str]) -> str:
    return " | ".join(cell.replace("|", r"\|") for cell in cells)


def pipe_table(text: str, header_line: int | None, warn: Callable[[str], None]) -> list[Row] | None:
    """The rows of the text's table, without the paragraphs around it. None if it has no such table."""
    if "|" not in text or has_quoted(text, "|"):
        return None
    lines = [(number, line.strip()) for number, line in enumerate(re.split(r"\r\n?|\n", text), 1)]
    filled = [(number, line) for number, line in lines if line]
    blocks = [list(block) for is_filled, block in groupby(lines, lambda pair: bool(pair[1])) if is_filled]
    tables = [block for block in blocks if _is_table(block)]
    # Blank lines between rows of one width do not part them, unless each part has a header of its own.
    is_even = len({len(_PIPE.findall(line)) for _, line in filled}) == 1
    if is_even and sum(_is_rule(line) for _, line in filled) < 2 and len({one[0][1] for one in blocks}) == len(blocks):
        tables = [filled] if _is_table(filled) else []
    if not tables:
        return None
    table = _chosen(tables, header_line)
    last = max(number for number, line in table if _PIPE.search(line))
    others = {number for one in tables if one is not table for number, _ in one}
    for number, line in filled:
        is_outside = not table[0][0] <= number <= last and number not in others and not line.startswith("```")
        if is_outside and (last < number <= table[-1][0] or _PIPE.search(line)):
            warn(f"line {number} is no row of the table, and was left out: {line[:200]}")
            break
    return _rows([(number, line) for number, line in table if number <= last])


def _is_rule(line: str) -> bool:
    return "--" in line and _RULE.fullmatch(line) is not None and len(min(re.findall("-+", line))) > 1


def _is_table(block: _Lines) -> bool:
    rows = [line for _, line in block if _PIPE.search(line)]
    if len(rows) < 2 or rows[0].startswith('"'):
        return False
    if _is_rule(rows[1]):
        return True
    return not any(map(_UNSPACED_PIPE.search, rows)) and is_split_by("\n".join(line for _, line in block), "|")


def _chosen(tables: list[_Lines], header_line: int | None) -> _Lines:
    chosen = [table for table in tables if header_line is None or table[0][0] <= header_line <= table[-1][0]]
    if len(chosen) != 1:
        starts = ", ".join(str(table[0][0]) for table in tables)
        raise NodeError(f"its tables begin on lines {starts}: set 'headerLine' to one's header", permanent=True)
    return chosen[0]


def _rows(table: _Lines) -> list[Row]:
    first, second = [pair for pair in table if _PIPE.search(pair[1])][:2]
    rule = second[0] if _is_rule(second[1]) else None
    is_framed = all(line[0] == line[-1] == "|" for _, line in (first, second))
    rows = []
    for number, line in table:
        if number != rule and (rule is None or number >= first[0]) and not line.startswith("```"):
            cells = _PIPE.split(re.sub(r"^\||(?<!\\)\|$", "", line) if is_framed else line)
            rows.append(Row(number, [cell.strip().replace(r"\|", "|") for cell in cells]))
    return [row for row in rows if any(row.cells)]
