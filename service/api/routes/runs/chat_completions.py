"""Flows as models, for clients of OpenAI's Chat Completions."""

import hashlib
import uuid
from collections.abc import AsyncIterator
from datetime import datetime
from http import HTTPStatus
from typing import Any, Literal

from pydantic import ConfigDict, Field
from starlette.responses import Response

from sealflow.flows.errors import Invalid, Problem
from sealflow.flows.values import encode
from sealflow.service.access.callers import check_identifier
from sealflow.service.api.lookups import saved_flows_of
from sealflow.service.api.responses import Refused, Reply
from sealflow.service.api.routes.runs.conversations import say_once
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.api.streams import SSE, event_stream
from sealflow.service.chat.streaming import reply_pieces
from sealflow.service.chat.turns import Chat, Exchange, Memory, UserTurn
from sealflow.service.replies.chat import (
    ChatCompletion,
    ChatModel,
    ChatModelList,
    CompletionChoice,
    CompletionFailure,
    CompletionHeading,
)
from sealflow.store.saved_flows.versions import SavedFlow

_REPLIES = {200: "Done", 422: "The run gave no reply"}


class _Lenient(Model):
    """OpenAI's clients send many fields that mean nothing to a flow."""

    model_config = ConfigDict(extra="ignore")


class Part(_Lenient):
    type: Literal["text"]
    text: str


class ChatMessage(_Lenient):
    role: str
    content: str | list[Part] | None = None

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content) if isinstance(self.content, list) else self.content or ""


class Completion(_Lenient):
    """Sampling settings and tools are ignored, as the flow has its own."""

    model: str = Field(description="A flow's slug or id.")
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = False
    user: str | None = Field(None, max_length=200, description="The end user, where one credential serves many.")
    conversation_id: str | None = Field(None, description="Also taken from `metadata`, or from X-Conversation-Id.")
    metadata: dict[str, str] | None = None
    input: dict[str, Any] = Field({}, description="Further inputs of Start.")


def _digest(messages: list[dict[str, str]], inputs: dict[str, Any]) -> str:
    return hashlib.sha256(encode([inputs, [(one["role"], one["content"].strip()) for one in messages]])).hexdigest()


async def _recognise(chat: Chat, earlier: list[dict[str, str]], inputs: dict[str, Any]) -> tuple[str | None, Memory]:
    """Find the conversation whose transcript is these messages. An edited transcript starts a new conversation."""
    for turn in await chat.store.with_transcript(_digest(earlier[:-1], inputs)) if earlier else ():
        exchange = await chat.exchange(turn)
        if exchange.reply is not None and earlier[-1]["content"].strip().endswith(exchange.reply.strip()):
            is_last = await chat.store.last(turn.conversation) == turn
            return turn.conversation if is_last else None, exchange.memory
    return None, Memory(earlier)


def _failure(exchange: Exchange) -> CompletionFailure:
    run = exchange.run
    message = f"run '{run.id}' is {run.status}" + (f": {exchange.error}" if exchange.error else "")
    return {"error": {"message": message, "type": "flow_error", "code": run.status, "param": None}}


@route("POST", "/v1/chat/completions", "runner", replies=_REPLIES, media=[SSE], lenient=True, idempotent=True)
async def complete(call: Call[Completion]) -> Reply[ChatCompletion] | Refused[CompletionFailure] | Response:
    """Take a turn in a conversation with the flow that `model` names."""
    asked = await call.body()
    saved_flow = await saved_flows_of(call).published(call.tenant, asked.model)
    # A client's system prompt is left out: the flow's author decides what its models are told.
    spoken = [{"role": one.role, "content": one.text} for one in asked.messages if one.role in ("user", "assistant")]
    if not spoken or spoken[-1]["role"] != "user":
        raise Invalid(Problem("INVALID_MESSAGES", "the last message is not the user's", "end with one that is"))
    chat = Chat(call.runtime, call.caller, saved_flow, asked.user, trial=False)
    named = asked.conversation_id or (asked.metadata or {}).get("conversation_id")
    named = named or call.request.headers.get("x-conversation-id")
    conversation, opening = (named, Memory(spoken[:-1])) if named else await _recognise(chat, spoken[:-1], asked.input)
    conversation = check_identifier(conversation or str(uuid.uuid4()), "a conversation's id")
    transcript = None if named else _digest(spoken, asked.input)
    user_turn = UserTurn(spoken[-1]["content"], asked.input, {}, transcript, opening)
    turn, run = await say_once(call, [named, spoken, asked.input], chat, conversation, user_turn)
    headers = {"X-Execution-Id": run.id, "X-Conversation-Id": turn.conversation}
    heading: CompletionHeading = {"id": f"chatcmpl-{run.id}", "created": _epoch(run.started_at), "model": asked.model}

    def chunk(delta: dict[str, str], finish_reason: str | None = None) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        return b"data: %b\n\n" % encode({**heading, "object": "chat.completion.chunk", "choices": choices})

    async def chunks() -> AsyncIterator[bytes]:
        yield chunk({"role": "assistant", "content": ""})
        async for piece in reply_pieces(call.services, run):
            # This protocol cannot retract text, so a restart begins a new paragraph.
            yield chunk({"content": "\n\n" * piece.restarts + piece.text})
        exchange = await chat.exchange(turn)
        yield chunk({}, "stop") if exchange.reply is not None else b"data: %b\n\n" % encode(_failure(exchange))
        yield b"data: [DONE]\n\n"

    if asked.stream:
        return event_stream(call, chunks(), SSE, headers)
    await call.runtime.wait(run)
    exchange = await chat.exchange(turn)
    if exchange.reply is None:
        # The status is not a 5xx, which clients would retry, and so run the flow again.
        return Refused(_failure(exchange), HTTPStatus.UNPROCESSABLE_ENTITY, headers)
    choices: list[CompletionChoice] = [
        {"index": 0, "message": {"role": "assistant", "content": exchange.reply}, "finish_reason": "stop"}
    ]
    return Reply({**heading, "object": "chat.completion", "choices": choices}, headers=headers)


@route("GET", "/v1/models", "runner or viewer", lenient=True)
async def list_models(call: Call) -> Reply[ChatModelList] | Refused[CompletionFailure]:
    """The active flows, as the models that a chat client offers."""
    saved_flows, _ = await saved_flows_of(call).page(call.tenant, limit=1000, is_active=True, is_template=False)
    return Reply({"object": "list", "data": [*map(_as_model, saved_flows)]})


@route("GET", "/v1/models/{model}", "runner or viewer", lenient=True)
async def get_model(call: Call) -> Reply[ChatModel] | Refused[CompletionFailure]:
    """One flow, as a model."""
    return Reply(_as_model(await saved_flows_of(call).published(call.tenant, call.path("model"))))


def _as_model(saved_flow: SavedFlow) -> ChatModel:
    return {"id": saved_flow.slug, "object": "model", "created": _epoch(saved_flow.created_at), "owned_by": "sealflow"}


def _epoch(instant: str) -> int:
    return int(datetime.fromisoformat(instant).timestamp())
