"""One prompt, one reply."""

from typing import Any, Literal

from pydantic import Field

from sealflow.activities.model_messages import Message, Prompt, Reply, Said, opening
from sealflow.activities.models.costs.consumption import cost_meta
from sealflow.activities.models.refusals import is_substantive
from sealflow.activities.models.structured import with_instruction
from sealflow.activities.models.turns import ask_model
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.nodes.models.common import (
    HAS_CONTENT,
    ChoosesModel,
    MaxTokens,
    Prompted,
    SystemPrompt,
    Temperature,
    model_node,
    model_ref,
    needed,
    said,
    text_in,
)


class Completion(ChoosesModel):
    """Asks a model once. An input with a list of `messages` replaces both prompts."""

    prompt: str = Field("", description="Without a template in it, the node's input is added to it.")
    system_prompt: SystemPrompt = None
    temperature: Temperature = None
    max_tokens: MaxTokens = None
    response_format: Literal["text", "json_object"] = "text"


class Hosted(Prompted):
    """Asks a model of this provider once."""

    temperature: Temperature = None
    max_tokens: MaxTokens = None


class Chat(Hosted):
    """Asks a model once, and can let it think first."""

    enable_thinking: bool = False
    thinking_budget: int = Field(8000, ge=1)
    slider_override: Any = Field(None, description="Accepted from older flows, and ignored.")


class Reasoning(Prompted):
    """Lets a model think before it answers, and outputs the thoughts too."""

    thinking_budget: int = Field(10_000, ge=1)
    max_tokens: MaxTokens = None


def _messages(settings: Completion | Prompted, context: NodeContext, *, add_input: bool = False) -> list[Message]:
    text = context.render(settings.prompt)
    if add_input and "{{" not in settings.prompt:
        text = f"{text}\n\n{text_in(context.input)}".strip()
    return [*opening(context.render(settings.system_prompt or "")), Said("user", needed(text, "prompt"))]


async def _ask(
    settings: Completion | Hosted | Reasoning, context: NodeContext, prompt: Prompt, provider: str | None = None
) -> Reply:
    return await ask_model(context, "reply", model_ref(context, settings.model, provider), prompt, afresh=True)


def _output(reply: Reply, **more: Any) -> dict[str, Any]:
    return {"content": reply.content, "model": reply.model, "usage": reply.usage, **more}


def _sampling(settings: Completion | Hosted) -> dict[str, Any]:
    return {"temperature": settings.temperature, "max_tokens": settings.max_tokens}


@model_node("llm_completion", primary="content", assertions=HAS_CONTENT)
async def llm_completion(settings: Completion, context: NodeContext) -> dict[str, Any]:
    given = said(context.input.get("messages")) if isinstance(context.input, dict) else []
    messages = given or _messages(settings, context, add_input=True)
    wants_json = settings.response_format == "json_object"
    if wants_json:
        messages = with_instruction(messages, "Answer with one JSON object and nothing else.")
    reply = await _ask(settings, context, Prompt(messages, wants_json=wants_json, parameters=_sampling(settings)))
    return _output(reply, _costMeta=cost_meta(context))


@model_node(
    "openagentic_chat",
    aliases=("openagentic_llm",),
    primary="content",
    assertions=HAS_CONTENT | {"agent_substantive_output": is_substantive},
)
async def chat(settings: Chat, context: NodeContext) -> dict[str, Any]:
    parameters = _sampling(settings) | {
        "thinking_budget": settings.thinking_budget if settings.enable_thinking else None
    }
    reply = await _ask(settings, context, Prompt(_messages(settings, context, add_input=True), parameters=parameters))
    return _output(reply, provider="openagentic", _costMeta=cost_meta(context))


@model_node("reasoning", primary="content", assertions=HAS_CONTENT)
async def reasoning(settings: Reasoning, context: NodeContext) -> dict[str, Any]:
    parameters = {"max_tokens": settings.max_tokens, "thinking_budget": settings.thinking_budget}
    reply = await _ask(settings, context, Prompt(_messages(settings, context), parameters=parameters))
    return _output(reply, thinking=reply.thinking, provider=reply.provider)


def _declare_hosted(name: str, provider: str, shown_as: str) -> None:
    @model_node(name, primary="content", assertions=HAS_CONTENT)
    async def hosted(settings: Hosted, context: NodeContext) -> dict[str, Any]:
        prompt = Prompt(_messages(settings, context), parameters=_sampling(settings))
        return _output(await _ask(settings, context, prompt, provider), provider=shown_as)


_declare_hosted("bedrock", "bedrock", "bedrock")
_declare_hosted("vertex", "vertex", "vertex")
_declare_hosted("azure_ai", "azure", "azure_openai")
