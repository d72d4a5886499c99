"""The most that a model call can use, which is what it reserves of each budget."""

from collections.abc import Sequence
from dataclasses import replace

from sealflow.activities.model_messages import Prompt
from sealflow.activities.models.costs.pricing import cost_of, rates_for
from sealflow.activities.models.endpoints import Endpoint, find_endpoint, parameters_for
from sealflow.activities.models.references import ModelRef
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.values import encode
from sealflow.store.models.budgets import Amount

UNSTATED_REPLY_TOKENS = 8192
_THOUGHT_TOKENS = 16_384
"""The most that is added to `max_tokens` for a thinking budget that is smaller."""


async def most_for_reply(context: NodeContext, model: ModelRef, prompt: Prompt) -> Amount:
    endpoint = await find_endpoint(context, model)
    stated = {name: value for name, value in parameters_for(endpoint, prompt).items() if type(value) is int}
    reply_tokens = max(stated.get("max_tokens", UNSTATED_REPLY_TOKENS), 0)
    if thoughts := stated.get("thinking_budget"):
        reply_tokens += max(thoughts, _THOUGHT_TOKENS)
    return await most_for(context, endpoint, [prompt.messages, prompt.tools], reply_tokens)


def held_to_reservation(endpoint: Endpoint, prompt: Prompt) -> Prompt:
    """The prompt with the cap that a call which states none has reserved for."""
    if "max_tokens" in parameters_for(endpoint, prompt):
        return prompt
    return replace(prompt, parameters={**prompt.parameters, "max_tokens": UNSTATED_REPLY_TOKENS})


async def most_for_embedding(context: NodeContext, endpoint: Endpoint, texts: Sequence[str]) -> Amount:
    return await most_for(context, endpoint, list(texts), 0)


async def most_for(context: NodeContext, endpoint: Endpoint, sent: object, reply_tokens: int) -> Amount:
    sent_tokens = len(encode(sent))  # No token is shorter than a byte.
    # Kept within what the store can sum, whatever a flow asks for.
    reply_tokens = min(reply_tokens, 10**9)
    total = sent_tokens + reply_tokens
    usage = {"prompt_tokens": sent_tokens, "completion_tokens": reply_tokens, "total_tokens": total}
    return Amount(total, cost_of(endpoint, endpoint.model, usage, 0, await rates_for(context, endpoint)) or 0)
