"""Shortens what an agent's model reads. Each summary is a model turn, so it is made once."""

from collections.abc import Sequence

from pydantic import Field

from sealflow.activities.model_messages import Message, Prompt, Reply, Said, ToolResult, transcript
from sealflow.activities.models.references import ModelRef
from sealflow.activities.models.turns import ask_model
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.agentspec.placeholders import render
from sealflow.flows.catalog import Settings

SUMMARISE = "Summarise this briefly. Keep every fact, name, number and decision that may matter later."


class Summary(Settings):
    """How to summarise: single messages if `longest_message` is set, and otherwise the conversation."""

    model: ModelRef
    instructions: str = SUMMARISE
    template: str = "Summary: {{summary}}"
    longest_message: int | None = Field(None, ge=1)
    most_messages: int | None = Field(None, ge=1)
    most_characters: int | None = Field(None, ge=1)
    spared: int = Field(10, ge=0)


class Summariser:
    def __init__(self, context: NodeContext, summaries: Sequence[Summary]) -> None:
        self._context = context
        self._summaries = summaries
        self._written: set[str] = set()

    async def rewrite(self, key: str, messages: list[Message]) -> list[Message]:
        for number, summary in enumerate(self._summaries, 1):
            shorten = self._each_message if summary.longest_message else self._conversation
            messages = await shorten(f"{key} summary {number}", summary, messages)
        return messages

    async def _each_message(self, key: str, summary: Summary, messages: list[Message]) -> list[Message]:
        shortened = []
        for index, message in enumerate(messages):
            too_long = len(message.content) > (summary.longest_message or 0) and message.content not in self._written
            if too_long and not isinstance(message, Reply):
                message = message._replace(content=await self._write(f"{key}.{index}", summary, message.content))
            shortened.append(message)
        return shortened

    async def _conversation(self, key: str, summary: Summary, messages: list[Message]) -> list[Message]:
        if summary.most_messages:
            too_long = len(messages) > summary.most_messages
        else:
            too_long = sum(len(message.content) for message in messages) > (summary.most_characters or 0)
        cut = len(messages) - summary.spared
        while 0 < cut < len(messages) and isinstance(messages[cut], ToolResult):
            cut -= 1  # A result stays with its call.
        if not too_long or cut < 1:
            return messages
        return [Said("user", await self._write(key, summary, transcript(messages[:cut]))), *messages[cut:]]

    async def _write(self, key: str, summary: Summary, text: str) -> str:
        prompt = Prompt([Said("system", summary.instructions), Said("user", text)])
        reply = await ask_model(self._context, key, summary.model, prompt)
        written = render(summary.template, {"summary": reply.content})
        self._written.add(written)
        return written
