"""`{{name}}` in a component's text. There are no expressions, and text that was filled in is never scanned again."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from sealflow.flows.checks.casts import to_text
from sealflow.flows.errors import TooLarge
from sealflow.flows.values import LONGEST_JSON

PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def names_in(value: Any) -> list[str]:
    """The placeholders in the strings of a value, keys included, each once."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return list(dict.fromkeys(name for item in value for name in names_in(item)))
    return list(dict.fromkeys(PLACEHOLDER.findall(value))) if isinstance(value, str) else []


class _Renderer:
    """Fills in texts, and fails as soon as what it has filled in is too long in all."""

    def __init__(self, inputs: Mapping[str, Any], escape: Callable[[str], str] = str) -> None:
        self._inputs, self._escape, self._length = inputs, escape, 0

    def _text_for(self, found: re.Match[str]) -> str:
        text = self._escape(to_text(self._inputs[found[1]])) if found[1] in self._inputs else found[0]
        self._length += len(text)
        if self._length > LONGEST_JSON:
            raise TooLarge(f"its placeholders give more than {LONGEST_JSON:,} characters in all")
        return text

    def fill(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.fill(key): self.fill(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self.fill(item) for item in value]
        return PLACEHOLDER.sub(self._text_for, value) if isinstance(value, str) else value


def render(template: str, inputs: Mapping[str, Any], escape: Callable[[str], str] = str) -> str:
    text: str = _Renderer(inputs, escape).fill(template)
    return text


def fill(value: Any, inputs: Mapping[str, Any]) -> Any:
    """Render the strings of a value, at any depth."""
    return _Renderer(inputs).fill(value)
