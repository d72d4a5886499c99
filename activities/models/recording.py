"""A request to a model as the gate for effects sees it."""

from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from typing import Any
from urllib.parse import urlsplit

from sealflow.activities.model_messages import Message, Prompt, Reply, Said
from sealflow.activities.models.endpoints import Endpoint, find_endpoint
from sealflow.activities.models.prompts import masked_prompt
from sealflow.activities.models.references import ModelRef
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.effects import Requested, Target, clear_call, cleared
from sealflow.flows.values import encode


def target_of(endpoint: Endpoint) -> Target:
    host = urlsplit(endpoint.url).hostname if endpoint.url else None
    return Target("model", host=host, model=f"{endpoint.provider}:{endpoint.model}")


async def clear_prompt(
    context: NodeContext, unit: str, turn: str, model: ModelRef, prompt: Prompt
) -> Callable[[], None] | None:
    """Take one try at a turn through the gate. All its tries share an approval."""

    async def request() -> Requested:
        host, sent = attempt_of(context).host, masked_prompt(context, prompt)
        arguments: dict[str, Any] = {"messages": list(map(_recorded, sent.messages))}
        if sent.tools:
            arguments["tools"] = [tool._asdict() for tool in sent.tools]
        if sent.parameters:
            arguments["parameters"] = dict(sent.parameters)
        host.foresee(arguments)
        # A test's stand-in has no endpoint.
        target = Target("model", model=model.model) if host.interceptor else None
        return await cleared(context, target or target_of(await find_endpoint(context, model)), arguments, turn)

    return await clear_call(context, unit, "model", request, final=False)


async def clear_embedding(
    context: NodeContext, unit: str, endpoint: Endpoint, texts: Sequence[str]
) -> Callable[[], None] | None:
    """The texts are whole documents, which would fill the journal, so only their digest is recorded."""
    arguments = {"texts": len(texts), "sha256": sha256(encode(texts)).hexdigest()}
    request = partial(cleared, context, target_of(endpoint), arguments, unit)
    return await clear_call(context, unit, "embedding", request, final=False)


def _recorded(message: Message) -> dict[str, Any]:
    if isinstance(message, Reply):
        calls = [{"tool": call.tool, "arguments": call.text} for call in message.tool_calls]
        return {"role": "assistant", "content": message.content} | ({"toolCalls": calls} if calls else {})
    images = {"images": list(message.images)} if message.images else {}
    if isinstance(message, Said):
        return {"role": message.role, "content": message.content} | images
    return {"role": "tool", "tool": message.call.tool, "content": message.content} | images
