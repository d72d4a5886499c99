"""A real server whose effects can be counted, and which refuses, hangs or drops a reply when told to."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager

from aiohttp import web

from tests.support.flows import node
from tests.support.http import stand_in


class Bank:
    """`behave(name, tries)` gives "ok" or "refuse", or what happens after the effect: "hang", "drop" or a status."""

    def __init__(self):
        self.url = None
        self.behave = lambda name, tries: "ok"
        self.keys = defaultdict(list)
        """By name, the idempotency key of each request."""
        self.done = []
        """The name of each request that took effect. It ignores idempotency keys."""
        self.log = []

    def script(self, **answers):
        """By name, the answers in turn. After them it is "ok"."""
        self.behave = lambda name, tries: next(iter(answers.get(name, ())[tries:]), "ok")

    def request(self, node_id, name=None, **data):
        return node(node_id, "http_request", **{"url": f"{self.url}/?name={name or node_id}", "method": "POST"} | data)

    async def handle(self, request):
        name = request.query["name"]
        behaviour = self.behave(name, len(self.keys[name]))
        self.keys[name].append(request.headers.get("Idempotency-Key"))
        self.log.append((name, behaviour))
        if behaviour == "refuse":
            return web.json_response({"refused": name}, status=409)
        self.done.append(name)
        if behaviour == "hang":
            await asyncio.sleep(60)
        elif behaviour == "drop":
            request.transport.abort()
        status = behaviour if isinstance(behaviour, int) else 200
        return web.json_response({"name": name, "number": len(self.log)}, status=status)


@asynccontextmanager
async def running_bank():
    bank = Bank()
    async with stand_in(bank.handle) as bank.url:
        yield bank
