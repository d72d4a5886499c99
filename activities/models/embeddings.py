"""Turns texts into vectors: with a local model, or with a provider's."""

import asyncio
from collections.abc import Sequence

from sealflow.activities.errors import NodeError
from sealflow.activities.extras import import_late
from sealflow.activities.models.costs.allowance import most_for_embedding
from sealflow.activities.models.costs.budgets import within_budgets
from sealflow.activities.models.costs.pricing import cost_of, rates_for
from sealflow.activities.models.endpoints import find_endpoint
from sealflow.activities.models.local import embed_locally
from sealflow.activities.models.prompts import masked_text
from sealflow.activities.models.providers import providers, split_name
from sealflow.activities.models.recording import clear_embedding
from sealflow.activities.models.references import AUTO, ModelRef
from sealflow.activities.models.turns import open_clients, pause_after, usual_retries
from sealflow.activities.net.throttling import Pauses
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.registry.providers import Provider
from sealflow.activities.user_code.current import check_destination
from sealflow.settings.config import Config
from sealflow.settings.model import DEFAULT_EMBEDDER

LOCAL = "local:"


def embedding_model(config: Config, chosen: str = "") -> str:
    """The name by which a collection remembers the model."""
    built_in = LOCAL + DEFAULT_EMBEDDER
    default = config.embedding_model
    name = default if chosen.strip() in ("", AUTO) else chosen.strip()
    if name in ("local", DEFAULT_EMBEDDER):
        return built_in
    # A flow may not have any model that it likes downloaded and run.
    if name.startswith(LOCAL) and name not in (built_in, default, *config.local_models):
        raise NodeError(f"the model {name} is not allowed here: add it to SEALFLOW_LOCAL_MODELS", permanent=True)
    provider, model = split_name(name)
    return f"{provider}:{model}" if provider else f"openai:{name}" if name.startswith("text-embedding-") else name


async def embed(
    context: NodeContext, model: str, texts: Sequence[str], *, is_query: bool = False, resumes: bool = False
) -> list[list[float]]:
    """The vector of each text. `model` is a name that `embedding_model` returned.

    With `resumes`, the node has stored its earlier vectors, and would go on from here if it began again.
    """
    if model.startswith(LOCAL):
        return await embed_locally(
            attempt_of(context).host.resources, model.removeprefix(LOCAL), texts, is_query=is_query
        )
    provider = providers().get(split_name(model)[0] or "")
    vectors, size = list[list[float]](), provider.embedding_batch if provider else Provider.embedding_batch
    for start in range(0, len(texts), size):
        some, input_type = texts[start : start + size], "query" if is_query else "document"
        vectors += await _ask_provider(context, model, some, input_type, resumes and not vectors)
    if len(vectors) != len(texts) or len({len(vector) for vector in vectors}) != 1:
        raise NodeError(f"{model} did not give one vector of the same length for each of {len(texts)} texts")
    return vectors


async def _ask_provider(
    context: NodeContext, model: str, texts: Sequence[str], input_type: str, resumes: bool
) -> list[list[float]]:
    """Embed one batch as a unit, so that budgets and the trace count it.

    The vectors stay out of the journal, so each call has a new key.
    """
    endpoint = await find_endpoint(context, ModelRef(model=model))
    if not (embedder_class := endpoint.declaration.embedder):
        others = ", ".join(name for name, provider in providers().items() if provider.embedder)
        raise NodeError(f"{endpoint.provider} has no embedding models: use one of {others}", permanent=True)
    check_destination(endpoint.url or f"https://{endpoint.provider}")
    rates, (module, name) = await rates_for(context, endpoint), embedder_class.split(":")
    client = await (await context.resource(open_clients)).model(endpoint)
    embedder = getattr(await import_late(module), name)(endpoint.model, provider=client.provider)
    from sealflow.activities.models.wire.faults import as_our_error

    vectors: list[list[float]] = []

    async def ask() -> int:
        try:
            async with asyncio.timeout(endpoint.timeout_seconds):
                result = await embedder.embed([masked_text(context, text) for text in texts], input_type=input_type)
        except Exception as error:
            raise as_our_error(endpoint, error) from None
        tokens = result.usage.input_tokens
        usage = {"prompt_tokens": tokens, "completion_tokens": 0, "total_tokens": tokens} if tokens else None
        cost = cost_of(endpoint, endpoint.model, usage, 0, rates)
        attempt_of(context).emit(
            {
                "type": "model_usage",
                "unit": unit,
                "provider": endpoint.provider,
                "model": endpoint.model,
                "usage": usage,
                "cost": cost,
            }
        )
        vectors.extend(map(list, result.embeddings))
        return len(vectors)

    activation = attempt_of(context).activation
    results = [one.result for one in activation.units.values() if one.key.startswith("embedding ") and one.result]
    answered = sum(result["type"] == "call_complete" and not result.get("failed") for result in results)
    # A node that is parked loses the vectors that it has, and would pay for them again.
    pauses = Pauses(context, f"embedding {answered}", may_park=resumes or not answered)
    await pauses.resume()
    while True:
        finished = sum(one.opened["type"] == "call_start" and bool(one.result) for one in activation.units.values())
        unit = f"embedding {activation.failures}.{finished}"
        announce = await clear_embedding(context, unit, endpoint, texts)
        try:
            async with within_budgets(context, unit, lambda: most_for_embedding(context, endpoint, texts)):
                await context.call(unit, ask, name="embedding", announce=announce)
            return vectors
        except NodeError as error:
            if (seconds := pause_after(error, usual_retries(context), pauses.taken)) is None:
                raise
            context.warn(f"{error}; trying again in {seconds:.2f} s")
        await pauses.take(seconds)
