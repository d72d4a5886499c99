"""The numbers and bullets that Word draws before paragraphs."""

import re
from typing import Any

from sealflow.activities.text_marks import numeral

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


def value_of(element: Any, path: str) -> str | None:
    """The `val` of the element at a path such as `pPr/pStyle`. A switch without one is on."""
    found = None if element is None else element.find("/".join(W + step for step in path.split("/")))
    return None if found is None else str(found.get(f"{W}val", "1"))


class Lists:
    """Counts the paragraphs of each list, in the order in which they are read."""

    def __init__(self, numbering: Any) -> None:
        parts = [] if numbering is None else list(numbering)
        self._lists = {one.get(f"{W}numId"): one for one in parts if one.tag == f"{W}num"}
        self._kinds = {one.get(f"{W}abstractNumId"): one for one in parts if one.tag == f"{W}abstractNum"}
        self._by_style = {value_of(kind, "styleLink"): kind for kind in self._kinds.values()}
        self._counts: dict[Any, dict[int, int]] = {}
        self._begun: set[tuple[str | None, int]] = set()

    def label(self, list_id: str | None, depth: int) -> str:
        """The label of the list's next paragraph at this depth."""
        own = self._lists.get(list_id)
        if (kind := self._kinds.get(value_of(own, "abstractNumId"))) is None or own is None:
            return ""
        if style := value_of(kind, "numStyleLink"):
            kind = self._by_style.get(style, kind)
        written = (*kind.iterfind(f"{W}lvl"), *own.iterfind(f"{W}lvlOverride/{W}lvl"))
        levels = {int(level.get(f"{W}ilvl", 0)): level for level in written}
        # Lists of one kind share their count, unless one sets a start of its own.
        counts = self._counts.setdefault(kind, {})
        restart = value_of(own.find(f"{W}lvlOverride[@{W}ilvl='{depth}']"), "startOverride")
        if restart and (list_id, depth) not in self._begun:
            counts[depth] = int(restart) - 1
        self._begun.add((list_id, depth))
        for at in range(depth + 1):
            counts.setdefault(at, int(value_of(levels.get(at), "start") or 0) - (at == depth))
        counts[depth] += 1
        for at in [at for at in counts if at > depth and value_of(levels.get(at), "lvlRestart") != "0"]:
            del counts[at]
        level = levels.get(depth)
        if value_of(level, "numFmt") == "bullet":
            return "-"

        def number(found: re.Match[str]) -> str:
            at = int(found[1]) - 1
            style = None if value_of(level, "isLgl") else value_of(levels.get(at), "numFmt")
            return "" if style == "none" else numeral(counts.get(at, 1), style)

        return re.sub(r"%(\d)", number, value_of(level, "lvlText") or "")
