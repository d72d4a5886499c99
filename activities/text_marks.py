"""Writes as plain text what a document shows by other means: raised and struck-out text, ticks and list numbers."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Literal, NamedTuple

Level = Literal["base", "raised", "lowered"]
_FIGURES = "0123456789+-\u2212=()"
_SMALL = {"raised": str.maketrans(_FIGURES, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾"), "lowered": str.maketrans(_FIGURES, "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎")}
_SAME_ON_THE_LINE = re.compile(r"st|nd|rd|th|er|re|ème|[\Wºª]*|\[.*\]")
"""The endings of ordinals, signs such as ®, and citations in brackets."""
_ROMAN = {1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl"}
_ROMAN |= {10: "x", 9: "ix", 5: "v", 4: "iv", 1: "i"}


class Run(NamedTuple):
    text: str
    level: Level = "base"
    struck: bool = False


def tick(is_set: bool) -> str:
    return "☒" if is_set else "☐"


def comment(text: str) -> str:
    return f"[Comment: {' '.join(text.split())}]"


def numeral(number: int, style: str | None) -> str:
    """A number in one of Word's styles. Those of other scripts are written in digits."""
    if style in ("lowerLetter", "upperLetter") and 0 < number < 800:
        text = chr(ord("a") + (number - 1) % 26) * ((number - 1) // 26 + 1)
    elif style in ("lowerRoman", "upperRoman") and 0 < number < 4000:
        text = ""
        for worth, letters in _ROMAN.items():
            text, number = text + letters * (number // worth), number % worth
    else:
        return f"{number:02}" if style == "decimalZero" else str(number)
    return text.upper() if style.startswith("upper") else text


def shifted(text: str, level: Level) -> str:
    """`10³` and `H₂O`; or `e^x` and `V_(max)`, where Unicode has no small forms."""
    core = text.strip()
    if level == "base" or not core:
        return text
    if all(character in _FIGURES or (character in ", " and level == "raised") for character in core):
        return text.translate(_SMALL[level])
    if _SAME_ON_THE_LINE.fullmatch(core):
        return text
    return text.replace(core, ("^" if level == "raised" else "_") + (core if len(core) == 1 else f"({core})"))


def struck_out(text: str) -> str:
    """Each line between `~~`, as in Markdown."""
    return re.sub(r"\S(?:.*\S)?", r"~~\g<0>~~", text)


def marked(runs: Iterable[Run]) -> str:
    parts = []
    for struck, alike in groupby((run for run in runs if run.text), lambda run: run.struck):
        levels = groupby(alike, lambda run: run.level)
        text = "".join(shifted("".join(run.text for run in same), level) for level, same in levels)
        parts.append(struck_out(text) if struck else text)
    return "".join(parts)
