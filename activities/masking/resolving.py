"""Puts values back in the place of their placeholders. One that the run did not make stays text."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

from sealflow.activities.masking.embedded import DEEPEST, embedded_in
from sealflow.flows.limits import Limits
from sealflow.flows.overlay import Overlay
from sealflow.flows.placeholders import OPENING, PLACEHOLDER
from sealflow.flows.values import as_text

_QUOTED_OPENING = "%5Bsecret"
_PLAIN_OR_QUOTED = re.compile(rf"{PLACEHOLDER.pattern}|%5Bsecret(?:%3A|:)[\w.-]{{1,64}}(?:%3A|:)[0-9a-f]{{32}}%5D")
"""A script may have percent-encoded a placeholder, and then means its value to be."""


class Resolver:
    """Replaces the placeholders in a JSON value, within the limit on a value's size."""

    def __init__(self, value_of: Callable[[str], Any], limits: Limits) -> None:
        """`value_of` gives None for a placeholder that is to stay."""
        self._value_of, self._limits = value_of, limits
        self._size = 0

    def resolved(self, value: Any, depth: int = 0) -> Any:
        if isinstance(value, str):
            return self._text(value, depth) if OPENING in value or _QUOTED_OPENING in value else value
        if isinstance(value, list):
            return [self.resolved(item, depth) for item in value]
        if not isinstance(value, dict):
            return value
        members = {as_text(self.resolved(key, DEEPEST)): self.resolved(one, depth) for key, one in value.items()}
        return _ResolvedOverlay(members, value.inherited, self) if isinstance(value, Overlay) else members

    def _lookup(self, placeholder: str) -> Any:
        value = self._value_of(placeholder)
        if isinstance(value, str):
            self._size += len(value)
            self._limits.check("value_bytes", self._size, "the size of the values that its placeholders stand for")
        return value

    def _text(self, text: str, depth: int) -> Any:
        if PLACEHOLDER.fullmatch(text):
            return text if (value := self._lookup(text)) is None else value
        if depth < DEEPEST and (inner := embedded_in(text)):
            text = inner.with_values([self.resolved(value, depth + 1) for value in inner.values])
        return _PLAIN_OR_QUOTED.sub(self._spelt, text)

    def _spelt(self, found: re.Match[str]) -> str:
        if (value := self._lookup(unquote(found[0]))) is None:
            return found[0]
        return as_text(value) if found[1] else quote(as_text(value), safe="")


class _ResolvedOverlay(Overlay):
    """An overlay that resolves an inherited member only when it is read, as those are large and shared by all items."""

    def __init__(self, own: dict[str, Any], inherited: dict[str, Any], resolver: Resolver) -> None:
        super().__init__(own, inherited)
        self._resolver = resolver

    def __missing__(self, name: str) -> Any:
        return self._resolver.resolved(self.inherited[name])

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def with_own(self, own: dict[str, Any]) -> Overlay:
        return _ResolvedOverlay(own, self.inherited, self._resolver)
