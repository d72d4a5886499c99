"""Conversations with a flow. Each belongs to the user who holds it, and to nobody else."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import Field
from starlette.responses import Response

from sealflow.flows.errors import NotFound
from sealflow.flows.values import encode
from sealflow.service.api.keyed_runs import check_same_request, request_facts
from sealflow.service.api.lookups import find_run
from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.runs.execute import version_to_run
from sealflow.service.api.routing import Call, Model, Page, route
from sealflow.service.api.streams import NDJSON, SSE, event_stream
from sealflow.service.chat.streaming import reply_pieces
from sealflow.service.chat.turns import Chat, Message, UserTurn, variables_for
from sealflow.service.loading.versions import compiled
from sealflow.service.replies.chat import ChatTurn, Conversation, ConversationList, OneConversation
from sealflow.service.replies.common import Success
from sealflow.service.replies.streams import ReplyPiece
from sealflow.service.saved_flows.starting import derived_run_id
from sealflow.store.errors import IntegrityError
from sealflow.store.runs.conversations import Turn
from sealflow.store.runs.records import RunRecord

_ALL = "/api/workflows/{id}/conversations"
_ONE = _ALL + "/{conversationId}"


class ConversationOwner(Model):
    user: str | None = Field(None, max_length=200, description="The end user, where one credential serves many.")
    trial: bool = Field(False, description="A trial conversation with the newest version, apart from all real ones.")


class ConversationPage(ConversationOwner, Page):
    pass


class Clearing(Model):
    context: bool = Field(True, description="Forget what was said.")
    variables: bool = Field(True, description="Put the chat variables back to their defaults.")


async def say_once(
    call: Call, asked: Any, chat: Chat, conversation: str, user_turn: UserTurn
) -> tuple[Turn, RunRecord]:
    """Take a turn, or join that of the same idempotency key and request."""
    key = call.request.headers.get("idempotency-key")
    run_id = derived_run_id("turn", *chat.store.key, key) if key else None
    facts = request_facts(call, asked, is_keyed=bool(key))
    turn, run = await chat.say(conversation, replace(user_turn, run_id=run_id, request_facts=facts))
    await check_same_request(call, run, facts)
    return turn, run


async def _chat(call: Call[object, ConversationOwner]) -> Chat:
    owner = call.query()
    saved_flow, trial = await version_to_run(call, None, trial=owner.trial)
    return Chat(call.runtime, call.caller, saved_flow, owner.user, trial)


async def _last_turn(call: Call, chat: Chat) -> Turn:
    if turn := await chat.store.last(call.path("conversationId")):
        return turn
    raise NotFound(f"there is no conversation '{call.path('conversationId')}'")


@route("POST", "/api/workflows/{id}/chat", "runner", media=[SSE], idempotent=True)
async def take_turn(call: Call[Message, ConversationOwner]) -> Reply[ChatTurn] | Response:
    """Say something to a flow, and get its reply.

    With `Accept: text/event-stream` the reply comes as `delta` messages, and the turn as a last message, `done`.
    """
    chat, sent = await _chat(call), await call.body()
    turn, run = await say_once(call, sent, chat, sent.conversation(), sent.user_turn())
    headers = {"X-Execution-Id": run.id, "X-Conversation-Id": turn.conversation}
    if SSE not in call.request.headers.get("accept", ""):
        await call.runtime.wait(run)
        return Reply(await chat.describe(turn), headers=headers)

    async def messages() -> AsyncIterator[bytes]:
        async for piece in reply_pieces(call.services, run):
            yield b"event: delta\ndata: %b\n\n" % encode(ReplyPiece(text=piece.text, restarts=piece.restarts))
        yield b"event: done\ndata: %b\n\n" % encode(await chat.describe(turn))

    return event_stream(call, messages(), SSE, headers)


@route(
    "GET",
    "/api/workflows/executions/{executionId}/reply",
    "any",
    replies={200: "NDJSON of `{text, restarts}`"},
    media=[NDJSON],
)
async def stream_reply(call: Call) -> Response:
    """A run's reply from its start, as it is written. It holds no text that a check can still refuse."""
    run = await find_run(call)

    async def lines() -> AsyncIterator[bytes]:
        with suppress(IntegrityError, NotFound):
            async for piece in reply_pieces(call.services, run, until=()):
                await call.check_shown()
                yield encode(ReplyPiece(text=piece.text, restarts=piece.restarts)) + b"\n"

    return event_stream(call, lines(), NDJSON)


@route("GET", _ALL, "runner")
async def list_conversations(call: Call[None, ConversationPage]) -> Reply[ConversationList]:
    """The caller's conversations with a flow, each as its last turn, newest first."""
    chat, page = await _chat(call), call.query().window
    return Reply({"conversations": [await chat.describe(turn) for turn in await chat.store.page(**page)], **page})


@route("GET", _ONE, "runner")
async def read_conversation(call: Call[None, ConversationPage]) -> Reply[OneConversation]:
    """A conversation's turns, newest first, and the variables that the next will begin with."""
    chat, page = await _chat(call), call.query().window
    last = await _last_turn(call, chat)
    kept = (await chat.exchange(last)).memory.variables
    conversation: Conversation = {
        "id": last.conversation,
        "variables": variables_for(compiled(chat.saved_flow, call.services), kept),
        "turns": [await chat.describe(turn) for turn in await chat.store.turns(last.conversation, **page)],
    }
    return Reply({"conversation": conversation, "total": last.number, **page})


@route("POST", _ONE + "/clear", "runner")
async def clear_conversation(call: Call[Clearing, ConversationOwner]) -> Reply[Success]:
    """Make the next turn begin without the context, the variables, or both."""
    chat, clearing = await _chat(call), await call.body()
    await chat.store.clear(await _last_turn(call, chat), **clearing.model_dump())
    return Reply({"success": True})


@route("DELETE", _ONE, "runner")
async def delete_conversation(call: Call[None, ConversationOwner]) -> Reply[Success]:
    """Forget a conversation. The traces of its turns stay."""
    chat = await _chat(call)
    await chat.store.delete((await _last_turn(call, chat)).conversation)
    return Reply({"success": True})
