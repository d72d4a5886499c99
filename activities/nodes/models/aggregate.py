from functools import partial
from typing import Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.model_messages import Prompt, Reply, Said, opening, total_usage
from sealflow.activities.models.turns import ask_model
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_support.pacing import in_parallel
from sealflow.activities.nodes.data.operands import kind_of, operand
from sealflow.activities.nodes.models.common import MaxTokens, Prompted, Temperature, model_node, model_ref
from sealflow.flows.templates.rendering import MISSING, Reference, dig, parse
from sealflow.flows.values import as_text


class Aggregate(Prompted):
    """Asks a model about a list: once about `{{items}}`, or once for each `{{item}}` with its `{{itemIndex}}`."""

    items: str | list[Any]
    mode: Literal["reduce", "map"] = "reduce"
    concurrency: int = Field(4, ge=1, le=50, description="How many calls of `map` overlap.")
    temperature: Temperature = None
    max_tokens: MaxTokens = None


def _render(context: NodeContext, template: str, own: dict[str, Any]) -> str:
    def value(reference: Reference) -> Any:
        if reference.path[0] not in own:
            return context.templates.value(reference)
        return (reference.default or "") if (found := dig(own, reference.path)) is MISSING else found

    return context.templates.join(part if isinstance(part, str) else as_text(value(part)) for part in parse(template))


@model_node("aggregate", primary="output")
async def aggregate(settings: Aggregate, context: NodeContext) -> dict[str, Any]:
    written = settings.items
    items = operand(context, written) if isinstance(written, str) else context.templates.fill(written)
    if not isinstance(items, list):
        raise NodeError(f"its items are {kind_of(items)}, and must be a list", permanent=True)
    model, mapping = model_ref(context, settings.model), settings.mode == "map"

    async def ask(key: str, own: dict[str, Any]) -> Reply:
        text = _render(context, settings.prompt, own)
        if not any(not isinstance(part, str) and part.path[0] in ("item", "items") for part in parse(settings.prompt)):
            text += "\n\n" + as_text(own["item" if mapping else "items"])
        messages = [*opening(_render(context, settings.system_prompt or "", own)), Said("user", text)]
        parameters = {"temperature": settings.temperature, "max_tokens": settings.max_tokens}
        return await ask_model(context, key, model, Prompt(messages, parameters=parameters))

    if mapping:
        asks = [partial(ask, f"item {index}", {"item": item, "itemIndex": index}) for index, item in enumerate(items)]
    else:
        asks = [partial(ask, "items", {"items": items})] if items else []
    replies = await in_parallel(context, asks, settings.concurrency)
    texts = [reply.content for reply in replies]
    return {
        "mode": settings.mode,
        "output": texts if mapping else "".join(texts),
        "items_in": len(items),
        "model": replies[0].model if replies else model.model,
        "usage": total_usage(replies),
    }
