from typing import Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.nodes.data.operands import Filled
from sealflow.flows.catalog import Settings
from sealflow.flows.errors import did_you_mean
from sealflow.flows.templates.rendering import Reference, parse
from sealflow.flows.values import as_text

_ROLES = ("system", "user", "assistant")


class PromptTemplate(Settings):
    """Builds a prompt, or a list of chat messages, from named variables."""

    template: Filled = Field(
        description="`{{name}}` reads only `variables`. `{{system}}`, `{{user}}` and `{{assistant}}` begin a message."
    )
    variables: dict[str, Any] = Field({}, description="By name. Text may hold templates.")
    output_as: Literal["prompt", "messages"] = "prompt"


@node("prompt_template", kind="pure", group="Data", primary="prompt", literal=("template",))
async def prompt_template(settings: PromptTemplate, context: NodeContext) -> dict[str, Any]:
    variables = {
        name: context.render(value) if isinstance(value, str) else "" if value is None else as_text(value)
        for name, value in settings.variables.items()
    }
    # Markers are found in what the author wrote, so a variable's text cannot begin a message.
    sections: list[tuple[str, list[str]]] = [("user", [])]
    for part in parse(settings.template):
        if isinstance(part, Reference) and part.text in _ROLES:
            sections.append((part.text, []))
            if part.text in variables:
                message = f"{{{{{part.text}}}}} begins a message, and does not read the variable of that name"
                context.warn(message)
        else:
            sections[-1][1].append(part if isinstance(part, str) else _value(part, variables))
    length = sum(len(piece) for _, pieces in sections for piece in pieces)
    context.limits.check("value_bytes", length, "the length of a filled-in template")
    texts = [(role, "".join(pieces)) for role, pieces in sections]
    built = "".join(text for _, text in texts) if settings.output_as == "prompt" else _messages(texts)
    return {settings.output_as: built, "variables": variables, "outputAs": settings.output_as}


def _value(reference: Reference, variables: dict[str, str]) -> str:
    value = variables.get(reference.text, reference.default)
    if value is None:
        fix = did_you_mean(reference.text, variables, "add it there")
        raise NodeError(f"its template uses '{reference.text}', which is not in 'variables': {fix}", permanent=True)
    return value


def _messages(texts: list[tuple[str, str]]) -> list[dict[str, str]]:
    marked = [(role, text.removeprefix("\r\n" if text[:1] == "\r" else "\n").rstrip()) for role, text in texts[1:]]
    return [{"role": role, "content": content} for role, content in marked or texts if content]
