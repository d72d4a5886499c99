"""How data nodes find what they work on."""

import re
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.templates.json_text import render_json
from sealflow.flows.templates.rendering import MISSING, parse, read_json

Filled = Annotated[str, StringConstraints(min_length=1, pattern=r"\S")]
"""A required setting, which may not be blank."""
Operand = Annotated[
    Any,
    Field(description="By default the node's input. Text is filled in, and read as JSON if it is an object or list."),
]


def operand(context: NodeContext, setting: Any) -> Any:
    if not isinstance(setting, str):
        return context.input if setting is None else setting
    parts = parse(setting)
    whole = context.templates.lookup(parts[0]) if len(parts) == 1 and not isinstance(parts[0], str) else MISSING
    if isinstance(whole, dict | list):
        return whole
    text = render_json(context.templates, setting)
    parsed = read_json(text) if text.lstrip().startswith(("{", "[")) else MISSING
    return text if parsed is MISSING else parsed


def path_of(text: str) -> list[str]:
    """The segments of `rows[0].name` or `rows.0.name`."""
    return [segment for segment in re.sub(r"\[(\d+)\]", r".\1", text.strip()).split(".") if segment]


def kind_of(value: Any) -> str:
    """What to call a value in a message."""
    kinds = {dict: "an object", list: "a list", str: "text", bool: "a boolean", type(None): "null"}
    return next((name for kind, name in kinds.items() if isinstance(value, kind)), "a number")
