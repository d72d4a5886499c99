"""One request to a provider, through pydantic-ai's direct API."""

import asyncio
from dataclasses import dataclass
from typing import Any, Self

import genai_prices.data  # noqa: F401 (slow to load, so it comes with this module and not with the first price)
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from sealflow.activities.errors import NodeError
from sealflow.activities.model_messages import Message, Part, Prompt, Reply, ToolResult, Usage
from sealflow.activities.models.endpoints import Endpoint, parameters_for
from sealflow.activities.models.errors import ModelError, WindowFull
from sealflow.activities.models.reasoning import with_thoughts_apart
from sealflow.activities.models.streaming import TokenStream
from sealflow.activities.models.wire.clients import Clients
from sealflow.activities.models.wire.faults import as_our_error
from sealflow.activities.models.wire.settings import able_to_serve, settings_for
from sealflow.activities.net.http import Request
from sealflow.activities.net.retrying import send_patiently
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.scheduler.codes import Reason

_OTHER_WORDS_FOR_STOP = ("eos", "eos_token", "stop_sequence", "end_turn")
_ECHOED = ("id", "signature", "provider_name", "provider_details")


@dataclass
class Exchange:
    """One request and its reply. The usage so far can be read even after a failure."""

    endpoint: Endpoint
    model: Model
    prompt: Prompt
    messages: list[ai.ModelMessage]
    tokens: TokenStream
    received: StreamedResponse | ai.ModelResponse | None = None

    @classmethod
    async def prepare(
        cls, context: NodeContext, clients: Clients, endpoint: Endpoint, prompt: Prompt, tokens: TokenStream
    ) -> Self:
        messages: list[ai.ModelMessage] = []
        for message in prompt.messages:
            converted = await _to_library(context, message)
            # The results of one turn's tool calls must arrive as one message.
            if messages and isinstance(converted, ai.ModelRequest) and isinstance(messages[-1], ai.ModelRequest):
                messages[-1].parts = [*messages[-1].parts, *converted.parts]
            else:
                messages.append(converted)
        endpoint = able_to_serve(endpoint, prompt)
        return cls(endpoint, await clients.model(endpoint), prompt, messages, tokens)

    @property
    def model_name(self) -> str:
        return (self.received and self.received.model_name) or self.endpoint.model

    @property
    def usage(self) -> Usage | None:
        return usage_of(self.received.usage) if self.received else None

    @property
    def cached(self) -> tuple[int, int]:
        """How many of the prompt's tokens came from the provider's cache, and how many went into it."""
        used = self.received.usage if self.received else RequestUsage()
        return used.cache_read_tokens, used.cache_write_tokens

    async def run(self) -> list[Part]:
        try:
            response = await self._receive()
        except Exception as error:
            raise as_our_error(self.endpoint, error) from None
        details = response.provider_details or {}
        if response.finish_reason == "content_filter" or details.get("refusal"):
            why = details.get("refusal") or details.get("finish_reason") or "content filter"
            raise ModelError(Reason.MODEL_REFUSED, f"{self.endpoint} refused to answer ({why})")
        if response.finish_reason == "length":
            raise self._cut_off()
        if self.endpoint.streams and has_broken_off(response):
            raise ModelError(Reason.MODEL_UNAVAILABLE, f"the reply of {self.endpoint} broke off before its end")
        written = [part for part in map(_from_library, response.parts) if part]
        parts = with_thoughts_apart(written)
        if not self.endpoint.streams:
            self.tokens.begin(self.model_name)
            self._show(parts)
        elif parts != written:
            self.tokens.start_over(self.model_name)
            self._show(parts)
        self.tokens.end("tool_use" if response.tool_calls else "end_turn")
        return parts

    def _cut_off(self) -> ModelError:
        cap, usage = parameters_for(self.endpoint, self.prompt).get("max_tokens"), self.usage
        message = f"the reply of {self.endpoint} was cut off"
        if isinstance(cap, int) and (not usage or usage["completion_tokens"] >= cap):
            return ModelError(Reason.MODEL_CUT_OFF, f"{message}: raise its token limit, which is {cap:,}")
        return WindowFull(Reason.MODEL_CUT_OFF, f"{message}: raise its token limit, or its server's context window")

    def _show(self, parts: list[Part]) -> None:
        for part in parts:
            if part.type != "tool_call":
                self.tokens.add(part.type, part.text)

    async def _receive(self) -> ai.ModelResponse:
        options: dict[str, Any] = {
            "model_settings": settings_for(self.endpoint, self.prompt),
            "model_request_parameters": _parameters(self.prompt),
            "instrument": False,
        }
        if not self.endpoint.streams:
            self.received = await model_request(self.model, self.messages, **options)
            return self.received
        async with model_request_stream(self.model, self.messages, **options) as stream:
            self.received = stream
            self.tokens.begin(self.model_name)
            async for event in stream:
                pass_on(event, self.tokens)
            return stream.get()


