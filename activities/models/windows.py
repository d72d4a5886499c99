"""How much a model can read."""

import asyncio
from contextlib import suppress
from functools import lru_cache

from sealflow.activities.models.providers import providers, split_name
from sealflow.activities.models.references import AUTO
from sealflow.settings.config import Config

_IF_UNKNOWN = 8192


async def context_window(config: Config, model: str) -> int:
    """The model's context window in tokens, from the list that ships with genai-prices."""
    name = config.model if model in ("", AUTO) else model
    return await asyncio.to_thread(_look_up, name) if name else _IF_UNKNOWN


@lru_cache(maxsize=256)
def _look_up(name: str) -> int:
    import genai_prices

    provider, model = split_name(name)
    with suppress(LookupError):
        priced_as = providers()[provider].priced_as if provider else None
        listed = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=priced_as).model
        return listed.context_window or _IF_UNKNOWN
    return _IF_UNKNOWN
