import re
from typing import Any, Literal

from pydantic import Field, field_validator

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.nodes.data.operands import kind_of
from sealflow.activities.nodes.data.patterns import Match, find
from sealflow.flows.catalog import Settings
from sealflow.flows.limits import Limits

_GROUP = re.compile(r"\$([0-9]{1,2})")


class Regex(Settings):
    """Finds, replaces or tests for a regular expression in text."""

    input: str | None = Field(None, description="The text. By default the node's input.")
    pattern: str = Field(min_length=1, description="In JavaScript's syntax, without the slashes.")
    flags: str = Field("", description="As in JavaScript. Only `g` gives more than one match.")
    mode: Literal["match", "replace", "test"]
    replacement: str = Field("", description="`$1`, `$2` and so on stand for the groups.")

    @field_validator("flags")
    @classmethod
    def _known_flags(cls, flags: str) -> str:
        if len(set(flags) & set("dgimsuvy")) < len(flags):
            raise ValueError("use each of d, g, i, m, s, u, v and y at most once")
        return flags


@node("regex", kind="pure", group="Data", primary="matches", literal=("pattern", "replacement"))
async def regex(settings: Regex, context: NodeContext) -> dict[str, Any]:
    text = context.input if settings.input is None else context.render(settings.input)
    if not isinstance(text, str):
        raise NodeError(f"its input is {kind_of(text)}, not a string: set 'input' to a template for the text")
    flags = settings.flags.replace("g", "") if settings.mode == "test" else settings.flags
    [matches] = await find(context, settings.pattern, flags, [text])
    if settings.mode == "test":
        return {"matches": bool(matches)}
    if settings.mode == "replace":
        result = _replace(text, matches, settings.replacement, context.limits)
        return {"result": result, "replacedCount": len(matches)}
    return {"matches": [{"full": one.groups[0], "groups": one.groups[1:]} for one in matches], "count": len(matches)}


def _replace(text: str, matches: list[Match], replacement: str, limits: Limits) -> str:
    parts = filled = _GROUP.split(replacement)
    pieces, position, size = [], 0, 0
    for match in matches:
        if len(parts) > 1:
            groups = {str(number): group for number, group in enumerate(match.groups)}
            filled = [groups.get(part, f"${part}") if index % 2 else part for index, part in enumerate(parts)]
        size += sum(map(len, filled))
        limits.check("value_bytes", size, "the size in bytes of the replacements")
        pieces += [text[position : match.start], *filled]
        position = match.end
    return "".join([*pieces, text[position:]])
