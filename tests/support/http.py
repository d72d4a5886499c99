"""A client for sealflow's API, and local stand-ins for outside services."""

import json
from contextlib import asynccontextmanager
from typing import NamedTuple

import aiohttp
from aiohttp import web

SERVICE_KEY = "a-service-key-for-tests"


class Reply(NamedTuple):
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Client:
    def __init__(self, session, url, tenant="default", user=None, token=SERVICE_KEY):
        self.session, self.url, self.tenant, self.user, self.token = session, url, tenant, user, token

    def acting(self, **changes):
        """The same client with another `tenant`, `user` or `token`; None leaves that header out."""
        return Client(**vars(self) | changes)

    def open(self, method, path, body=None, headers=None, **options):
        sent = {
            "Authorization": self.token and f"Bearer {self.token}",
            "X-Tenant-Id": self.tenant,
            "X-User-Id": self.user,
            "Accept": "application/json",
        } | (headers or {})
        sent = {name: value for name, value in sent.items() if value is not None}
        return self.session.request(method, self.url + path, json=body, headers=sent, **options)

    async def send(self, method, path, body=None, headers=None, **options):
        async with self.open(method, path, body, headers, **options) as response:
            return Reply(response.status, response.headers, await response.read())

    async def ok(self, method, path, body=None, **options):
        reply = await self.send(method, path, body, **options)
        assert reply.status < 300, reply.body
        return reply.json

    async def save(self, definition, name="a flow"):
        return (await self.ok("POST", "/api/workflows", {"name": name, "definition": definition}))["workflow"]["id"]

    async def start(self, flow_id, run_input=None, **options):
        path = f"/api/workflows/{flow_id}/execute?async=true"
        return (await self.ok("POST", path, {"input": run_input or {}}, **options))["executionId"]

    async def execution(self, run_id):
        return (await self.ok("GET", f"/api/workflows/executions/{run_id}"))["execution"]

    async def finished(self, run_id):
        await self.send("GET", f"/api/workflows/executions/{run_id}/stream")
        return await self.execution(run_id)

    async def trace(self, run_id):
        return (await self.send("GET", f"/api/workflows/executions/{run_id}/trace")).body


def new_session():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout())


@asynccontextmanager
async def stand_in(handler, tls=None):
    """Serves every request with an aiohttp handler, on a free loopback port. Gives the base URL."""
    application = web.Application(client_max_size=2**28)
    application.router.add_route("*", "/{path:.*}", handler)
    runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield f"http{'s' if tls else ''}://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
