"""Chat Completions as compatible servers stream it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from openai.types.chat.chat_completion_chunk import Choice, ChoiceDeltaToolCall
from pydantic_ai.messages import ModelResponseStreamEvent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse

from sealflow.flows.templates.rendering import MISSING, read_json


@dataclass
class _Call:
    number: int
    index: int | None
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)


@dataclass
class _Stream(OpenAIStreamedResponse):
    """Tells parallel tool calls apart by id. The library goes by `index`, which servers repeat or leave out."""

    _calls: list[_Call] = field(default_factory=list, init=False)

    def _map_tool_call_delta(self, choice: Choice) -> Iterable[ModelResponseStreamEvent]:
        for piece in choice.delta.tool_calls or ():
            call = self._call_of(piece)
            if call is None:
                # The model matches each result to its call by the id, so the library makes one up for a repeat.
                is_taken = any(other.id == piece.id for other in self._calls)
                self._calls.append(call := _Call(len(self._calls), piece.index, piece.id))
                piece.id = None if is_taken else piece.id
            else:
                piece.id = None
            piece.index = call.number
            if function := piece.function:
                function.name = None if function.name == call.name else function.name
                call.name += function.name or ""
                call.arguments.append(function.arguments or "")
        return super()._map_tool_call_delta(choice)

    def _call_of(self, piece: ChoiceDeltaToolCall) -> _Call | None:
        """The call that a piece continues, or None if it begins one."""
        at_index = [call for call in self._calls if piece.index in (None, call.index)]
        with_id = [call for call in at_index if piece.id and call.id == piece.id]
        if with_id:
            return with_id[-1]
        if not (piece.function and piece.function.name):
            named = [call for call in self._calls if piece.id and call.id == piece.id]
            return next(reversed(named or at_index), None)
        if not at_index or not (last := at_index[-1]).name or (last.id and not piece.id):
            return at_index[-1] if at_index else None
        is_whole = bool(piece.function.arguments) and read_json("".join(last.arguments)) is not MISSING
        return None if piece.id or is_whole else last


class ChatModel(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _Stream