def has_broken_off(response: ai.ModelResponse) -> bool:
    """The library takes a stream that simply stops for a whole reply."""
    stated = (response.provider_details or {}).get("finish_reason")
    return response.finish_reason in ("error", None) and stated not in _OTHER_WORDS_FOR_STOP


def pass_on(event: ai.ModelResponseStreamEvent, tokens: TokenStream) -> None:
    match event.part if isinstance(event, ai.PartStartEvent) else getattr(event, "delta", None):
        case ai.TextPart(content=text) | ai.TextPartDelta(content_delta=text):
            tokens.add("text", text)
        case ai.ThinkingPart(content=text) | ai.ThinkingPartDelta(content_delta=str(text)):
            tokens.add("thinking", text)
        case ai.ToolCallPartDelta(args_delta=str(text)):
            tokens.count(text)


def usage_of(used: RequestUsage) -> Usage | None:
    if not (total := used.input_tokens + used.output_tokens):
        return None
    return {"prompt_tokens": used.input_tokens, "completion_tokens": used.output_tokens, "total_tokens": total}


async def _to_library(context: NodeContext, message: Message) -> ai.ModelMessage:
    if isinstance(message, Reply):
        return ai.ModelResponse([part_to_library(part) for part in message.parts], model_name=message.model)
    if isinstance(message, ToolResult):
        shown = [ai.BinaryContent.from_data_uri(url) for url in message.images]
        content = [message.content, *shown] if shown else message.content
        result = ai.ToolReturnPart(message.call.tool, content, message.call.id)
        result.outcome = "failed" if message.failed else "success"
        return ai.ModelRequest([result])
    if message.role == "assistant":
        return ai.ModelResponse([ai.TextPart(message.content)])
    if message.role == "system":
        return ai.ModelRequest([ai.SystemPromptPart(message.content)])
    images = await asyncio.gather(*(_image(context, url) for url in message.images))
    return ai.ModelRequest([ai.UserPromptPart([message.content, *images] if images else message.content)])


def part_to_library(part: Part) -> ai.ModelResponsePart:
    if part.type == "tool_call":
        return ai.ToolCallPart(part.tool, part.text, part.id, **part.echo)
    return ai.TextPart(part.text, **part.echo) if part.type == "text" else ai.ThinkingPart(part.text, **part.echo)


def _from_library(part: ai.ModelResponsePart) -> Part | None:
    echo = {name: value for name in _ECHOED if (value := getattr(part, name, None))}
    if isinstance(part, ai.ToolCallPart):
        arguments = part.args if isinstance(part.args, str) else part.args_as_json_str()
        return Part("tool_call", arguments, part.tool_name, part.tool_call_id, echo)
    if isinstance(part, ai.TextPart | ai.ThinkingPart):
        return Part(part.part_kind, part.content, echo=echo)
    return None


async def _image(context: NodeContext, url: str) -> ai.BinaryContent:
    """Fetch an image here, as the model's server would fetch it from inside its own network, without the guard."""
    if url.startswith("data:"):
        try:
            image = ai.BinaryContent.from_data_uri(url)
        except ValueError as error:
            raise NodeError(f"the data URL of an image cannot be read: {error}", permanent=True) from None
    else:
        reply = await send_patiently(context, Request("GET", url), "image", may_park=False)
        reply.raise_for_status()
        image = ai.BinaryContent(reply.body, media_type=reply.headers.get("Content-Type", "").partition(";")[0])
    if not image.is_image:
        raise NodeError(f"one of its images is not an image, but '{image.media_type}'", permanent=True)
    return image


def _parameters(prompt: Prompt) -> ModelRequestParameters:
    tools = [
        ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=tool.schema, strict=False)
        for tool in prompt.tools
    ]
    if not prompt.wants_json:
        return ModelRequestParameters(function_tools=tools)
    return ModelRequestParameters(
        function_tools=tools,
        output_mode="prompted",
        output_object=OutputObjectDefinition({"type": "object"}),
        prompted_output_template=False,
    )
