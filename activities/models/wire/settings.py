"""Turns a flow's parameters into the library's settings, and picks the API that can serve them."""

from dataclasses import replace
from typing import Any, cast

from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.settings import ModelSettings

from sealflow.activities.model_messages import Prompt, Said
from sealflow.activities.models.endpoints import Endpoint, parameters_for
from sealflow.activities.models.providers import providers

_COMMON_PARAMETERS = {"max_tokens", "temperature", "top_p", "seed", "presence_penalty", "frequency_penalty"}
_THOUGHT_TOKENS = {"low": 2048, "medium": 10_000, "high": 16_384}
"""What the library allows for each effort, where a model takes a number."""
_SERVE_OPENAI_MODELS = ("openai", "azure")
_UNSTREAMED_TOKENS = 16_384
"""Anthropic needs a cap, and its library streams whenever that is the model's largest."""


def able_to_serve(endpoint: Endpoint, prompt: Prompt) -> Endpoint:
    """OpenAI's newer models take tools only through Responses, unless their reasoning is off."""
    if not (prompt.tools and endpoint.provider in _SERVE_OPENAI_MODELS) or endpoint.whole_url:
        return endpoint
    profile: dict[str, Any] = {**(OpenAIProvider.model_profile(endpoint.model) or {})}
    given = parameters_for(endpoint, prompt)
    effort = given.get("reasoning_effort") or given.get("thinking_budget")
    reasons = effort != "none" and (effort or profile.get("openai_reasoning_enabled_by_default"))
    needs_responses = reasons and profile.get("openai_chat_function_tools_require_reasoning_off")
    return replace(endpoint, api="responses") if needs_responses else endpoint


def settings_for(endpoint: Endpoint, prompt: Prompt) -> ModelSettings:
    given, provider = parameters_for(endpoint, prompt), endpoint.declaration
    settings = {name: given.pop(name) for name in given.keys() & {*_COMMON_PARAMETERS, *provider.named_parameters}}
    if stop := given.pop("stop", None):
        settings["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if budget := given.pop("thinking_budget", None):
        settings = _with_thinking(endpoint, settings, budget)
    if endpoint.provider in _SERVE_OPENAI_MODELS and "reasoning_effort" in given:
        settings["openai_reasoning_effort"] = given.pop("reasoning_effort")
    if endpoint.api == "responses" and not endpoint.oci:
        settings["openai_store"] = given.pop("store", False)
    if endpoint.provider == "anthropic":
        if given.pop("cache", True):
            settings |= _cache_marks(prompt)
        if not endpoint.streams:
            settings.setdefault("max_tokens", _UNSTREAMED_TOKENS)
    if provider.takes_timeout:
        settings["timeout"] = endpoint.timeout_seconds
    if given:
        settings[provider.other_parameters] = given
    return cast(ModelSettings, settings)


def _cache_marks(prompt: Prompt) -> dict[str, bool]:
    """Writing to the cache costs more than reading a prompt, so a lone question is not marked."""
    is_conversation = bool(prompt.tools) or any(
        not isinstance(message, Said) or message.role == "assistant" for message in prompt.messages
    )
    return {
        "anthropic_cache_instructions": True,
        "anthropic_cache_tool_definitions": True,
        "anthropic_cache_messages": is_conversation,
    }


def _with_thinking(endpoint: Endpoint, settings: dict[str, Any], budget: int) -> dict[str, Any]:
    """Turn a thinking budget into an effort, which the library maps to each model.

    Thoughts count towards `max_tokens`.
    """
    effort = "low" if budget <= 4096 else "medium" if budget <= 10_000 else "high"
    thinking = {name: value for name, value in settings.items() if name not in ("temperature", "top_p")}
    if "max_tokens" in thinking:
        thinking["max_tokens"] += max(budget, _THOUGHT_TOKENS[effort])
    # The library sends no effort to a name that it does not know, and a deployment may have any name.
    if endpoint.provider == "azure" and not endpoint.model.startswith(providers()["openai"].model_prefixes):
        thinking["openai_reasoning_effort"] = effort
    return thinking | {"thinking": effort}
