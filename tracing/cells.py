"""Writes users' values into the cells of a spreadsheet or a page, where they must stay text."""

import json
import re
from typing import Any

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_HARMLESS = re.compile(r"[\d\s.,()/%$€£¥+-]*+(?:[eE][+-]?\d+%?|(?:x|ext\.?) ?\d+)?\s*")
"""Numbers, amounts and telephone numbers. Without letters, a formula can call no function."""


def cell_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def inert(text: str) -> str:
    """Keep a spreadsheet from running a CSV cell as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text
