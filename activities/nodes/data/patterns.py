"""Users' regular expressions, in JavaScript's syntax.

RE2 runs them, so none can backtrack for ever. One that RE2 lacks the means for, such as a look-around or a
back-reference, goes to the JavaScript sandbox, which has a time limit.
"""

import asyncio
import re
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import re2  # type: ignore[import-untyped]

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.sandbox import ScriptError, run_javascript
from sealflow.flows.scheduler.codes import Reason

_SECONDS = 2.0
_CHARACTERS_A_SECOND = 1_000_000
"""The time limit grows by a second for each so many characters."""
_SECONDS_A_MATCH = 20e-6
"""Handing a match over takes time too, which is no fault of the expression."""
_INLINE_CHARACTERS = 2000
"""Text this short is matched sooner than it is handed to a thread."""
_SPACE = r"\t-\r\pZ\x{feff}"
_OTHER_LINE_ENDS = re.compile("[\r\u2028\u2029]")
_TOKEN = re.compile(r"\[(?:\\.|[^\]\\])*\]?|\\u[0-9a-fA-F]{4}|\\.|\.", re.DOTALL)
_IN_CLASS = re.compile(r"\\u[0-9a-fA-F]{4}|\\.|\[", re.DOTALL)
_FIND = """
const expression = new RegExp(pattern, flags);
const matches = (text) => expression.global ? [...text.matchAll(expression)] : [expression.exec(text)].filter(Boolean);
return texts.map((text) => {
  expression.lastIndex = 0;
  let units = 0, characters = 0;  // Positions are counted in characters there, and in UTF-16 units here.
  const at = (index) => (characters += [...text.slice(units, units = index)].length);
  return matches(text).map((one) => [at(one.index), at(one.index + one[0].length), [...one].map((g) => g ?? "")]);
});
"""


class Match(NamedTuple):
    start: int
    end: int
    groups: list[str]
    """The whole match, and then each group. One that took no part is empty."""


async def find(context: NodeContext, pattern: str, flags: str, texts: Sequence[str]) -> list[list[Match]]:
    """The matches in each text: all of them with the flag `g`, and otherwise the first."""
    size = sum(map(len, texts))
    seconds = _SECONDS + size / _CHARACTERS_A_SECOND
    compiled = _compile(pattern, flags)
    # To RE2 only a line feed ends a line.
    if compiled is None or ("m" in flags and any(map(_OTHER_LINE_ENDS.search, texts))):
        return await find_in_sandbox(context, pattern, flags, texts, seconds)
    job = compiled, texts, "g" in flags, seconds
    return _find(*job) if size < _INLINE_CHARACTERS else await asyncio.to_thread(_find, *job)


def needs_sandbox(pattern: str) -> bool:
    return _compile(pattern, "") is None


async def find_in_sandbox(
    context: NodeContext, pattern: str, flags: str, texts: Sequence[str], seconds: float
) -> list[list[Match]]:
    variables = {"pattern": pattern, "flags": flags, "texts": texts}
    try:
        found = await run_javascript(context, _FIND, variables, seconds=seconds)
    except ScriptError as error:
        cause = re.sub(r" \(line \d+\)$", "", str(error))
        raise NodeError(f"the regular expression /{pattern}/ cannot be used: {cause}", permanent=True) from None
    except NodeError as error:
        raise _too_slow(seconds) if error.reason == Reason.TIMEOUT else error from None
    return [[Match(*match) for match in matches] for matches in found]


def _find(compiled: Any, texts: Sequence[str], every: bool, seconds: float) -> list[list[Match]]:
    # One search takes linear time, but each of many may scan to the end of the text.
    deadline = time.thread_time() + seconds
    found: list[list[Match]] = []
    for text in texts:
        matches: list[Match] = []
        found.append(matches)
        for one in compiled.finditer(text):
            start, end = one.span()
            match = Match(start, end, [text[start:end], *one.groups("")])
            if not matches or match != matches[-1]:  # RE2 gives an empty match twice if it had to search for it.
                matches.append(match)
            if not every:
                break
            deadline += _SECONDS_A_MATCH
            if time.thread_time() > deadline:
                raise _too_slow(seconds)
    return found


def _too_slow(seconds: float) -> NodeError:
    return NodeError(f"the regular expression timed out after {seconds:.0f} s: simplify it", reason=Reason.TIMEOUT)


class _Untranslatable(Exception):
    pass


@lru_cache(maxsize=256)
def _compile(pattern: str, flags: str) -> Any:
    """The RE2 that means the same, or None."""
    if "y" in flags or "v" in flags:
        return None
    options = re2.Options()
    options.log_errors = False
    modes = "".join(flag for flag in flags if flag in "ims")
    try:
        translated = _TOKEN.sub(lambda token: _translate(token[0], dot_all="s" in flags), pattern)
        return re2.compile(f"(?{modes}){translated}" if modes else translated, options)
    except (_Untranslatable, re2.error):
        return None


def _translate(token: str, *, dot_all: bool) -> str:
    if token in ("[^]", r"[\s\S]", r"[\S\s]") or (token == "." and dot_all):
        return "(?s:.)"
    if token == "[]":
        raise _Untranslatable
    if token.startswith("["):
        return "[" + _IN_CLASS.sub(lambda member: _translate_member(member[0]), token[1:])
    simple = {".": r"[^\n\r\x{2028}\x{2029}]", r"\s": f"[{_SPACE}]", r"\S": f"[^{_SPACE}]"}
    return simple.get(token) or _translate_member(token)


def _translate_member(token: str) -> str:
    if token == r"\S" or re.fullmatch(r"\\u[dD][89a-fA-F]..|\\[0-9aCQ]", token):
        raise _Untranslatable
    if len(token) == len(r"\u0000"):
        return rf"\x{{{token[2:]}}}"
    return {r"\s": _SPACE, "[": r"\["}.get(token, token)
