"""A local server that records each request, and answers as a test tells it to."""

import json
from contextlib import asynccontextmanager
from inspect import isawaitable
from typing import NamedTuple
from urllib.parse import parse_qsl

from aiohttp import web

from tests.support.http import stand_in


class Received(NamedTuple):
    method: str
    path: str
    query: object
    headers: object
    body: bytes

    @property
    def json(self):
        assert "json" in self.headers["Content-Type"]
        return json.loads(self.body)

    @property
    def form(self):
        assert self.headers["Content-Type"] == "application/x-www-form-urlencoded"
        return dict(parse_qsl(self.body.decode()))


class Recorder:
    """`answer(received)` gives a JSON value, or `(status, value)`, or that with headers. Text is sent as it is."""

    def __init__(self):
        self.url = None
        self.requests = []
        self.answer = lambda received: {}

    def answers(self, *answers):
        """Give these in turn, and then the last for ever."""
        left = list(answers)
        self.answer = lambda received: left.pop(0) if len(left) > 1 else left[0]

    async def handle(self, request):
        path = request.raw_path.partition("?")[0]
        self.requests.append(
            received := Received(request.method, path, request.query, request.headers, await request.read())
        )
        answer = self.answer(received)
        answer = await answer if isawaitable(answer) else answer
        status, value, headers = (*answer, None)[:3] if isinstance(answer, tuple) else (200, answer, None)
        if isinstance(value, str | bytes):
            return web.Response(
                status=status, body=value.encode() if isinstance(value, str) else value, headers=headers
            )
        return web.json_response(value, status=status, headers=headers)


@asynccontextmanager
async def recording():
    recorder = Recorder()
    async with stand_in(recorder.handle) as recorder.url:
        yield recorder
