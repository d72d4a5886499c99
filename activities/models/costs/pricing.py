"""What a model call costs."""

from collections.abc import Mapping

from sealflow.activities.errors import NodeError
from sealflow.activities.model_messages import Usage
from sealflow.activities.models.costs.budgets import has_cost_budget
from sealflow.activities.models.endpoints import Endpoint
from sealflow.activities.models.providers import providers
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.scheduler.codes import Reason
from sealflow.store.access.tenants import Rate


async def rates_for(context: NodeContext, endpoint: Endpoint) -> Mapping[str, Rate]:
    """The tenant's own rates. Refuses a model without a price where a budget in dollars would never notice it."""
    rates = (await attempt_of(context).host.services.tenants.settings(context.tenant)).rates or {}
    sample: Usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    if await has_cost_budget(context) and cost_of(endpoint, endpoint.model, sample, 0, rates) is None:
        message = f"{endpoint} has no price, so it cannot be held to a budget: add it to the tenant's `rates`"
        raise NodeError(message, permanent=True, reason=Reason.BUDGET)
    return rates


def cost_of(
    endpoint: Endpoint,
    model: str,
    usage: Usage | None,
    cached_tokens: int,
    rates: Mapping[str, Rate],
    *,
    cache_writes: int = 0,
) -> float | None:
    """A call's cost in US dollars, by `rates` or else by genai-prices. None if the usage or the price is unknown.

    `model` is the name that the provider answered with, which for Azure is not that of the deployment.
    """
    if usage is None:
        return None
    cached_tokens = min(cached_tokens, usage["prompt_tokens"])
    for name in (endpoint.registered_as, str(endpoint), f"{endpoint.provider}:{model}", endpoint.model, model):
        if name and name in rates:
            return rates[name].cost(usage["prompt_tokens"], cached_tokens, usage["completion_tokens"])
    declared = providers().get(endpoint.provider)  # An agent's own model may be of any provider.
    provider = declared.priced_as if declared else None
    if not (provider or endpoint.url):
        return None
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage["prompt_tokens"],
        cache_read_tokens=cached_tokens,
        cache_write_tokens=min(cache_writes, usage["prompt_tokens"] - cached_tokens),
        output_tokens=usage["completion_tokens"],
    )
    for name in dict.fromkeys((model, endpoint.model)):
        try:
            if provider:
                return float(genai_prices.calc_price(counts, name, provider_id=provider).total_price)
            return float(genai_prices.calc_price(counts, name, provider_api_url=endpoint.url).total_price)
        except LookupError:
            continue
    return None
