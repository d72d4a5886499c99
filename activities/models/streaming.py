"""Turns a model's tokens into events: few enough for the journal, and soon enough for a viewer."""

import asyncio
from contextlib import suppress
from typing import Any, Literal

from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.errors import SealflowError
from sealflow.flows.scheduler.event_fields import split
from sealflow.flows.scheduler.events.nodes import NodeCanonical

Channel = Literal["text", "thinking"]
_COALESCE_SECONDS = 0.05
_EARLY_SECONDS = 0.002
_CONTEXT_CHARACTERS = 64
"""How much of the text that was sent the masker still sees."""


class TokenStream:
    """The events of one try at one call. A viewer drops what it has of a `call` when a higher `attempt` arrives."""

    def __init__(self, context: NodeContext, call: str, attempt: int) -> None:
        self._context = context
        self._call, self._attempt = call, attempt
        self._channel: Channel | None = None
        self._block = -1
        self._pending = self._sent = ""
        self._size = 0
        self._timer: asyncio.TimerHandle | None = None

    def begin(self, model: str) -> None:
        self._canonical("message_start", message={"role": "assistant", "model": model})

    def start_over(self, model: str) -> None:
        """Have viewers drop what they were sent, as they do for another try."""
        self._close_block()
        self._attempt, self._block, self._size = self._attempt + 1, -1, 0
        self.begin(model)

    def add(self, channel: Channel, text: str) -> None:
        if not text:
            return
        self.count(text)
        if channel != self._channel:
            self._close_block()
            self._channel, self._block = channel, self._block + 1
            self._canonical("content_block_start", index=self._block, content_block={"type": channel, channel: ""})
        self._pending += text
        if self._timer is None:
            self._tick()

    def count(self, text: str) -> None:
        """Hold a reply to the limit on a value's size while it arrives."""
        self._size += len(text)
        self._context.limits.check("value_bytes", self._size, "the size of the model's reply")

    def end(self, stop_reason: str) -> None:
        self._close_block()
        self._canonical("message_delta", delta={"stop_reason": stop_reason})
        self._canonical("message_stop")

    def stop(self) -> None:
        """Stop the stream. Text that is held back is dropped, as it may be the first half of a secret."""
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _tick(self) -> None:
        ready = self._take()
        loop = asyncio.get_running_loop()
        # All streams tick on one beat, so that one commit serves them all. A timer may fire a moment before it.
        since_beat = (loop.time() + _EARLY_SECONDS) % _COALESCE_SECONDS - _EARLY_SECONDS
        self._timer = loop.call_later(_COALESCE_SECONDS - since_beat, self._tick) if ready else None
        with suppress(SealflowError):  # The attempt is over, which its own task will learn.
            self._send(ready)

    def _take(self, *, last: bool = False) -> str:
        """What is safe to send of the pending text, masked. Of a sensitive reply, nothing is."""
        masker, text = attempt_of(self._context).masker, self._pending
        if attempt_of(self._context).activation.node.sensitive:
            self._pending = ""
            return ""
        ready, self._pending = masker.split(text, self._sent, last=last) if masker else (text, "")
        self._sent = (self._sent + text[: len(text) - len(self._pending)])[-_CONTEXT_CHARACTERS:]
        return ready

    def _send(self, masked: str) -> None:
        """Append text that is already masked. This is the hot path, so it skips `emit`."""
        if masked and self._channel:
            author, call, attempt = attempt_of(self._context), self._call, self._attempt
            append, address = author.host.append_parts, author.activation.address
            if self._channel == "text":
                append(
                    split({"type": "node_stream", "call": call, "attempt": attempt, "delta": masked}, address),
                    author=author,
                )
            delta = {"type": f"{self._channel}_delta", self._channel: masked}
            canonical = self._event({"type": "content_block_delta", "index": self._block, "delta": delta})
            append(split(canonical, address), author=author)

    def _close_block(self) -> None:
        self.stop()
        if self._channel:
            self._send(self._take(last=True))
            self._canonical("content_block_stop", index=self._block)
        self._channel, self._pending, self._sent = None, "", ""

    def _canonical(self, kind: str, **fields: Any) -> None:
        attempt_of(self._context).emit(self._event({"type": kind, **fields}))

    def _event(self, canonical: dict[str, Any]) -> NodeCanonical:
        return {"type": "node_canonical", "call": self._call, "attempt": self._attempt, "canonical": canonical}
