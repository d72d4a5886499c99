"""Replies about conversations, in our own form and in that of OpenAI's Chat Completions."""

from typing import Literal

from typing_extensions import TypedDict

from sealflow.flows.scheduler.codes import RunStatus
from sealflow.service.replies.common import JsonObject, Paging, Window


class ChatTurn(TypedDict):
    conversation_id: str
    turn: int
    execution_id: str
    status: RunStatus
    message: str | None
    reply: str | None
    error: str | None
    started_at: str


class ConversationList(Window):
    conversations: list[ChatTurn]


class Conversation(TypedDict):
    id: str
    variables: JsonObject
    turns: list[ChatTurn]


class OneConversation(Paging):
    conversation: Conversation


class CompletionMessage(TypedDict):
    role: Literal["assistant"]
    content: str


class CompletionChoice(TypedDict):
    index: int
    message: CompletionMessage
    finish_reason: Literal["stop"]


class CompletionHeading(TypedDict):
    id: str
    created: int
    model: str


class ChatCompletion(CompletionHeading):
    object: Literal["chat.completion"]
    choices: list[CompletionChoice]


class CompletionError(TypedDict):
    message: str
    type: Literal["flow_error", "invalid_request_error", "server_error"]
    code: str
    """For a `flow_error`, the run's status."""
    param: None


class CompletionFailure(TypedDict):
    error: CompletionError


class ChatModel(TypedDict):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str


class ChatModelList(TypedDict):
    object: Literal["list"]
    data: list[ChatModel]
