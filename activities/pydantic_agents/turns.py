"""One request of an agent to its model: held to budgets, streamed to viewers, and priced."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, cast

from pydantic_ai import RunContext
from pydantic_ai import messages as ai
from pydantic_ai.exceptions import ModelConnectionError
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from sealflow.activities.model_messages import Prompt, Said, ToolOffer
from sealflow.activities.models.costs.allowance import UNSTATED_REPLY_TOKENS, most_for
from sealflow.activities.models.costs.budgets import within_budgets
from sealflow.activities.models.costs.pricing import cost_of, rates_for
from sealflow.activities.models.endpoints import Endpoint
from sealflow.activities.models.recording import target_of
from sealflow.activities.models.references import ModelRef
from sealflow.activities.models.streaming import TokenStream
from sealflow.activities.models.turns import account, account_if_lost
from sealflow.activities.models.wire.request import has_broken_off, part_to_library, pass_on, usage_of
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.effects import Requested, clear_call, cleared
from sealflow.store.models.budgets import Amount

_READ_BY_A_MODEL = ("part_kind", "tool_name", "args", "content")
_TURN: ContextVar["_Exchange | None"] = ContextVar("sealflow_agent_turn", default=None)


class Turn:
    """A request that the agent has asked for, and that may never be made here, as its result may be recorded."""

    def __init__(
        self, model: Model, messages: list[ai.ModelMessage], settings: ModelSettings | None, sent: Any
    ) -> None:
        """`sent` is what goes with the messages, such as the definitions of tools."""
        self._models, self._messages, self._sent = list(_models_in(model)), messages, sent
        self._reply_tokens = (settings or {}).get("max_tokens") or UNSTATED_REPLY_TOKENS
        self._is_budgeted = False

    async def when_allowed(self, context: NodeContext, key: str, call: Callable[..., Awaitable[object]]) -> None:
        """Make the call once the policy and the budgets allow it."""

        async def most() -> Amount:
            sent = [ai.ModelMessagesTypeAdapter.dump_python(self._messages, mode="json"), repr(self._sent)]
            amounts = [await most_for(context, _endpoint(one), sent, self._reply_tokens) for one in self._models]
            return max(amounts)

        async def request() -> Requested:
            # Any of the fallbacks may get the prompt, so each must be allowed.
            arguments = {"messages": list(map(_recorded, self._messages))}
            each = [await cleared(context, target_of(_endpoint(one)), arguments, key) for one in self._models]
            return each[0]

        account_if_lost(context, key, self._models[0].system, self._models[0].model_name)
        announce = await clear_call(context, key, "model", request, final=True)
        async with within_budgets(context, key, most) as self._is_budgeted:
            await call(announce=announce)

    async def make(self, context: NodeContext, key: str, request: Callable[[], Awaitable[Any]]) -> Any:
        rates = await rates_for(context, _endpoint(self._models[0]))
        exchange = _Exchange(context, key, self._models, self._is_budgeted)
        _TURN.set(exchange)
        response = None
        try:
            result = await request()
            response = response_in(result)
            exchange.finish(response)
            return result
        finally:
            exchange.tokens.stop()
            failed = response is None
            response = response or (exchange.stream.get() if exchange.stream else ai.ModelResponse([]))
            name, used = response.model_name or self._models[0].model_name, response.usage
            # Of several fallbacks, the one that answered has the longest name that the answer's begins with.
            fits = [one for one in self._models if name.startswith(one.model_name)] or self._models[:1]
            endpoint, usage = _endpoint(max(fits, key=lambda one: len(one.model_name))), usage_of(used)
            cost = cost_of(endpoint, name, usage, used.cache_read_tokens, rates, cache_writes=used.cache_write_tokens)
            account(context, key, endpoint.provider, name, usage, cost, requested=endpoint.model, failed=failed)


def _recorded(message: ai.ModelMessage) -> dict[str, Any]:
    """What the model is to read, without the library's times and ids."""
    (plain,) = ai.ModelMessagesTypeAdapter.dump_python([message], mode="json")
    parts = [{name: part[name] for name in _READ_BY_A_MODEL if part.get(name)} for part in plain["parts"]]
    instructions = {"instructions": plain["instructions"]} if plain.get("instructions") else {}
    return {"role": "assistant" if message.kind == "response" else "user", "parts": parts} | instructions


def response_in(result: Any) -> ai.ModelResponse:
    """The result of a streamed request may have more than the response."""
    return cast(ai.ModelResponse, getattr(result, "response", result))


def _models_in(model: Model) -> Iterator[Model]:
    if isinstance(model, WrapperModel):
        yield from _models_in(model.wrapped)
    elif isinstance(model, FallbackModel):
        for one in model.models:
            yield from _models_in(one)
    else:
        yield model


def _endpoint(model: Model) -> Endpoint:
    """Only for its price. The agent's own client makes the request."""
    return Endpoint(model.system, model.model_name, model.base_url, False, False, "", None, (), {}, 0, None)


