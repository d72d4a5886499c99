"""A stand-in for a model provider, which answers from a script.

    async with model_server(calls(lookup={"id": 7}), "It has shipped.") as server:
        settings(**server.settings)          # or name `server.url` in the flow
        ...
        assert server.requests[1].body["messages"][-1]["role"] == "tool"

A step is text, a `Turn`, a `Fault`, or a function of the request that returns one of those and may be async.
The last step repeats.
"""

import asyncio
import json
import re
from collections.abc import Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from inspect import isawaitable
from typing import Any

from aiohttp import web

from tests.support.http import stand_in

MODEL = "gpt-4.1-mini"
KEY = "the-operators-model-key"


@dataclass
class Turn:
    text: str | Iterable[str] = ""
    """Text goes a word at a time, and anything else in the pieces that it yields."""
    calls: list[tuple[str, Any]] = field(default_factory=list)
    thinking: str = ""
    finish: str | None = "stop"
    """`stop`, `length` or `refusal`. With None the stream breaks off."""
    usage: tuple[int, int] | None = (7, 3)
    pause: float = 0
    """Seconds after each piece."""

    async def pieces(self):
        for piece in re.findall(r"\s*\S+\s*|\s+", self.text) if isinstance(self.text, str) else self.text:
            yield piece
            if self.pause:
                await asyncio.sleep(self.pause)


@dataclass
class Fault:
    status: int
    message: str = "the stand-in was told to fail"
    headers: dict = field(default_factory=dict)
    code: str | None = None


def calls(**arguments_by_tool):
    return Turn(calls=list(arguments_by_tool.items()))


@dataclass
class Request:
    path: str
    headers: Any
    body: dict
    number: int
    dropped: bool = False
    """The client closed the connection before the reply's end."""

    @property
    def texts(self):
        return [message.get("content") for message in self.body["messages"]]

    @property
    def tool_results(self):
        return [message["content"] for message in self.body["messages"] if message["role"] == "tool"]

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]


def sse(data, event=None):
    return (f"event: {event}\n" if event else "").encode() + f"data: {json.dumps(data)}\n\n".encode()


def as_json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


class ChatCompletions:
    """OpenAI's wire format, which Azure OpenAI, Ollama and compatible servers share."""

    content_type = "text/event-stream"

    def fault(self, fault):
        return {"error": {"message": fault.message, "type": fault.code or "error", "code": fault.code}}

    async def stream(self, turn, request):
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": request.body["model"]}

        def chunk(finish=None, **delta):
            return sse(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

        yield chunk(role="assistant", content="")
        if turn.thinking:
            yield chunk(reasoning_content=turn.thinking)
        async for piece in turn.pieces():
            yield chunk(content=piece)
        for index, (name, arguments) in enumerate(turn.calls):
            call = {"index": index, "id": f"call_{request.number}_{index}", "type": "function"}
            yield chunk(tool_calls=[call | {"function": {"name": name, "arguments": as_json(arguments)[:2]}}])
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": as_json(arguments)[2:]}}])
        if turn.finish is None:
            return
        yield chunk("tool_calls" if turn.calls else {"refusal": "content_filter"}.get(turn.finish, turn.finish))
        if turn.usage:
            usage = {
                "prompt_tokens": turn.usage[0],
                "completion_tokens": turn.usage[1],
                "total_tokens": sum(turn.usage),
            }
            yield sse(head | {"choices": [], "usage": usage})
        yield b"data: [DONE]\n\n"


class ModelServer:
    def __init__(self, steps, wire):
        self.steps, self.wire = steps, wire
        self.requests = []
        self.origin = ""

    @property
    def url(self):
        return f"{self.origin}/v1"

    @property
    def settings(self):
        """Those that make it the default model."""
        return {"SEALFLOW_MODEL": f"openai:{MODEL}", "OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": KEY}

    async def handle(self, incoming):
        request = Request(incoming.path_qs, incoming.headers, await incoming.json(), len(self.requests))
        self.requests.append(request)
        try:
            return await self._answer(incoming, request)
        except (asyncio.CancelledError, ConnectionError):
            request.dropped = True
            raise

    async def _answer(self, incoming, request):
        step = self.steps[min(request.number, len(self.steps) - 1)]
        step = step(request) if callable(step) else step
        step = await step if isawaitable(step) else step
        if isinstance(step, Fault):
            return web.json_response(self.wire.fault(step), status=step.status, headers=step.headers)
        response = web.StreamResponse(headers={"Content-Type": self.wire.content_type})
        await response.prepare(incoming)
        async for data in self.wire.stream(step if isinstance(step, Turn) else Turn(step), request):
            await response.write(data)
        return response


@asynccontextmanager
async def model_server(*steps, wire=None, tls=None):
    server = ModelServer(steps, wire or ChatCompletions())
    async with stand_in(server.handle, tls) as server.origin:
        yield server


@asynccontextmanager
async def default_model(settings, *steps):
    """A stand-in that is the default model. `settings` is the fixture of that name."""
    async with model_server(*steps) as server:
        await settings(**server.settings)
        yield server
