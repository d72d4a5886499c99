"""A short way for the commonest chunks of a chat completion: those with nothing in them but more text.

The libraries spend a hundred times longer on a chunk than it takes to recognise one of these, which would bound
how many streams a process can carry. Every other chunk goes to the library, in its place.
"""

import re
from collections.abc import Iterator
from contextvars import ContextVar

import msgspec

from sealflow.activities.models.streaming import TokenStream

_TAG_LENGTH = len("</thinking>")
_LONGEST_CHUNK = 65_536
_DONE = re.compile(rb"^data: ?\[DONE\]", re.MULTILINE)


class _Delta(msgspec.Struct, forbid_unknown_fields=True):
    content: str
    role: str | None = None
    refusal: None = None
    tool_calls: None = None
    function_call: None = None
    reasoning: None = None
    reasoning_content: None = None


class _Choice(msgspec.Struct):
    delta: _Delta
    finish_reason: None = None


class _Chunk(msgspec.Struct):
    choices: tuple[_Choice]
    usage: None = None
    error: None = None


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


def _text_of(event: bytes) -> str | None:
    try:
        return _decode_chunk(event.removeprefix(b"data:")).choices[0].delta.content
    except ValueError:
        return None


class TextShortcut:
    def __init__(self, tokens: TokenStream) -> None:
        self.taken = False
        """The library has not seen all the text, so the token stream's copy is the whole one."""
        self.done = False
        """The server has marked the end of the stream."""
        self.rest = b""
        self._tokens = tokens
        self._owed = 0
        """Characters that the library must see, as they may complete a tag such as `<think>`."""

    def sift(self, data: bytes) -> Iterator[bytes]:
        """Gives what the library is to read. It must have dealt with each piece before it asks for the next."""
        data = self.rest + data
        self.done = self.done or (b"[DONE]" in data and bool(_DONE.search(data)))
        *events, self.rest = data.split(b"\n\n")
        for event in events:
            text = _text_of(event)
            if text is not None and self._tokens.channel == "text" and not self._owed and "<" not in text:
                self._tokens.add("text", text)
                self.taken = True
                continue
            self._owed = _TAG_LENGTH if b"<" in event or b"\\u003" in event else max(0, self._owed - len(text or ""))
            yield event + b"\n\n"
        if len(self.rest) > _LONGEST_CHUNK or b"\r" in self.rest:
            rest, self.rest, self._owed = self.rest, b"", _TAG_LENGTH
            yield rest


TEXT_SHORTCUT: ContextVar[TextShortcut | None] = ContextVar("text_shortcut")
"""That of the request which this task is making."""
