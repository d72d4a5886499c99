"""What goes to a model and what comes back, in a form that no provider or library owns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

Usage = dict[str, int]
_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")


class Part(msgspec.Struct, omit_defaults=True, frozen=True):
    type: Literal["text", "thinking", "tool_call"]
    text: str
    """For a tool call, its arguments as the model wrote them."""
    tool: str = ""
    id: str = ""
    echo: dict[str, Any] = {}
    """What the provider wants back with this part in later turns, such as the signature of a thought."""


class Reply(msgspec.Struct, frozen=True):
    """One turn of a model, as the journal holds it."""

    parts: list[Part]
    provider: str
    model: str
    usage: Usage | None
    cost: float | None

    @property
    def content(self) -> str:
        return "".join(part.text for part in self.parts if part.type == "text")

    @property
    def thinking(self) -> str:
        return "".join(part.text for part in self.parts if part.type == "thinking")

    @property
    def tool_calls(self) -> list[Part]:
        return [part for part in self.parts if part.type == "tool_call"]


class Said(NamedTuple):
    """A plain message of a conversation."""

    role: str
    """`system`, `user` or `assistant`."""
    content: str
    images: Sequence[str] = ()
    """URLs or data URLs."""


class Earlier(Said):
    """A message of the chat that a run continues. The oldest are left out of a request that would not fit."""

    __slots__ = ()


class ToolResult(NamedTuple):
    call: Part
    content: str
    failed: bool = False
    images: Sequence[str] = ()
    """Data URLs."""


Message = Said | Reply | ToolResult


class ToolOffer(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class Prompt:
    """Everything that one request sends to a model."""

    messages: Sequence[Message]
    tools: Sequence[ToolOffer] = ()
    wants_json: bool = False
    """Turns on the provider's JSON mode, where it has one. The messages must ask for JSON too."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """Such as `temperature`, `max_tokens` and `thinking_budget`. They override those of the model."""


def opening(system: str | None) -> list[Message]:
    return [Said("system", system)] if system else []


def total_usage(replies: Iterable[Reply]) -> Usage | None:
    return add_up(reply.usage for reply in replies)


def add_up(usages: Iterable[Usage | None]) -> Usage | None:
    known = [usage for usage in usages if usage]
    return {count: sum(usage[count] for usage in known) for count in _COUNTS} if known else None


def transcript(messages: Iterable[Message]) -> str:
    """A conversation as text, for a model to read about."""

    def line(message: Message) -> str:
        if isinstance(message, Reply):
            return f"assistant: {message.content}" + "".join(
                f" {call.tool}({call.text})" for call in message.tool_calls
            )
        return f"{message.role if isinstance(message, Said) else message.call.tool}: {message.content}"

    return "\n".join(map(line, messages))
