"""What tells one step of an agent from another. Open runs hold digests of these, so they may not change.

They leave out what differs in a replay of unchanged code, such as timestamps and generated ids. They also leave out
instructions, tool definitions and settings, so that those can be edited, or name today's date, while runs are open.
"""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from pydantic_ai import RunContext
from pydantic_ai import messages as ai


def of_run(ctx: RunContext[Any]) -> list[Any]:
    """Of the dependencies only a plain id counts. Any others may hold clients, or be changed by a tool."""
    return [_of_prompt(ctx.prompt), str(ctx.deps) if isinstance(ctx.deps, str | int | UUID) else None]


def of_conversation(messages: Sequence[ai.ModelMessage]) -> list[Any]:
    return [said for message in messages for part in message.parts if (said := _of_part(part))]


def _of_part(part: ai.ModelRequestPart | ai.ModelResponsePart) -> Any:
    match part:
        case ai.UserPromptPart() | ai.TextPart():
            return _of_prompt(part.content)
        case ai.ToolCallPart():
            return [part.tool_name, part.args_as_json_str()]
    return None


def _of_prompt(prompt: str | Sequence[ai.UserContent] | None) -> Any:
    if prompt is None or isinstance(prompt, str):
        return prompt
    return [one if isinstance(one, str) else getattr(one, "identifier", None) for one in prompt]
