import re
from itertools import islice
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.flows.catalog import Settings
from sealflow.flows.templates.rendering import parse
from sealflow.flows.values import as_text


class TextFormatter(Settings):
    """Joins variables and fixed text into one string, or splits a string into a list."""

    mode: Literal["join", "split"] = "join"
    template: str | None = Field(None, description="The text to fill in. By default the node's input.")
    delimiter: str | list[str] | None = Field(
        None, description="To join: what goes between the items of a list. To split: where to cut, one or several."
    )
    trim: bool = Field(False, description="Strip the space around the text, or around each piece and drop empty ones.")

    @model_validator(mode="after")
    def _delimiter_suits_the_mode(self) -> Self:
        if self.mode == "split" and not (self.delimiter and all(self.delimiter)):
            raise ValueError("splitting needs a 'delimiter' that is not empty")
        if self.mode == "join" and isinstance(self.delimiter, list):
            raise ValueError("joining takes one 'delimiter', not a list")
        return self


@node("text_formatter", kind="pure", group="Orchestration", primary="output", literal=("delimiter",))
async def text_formatter(settings: TextFormatter, context: NodeContext) -> dict[str, Any]:
    delimiter = settings.delimiter or ""

    def write(value: Any) -> str:
        if settings.mode == "join" and isinstance(settings.delimiter, str) and isinstance(value, list):
            pieces = (piece for item in value for piece in (settings.delimiter, as_text(item)))
            return context.templates.join(islice(pieces, 1, None))
        return as_text(value)

    if settings.template is None:
        text = write(context.input)
    else:
        parts = parse(settings.template)
        templates = context.templates
        text = templates.join(part if isinstance(part, str) else write(templates.value(part)) for part in parts)
    if settings.mode == "join":
        return {"output": text.strip() if settings.trim else text}
    longest_first = [delimiter] if isinstance(delimiter, str) else sorted(delimiter, key=len, reverse=True)
    pieces = re.split("|".join(map(re.escape, longest_first)), text) if text else []
    return {"output": list(filter(None, map(str.strip, pieces))) if settings.trim else pieces}
