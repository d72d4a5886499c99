"""The items in a text, such as a model's reply."""

import re
from typing import Any, Literal, NamedTuple

from sealflow.activities.errors import NodeError
from sealflow.flows.templates.rendering import MISSING, read_json

TextAs = Literal["auto", "lines", "list"]
_FENCE = re.compile(r"```\w*(.*)```", re.DOTALL)
_FENCE_MARK = re.compile(r"```\w*")
_BRACKET_OR_STRING = re.compile(r'[\[\]]|"(?:\\.|[^"\\\n])*+"?')
_TASK = re.compile(r"(?:(?:[-*+]|\d+[.)]) +)?\[ \] +\S")
_CITATION = re.compile(r"\[\s*\d*\s*\]")


class _Inner(NamedTuple):
    """A JSON list, with the text around it."""

    items: list[Any]
    before: str
    written: str
    after: str


def items_in(text: str, text_as: TextAs | None = "auto") -> list[Any]:
    """A JSON list in the text, else its JSON, else its lines. None takes any list, as version 1 of `loop` does."""
    lines = _lines(text)
    if text_as == "lines":
        return lines
    fenced = _FENCE.fullmatch(text.strip())
    whole = read_json(fenced[1] if fenced else text)
    if isinstance(whole, list):
        return whole
    if (inner := _longest_list(text)) is None:
        if text_as == "list":
            raise NodeError("its text holds no JSON list, and `textAs` is `list`", permanent=True)
        return lines if whole is MISSING else [whole]
    if text_as != "auto" or whole is not MISSING or _stands_apart(inner):
        return inner.items
    if not inner.items and any(map(_TASK.match, lines)):
        return lines
    line = inner.before.count("\n") + 1
    cause = f"its text could be read as lines, or as the JSON list on line {line}"
    raise NodeError(f"{cause}: set `textAs` to `lines` or `list`", permanent=True)


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _stands_apart(inner: _Inner) -> bool:
    """Whether the text around a list only presents it, and is no series of items itself."""
    before, after = _FENCE_MARK.sub("", inner.before), _FENCE_MARK.sub("", inner.after)
    (above, _, lead), (tail, _, below) = before.rpartition("\n"), after.partition("\n")
    others, ends_line = _lines(f"{above}\n{below}"), not tail.strip(" \t\r.`")
    is_announced = before.rstrip(" \t\r\n`*").endswith((":", "：")) and ends_line
    if any(isinstance(read_json(line), list) for line in others):
        return False
    if _CITATION.fullmatch(inner.written):
        return is_announced and len(others) <= (0 if lead.strip() else 2)
    is_block = (ends_line and not lead.strip()) or "\n" in inner.written
    has_records = any(isinstance(item, dict) for item in inner.items)
    return is_block or has_records or len(others) <= is_announced


def _longest_list(text: str) -> _Inner | None:
    spans: list[tuple[int, int]] = []
    opened: list[int] = []
    at = 0
    while found := _BRACKET_OR_STRING.search(text, at) if opened else re.compile(r"\[").search(text, at):
        at = found.end()
        if found[0] == "[":
            opened.append(found.start())
        elif found[0] == "]":
            spans.append((opened.pop(), at))
    # Brackets that nest and are not JSON could make the search quadratic.
    budget, longest = 8 * len(text), None
    for start, end in sorted(spans, key=lambda span: (span[0] - span[1], span[0])):
        if (budget := budget - (end - start)) < 0:
            break
        if isinstance(candidate := read_json(text[start:end]), list):
            longest = (candidate, start, end)
            if candidate:
                break
    if longest is None:
        return None
    items, start, end = longest
    return _Inner(items, text[:start], text[start:end], text[end:])
