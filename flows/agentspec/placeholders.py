"""`{{name}}` in a component's text. There are no expressions, and text that was filled in is never scanned again."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from sealflow.flows.checks.casts import to_text

PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def names_in(value: Any) -> list[str]:
    """The placeholders in the strings of a value, keys included, each once."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return list(dict.fromkeys(name for item in value for name in names_in(item)))
    return list(dict.fromkeys(PLACEHOLDER.findall(value))) if isinstance(value, str) else []


def render(template: str, inputs: Mapping[str, Any], escape: Callable[[str], str] = str) -> str:
    return PLACEHOLDER.sub(
        lambda found: escape(to_text(inputs[found[1]])) if found[1] in inputs else found[0], template
    )


def fill(value: Any, inputs: Mapping[str, Any]) -> Any:
    """Render the strings of a value, at any depth."""
    if isinstance(value, dict):
        return {render(key, inputs): fill(member, inputs) for key, member in value.items()}
    if isinstance(value, list):
        return [fill(item, inputs) for item in value]
    return render(value, inputs) if isinstance(value, str) else value