class _Exchange:
    """One try at a turn."""

    def __init__(self, context: NodeContext, key: str, models: list[Model], is_budgeted: bool) -> None:
        self._attempt, self._models, self._is_budgeted = attempt_of(context), models, is_budgeted
        self.tokens = TokenStream(context, key, context.attempt)
        self.stream: StreamedResponse | None = None

    @property
    def can_stream(self) -> bool:
        """Fallbacks are not streamed unasked, as one could then no longer take over from a reply that broke off."""
        model, *others = self._models
        if isinstance(model, FunctionModel) and not model.stream_function:
            return False
        return not others and type(model).request_stream is not Model.request_stream

    def has_broken_off(self, response: ai.ModelResponse) -> bool:
        model = self._models[0]
        if not (self.stream and model.base_url and response.state == "complete"):
            return False
        # For this API the library makes up a reason, if the provider has given none.
        is_made_up = isinstance(model, OpenAIChatModel) and "finish_reason" not in (response.provider_details or {})
        return is_made_up or has_broken_off(response)

    def capped(self, settings: ModelSettings | None) -> ModelSettings | None:
        """Under a budget, a request that states no cap is held to what was reserved for it."""
        stated = (settings, *(model.settings for model in self._models))
        if not self._is_budgeted or any(one and one.get("max_tokens") for one in stated):
            return settings
        return {**(settings or {}), "max_tokens": UNSTATED_REPLY_TOKENS}

    def masked(self, messages: list[ai.ModelMessage]) -> list[ai.ModelMessage]:
        """A model reads the placeholder of a credential, and a tool that it gives that to gets the value."""
        if not (masker := self._attempt.masker) or masker.is_idle:
            return messages
        plain = ai.ModelMessagesTypeAdapter.dump_python(messages, mode="json")
        return [
            message if after == before else ai.ModelMessagesTypeAdapter.validate_python([after])[0]
            for message, before, after in zip(messages, plain, masker.prompt(plain, tiny=False), strict=True)
        ]

    async def stand_in(
        self, messages: list[ai.ModelMessage], offered: ModelRequestParameters
    ) -> ai.ModelResponse | None:
        """The answer of `mock_model` in a test. A model that is itself a stand-in answers for itself."""
        intercept, model = self._attempt.host.resources.interceptor, self._models[0]
        if not intercept or isinstance(model, FunctionModel | TestModel):
            return None

        async def unanswered() -> None:
            return None

        said = [
            Said("assistant" if message.kind == "response" else "user", str(content))
            for message in messages
            for part in message.parts
            if (content := getattr(part, "content", None))
        ]
        tools = [
            ToolOffer(one.name, one.description or "", one.parameters_json_schema) for one in offered.function_tools
        ]
        parts = await intercept("model", ModelRef(model=model.model_name), Prompt(said, tools=tools), unanswered)
        return parts and ai.ModelResponse([*map(part_to_library, parts)], model_name=model.model_name)

    def finish(self, response: ai.ModelResponse) -> None:
        if not self.stream:
            self.tokens.begin(response.model_name or "")
            for index, part in enumerate(response.parts):
                pass_on(ai.PartStartEvent(index=index, part=part), self.tokens)
        self.tokens.end("tool_use" if response.tool_calls else "end_turn")
        if masker := self._attempt.masker:
            masker.note_reply(response.text or "")
            masker.note_reply(response.thinking or "")


def watched(model: Model, *, streams: bool) -> Model | None:
    """The model that serves the turn in progress, if there is one."""
    exchange = _TURN.get()
    return _WatchedModel(model, exchange, streams) if exchange else None


class _WatchedModel(WrapperModel):
    def __init__(self, wrapped: Model, exchange: _Exchange, streams: bool) -> None:
        super().__init__(wrapped)
        self._exchange, self._streams = exchange, streams

    async def request(
        self,
        messages: list[ai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ai.ModelResponse:
        if self._streams and self._exchange.can_stream:
            async with self.request_stream(messages, model_settings, model_request_parameters) as stream:
                async for _ in stream:
                    pass
            response = stream.get()
            # Asked for the whole reply, as the agent did, the client would have failed.
            if self._exchange.has_broken_off(response):
                advice = "if this provider never says that a reply has ended, use SealflowDurability(stream=False)"
                raise ModelConnectionError(self.model_name, f"the reply broke off before its end: {advice}")
            return response
        messages = self._exchange.masked(messages)
        answer = await self._exchange.stand_in(messages, model_request_parameters)
        return answer or await self.wrapped.request(
            messages, self._exchange.capped(model_settings), model_request_parameters
        )

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ai.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        exchange, parameters = self._exchange, model_request_parameters
        messages = exchange.masked(messages)
        if answer := await exchange.stand_in(messages, parameters):
            yield CompletedStreamedResponse(answer, model_request_parameters=parameters, replay_events=True)
            return
        async with self.wrapped.request_stream(
            messages, exchange.capped(model_settings), parameters, run_context
        ) as stream:
            exchange.stream = stream
            exchange.tokens.begin(stream.model_name)
            yield cast(StreamedResponse, _PassedOn(stream, exchange.tokens))


class _PassedOn:
    """A stream whose events also go to the run's viewers."""

    def __init__(self, stream: StreamedResponse, tokens: TokenStream) -> None:
        vars(self).update(_stream=stream, _tokens=tokens)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._stream, name, value)

    async def __aiter__(self) -> AsyncIterator[ai.ModelResponseStreamEvent]:
        async for event in self._stream:
            pass_on(event, self._tokens)
            yield event
