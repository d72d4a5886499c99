"""Replaces what is found in a JSON value: inside its texts, and where a member is as a whole one that is sought."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sealflow.activities.masking.embedded import DEEPEST, embedded_in, opens_json
from sealflow.activities.masking.needles import FEW, Needles, Span, find
from sealflow.flows.overlay import Overlay
from sealflow.flows.placeholders import PLACEHOLDER

MARK = "[redacted:"
LONG = 12
"""A value of this many characters does not turn up inside other data by chance."""
_MASKED = re.compile(rb"%b|\[redacted:[\w.-]{1,128}\]" % PLACEHOLDER.pattern.encode())
_BARE_QUOTE = re.compile(rb'(?<!\\)"')

Scalar = str | int | float
MarkWhole = Callable[[Scalar, str], str | None]


def text_of(value: Scalar) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


@dataclass(frozen=True)
class Rules:
    """What to look for in a value, and what to put in its place."""

    sought: Sequence[Needles]
    mark: Callable[[str, Scalar], str]
    """Given a value that was found, and the part of the data that spells it, gives what takes that part's place."""
    short: Sequence[Collection[str]] = ()
    """Values that matter where they are a whole member."""
    mark_whole: MarkWhole = lambda value, name: None
    """Given such a member and its name, gives what takes its place, if anything does."""
    in_queries: Sequence[Collection[str]] = ()
    """The groups in `short` that are also masked as a parameter of a URL or a form."""


def replaced(value: Any, rules: Rules, depth: int = 0) -> Any:
    """Apply the rules to a JSON value. Returns the same object if there is nothing to replace."""
    if not (any(rules.sought) or any(rules.short)):
        return value
    replacer = _Replacer(value, rules, depth)
    return replacer.member(value, "") if replacer.has_work else value


def marked(data: bytes, spans: Iterable[Span], mark: Callable[[str, Scalar], str]) -> str:
    pieces, at = [], 0
    for start, end, value in spans:
        pieces += [data[at:start].decode(errors="replace"), mark(value, data[start:end].decode(errors="replace"))]
        at = end
    return "".join(pieces) + data[at:].decode(errors="replace")


def unmasked_spans(data: bytes, sought: Sequence[Needles]) -> list[Span]:
    """Find the sought values, except inside earlier masks, whose names or digits may happen to spell one."""
    spans, masks = find(data, sought), _MASKED.finditer(data)
    mask, kept = next(masks, None) if spans else None, []
    for span in spans:
        while mask and mask.end() < span.end:
            mask = next(masks, None)
        if not (mask and mask.start() <= span.start):
            kept.append(span)
    return kept


def scalars_in(value: Any) -> set[Any]:
    found: set[Any] = set()
    pending = [[value]]
    while pending:
        for member in pending.pop():
            kind = type(member)
            if kind is dict or kind is Overlay:
                found.update(member)
                pending.append(member.values())
            elif kind is list:
                pending.append(member)
            else:
                found.add(member)
    return found


def _spans_by_text(texts: list[str], sought: Sequence[Needles]) -> Iterator[tuple[str, Span]]:
    """Search all the texts at once, as a large value may be a million small texts."""
    index = start = 0
    size = len(texts[0].encode())
    for span in unmasked_spans("\0".join(texts).encode(), sought):
        while span.start > start + size:
            index, start = index + 1, start + size + 1
            size = len(texts[index].encode())
        yield texts[index], Span(span.start - start, min(span.end - start, size), span.value)


class _Replacer:
    def __init__(self, value: Any, rules: Rules, depth: int) -> None:
        self._rules, self._depth = rules, depth
        scalars = scalars_in(value) - {None}
        texts = [one if type(one) is str else text_of(one) for one in scalars]
        self._spans: dict[str, list[Span]] = {}
        for text, span in _spans_by_text(texts, rules.sought) if texts and any(rules.sought) else ():
            self._spans.setdefault(text, []).append(span)
        self._whole: set[Any] = set()
        self._holders: set[str] = set()
        """The texts, such as embedded JSON, that may have a short value as one of their members."""
        for short in filter(None, rules.short):
            self._whole.update(one for one, text in zip(scalars, texts, strict=True) if text in short)
            # `true` and 1 are one member of a set, as are `false` and 0.
            self._whole.update(number for number in scalars & {0, 1} if str(int(number)) in short)
            few = tuple(short) if len(short) <= FEW else None  # Another thread may add to it.
            in_queries = any(short is values for values in rules.in_queries)
            holders = (text for text in texts if opens_json(text) or (in_queries and "&" in text))
            self._holders.update(
                text for text in holders if few is None or "\\" in text or any(one in text for one in few)
            )
        self._done: dict[str, str] = {}
        self.has_work = bool(self._spans or self._whole or self._holders)

    def member(self, value: Any, name: str | None) -> Any:
        """`name` is None for a key."""
        kind = type(value)
        if kind is dict:
            return {self._key(key): self.member(member, key) for key, member in value.items()}
        if kind is list:
            return [self.member(item, name) for item in value]
        if name is None:
            return self._key(value)
        if value in self._whole and kind is not bool and (mark := self._rules.mark_whole(value, name)):
            return mark
        if kind is str and (value in self._spans or value in self._holders):
            if value not in self._done:
                self._done[value] = self._text(value)
            return self._done[value]
        if kind in (int, float) and self._spans and (spans := self._long_spans(text_of(value))):
            return self._rules.mark(spans[0].value, value)
        return value

    def _long_spans(self, text: str) -> list[Span]:
        return [span for span in self._spans.get(text, ()) if len(span.value) >= LONG]

    def _key(self, key: str) -> str:
        """Templates find members by their keys, so a short value never changes one."""
        return marked(key.encode(), self._long_spans(key), self._rules.mark) if key in self._spans else key

    def _text(self, text: str) -> str:
        rules, data, spans = self._rules, text.encode(), self._spans.get(text, [])
        # A secret that is itself JSON or a URL would no longer be found once the text is taken apart.
        is_across = any(end - start == len(data) or _BARE_QUOTE.search(data, start, end) for start, end, _ in spans)
        inner = None if is_across or self._depth == DEEPEST else embedded_in(text)
        if inner is None:
            return marked(data, spans, rules.mark)
        rules = replace(rules, sought=rules.sought if spans else ())
        replacer = _Replacer(inner.values, rules if inner.is_json else _for_query(rules), self._depth + 1)
        data = inner.with_values(list(map(replacer.member, inner.values, inner.names))).encode()
        # What is left lies across its values, or outside them.
        left = unmasked_spans(data, rules.sought)
        return marked(data, (span for span in left if len(span.value) >= LONG or not inner.is_json), rules.mark)


def _for_query(rules: Rules) -> Rules:
    return replace(rules, short=rules.in_queries)
