"""Requests to the HTTP API, and its refusals as exceptions."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import aiohttp

from sealflow.flows.errors import Conflict, Forbidden, NotFound, SealflowError, Unavailable
from sealflow.flows.values import decode, encode
from sealflow.service.replies.runs import OneRun, RunSummary

_REFUSALS = {403: Forbidden, 404: NotFound, 409: Conflict}


def run_path(run_id: str, *rest: str) -> str:
    if run_id in ("mine", "feed"):  # These ids are the names of routes.
        raise NotFound(f"there is no run '{run_id}'")
    return "/".join(("/api/workflows/executions", *(quote(part, safe="") for part in (run_id, *rest))))


def job_path(*parts: str) -> str:
    return "/".join(("/api/bulk-jobs", *(quote(part, safe="") for part in parts)))


def parameters_of(query: dict[str, Any]) -> list[tuple[str, str]]:
    """Return a query's pairs. A list repeats its name, and None leaves it out."""
    lists = {name: value if isinstance(value, list | tuple) else [value] for name, value in query.items()}
    return [(name, str(value)) for name, values in lists.items() for value in values if value is not None]


async def _refusal(response: aiohttp.ClientResponse) -> SealflowError:
    # An error from a proxy may not be JSON.
    said = decode(await response.read()) if response.content_type == "application/json" else {}
    kind = Unavailable if response.status >= 500 else _REFUSALS.get(response.status, SealflowError)
    return kind(said.get("message") or said.get("error") or f"{response.status} {response.reason}")


class Api:
    """Sends requests over one HTTP session, and raises error replies as exceptions."""

    def __init__(self, session: aiohttp.ClientSession, *, is_own: bool) -> None:
        self._session = session
        self.is_own = is_own
        """Whether this process serves the API itself, so that work which it starts stops when the command exits."""

    @asynccontextmanager
    async def open(
        self, method: str, path: str, body: Any = None, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        # The client or the server would normalise such a path into that of another resource.
        if odd := {"", ".", ".."}.intersection(path.split("/")[1:]):
            raise NotFound(f"nothing has the name or id '{odd.pop()}'")
        if body is not None:
            options["data"] = encode(body)
        try:
            async with self._session.request(method, path, **options) as response:
                if response.status >= 400:
                    raise await _refusal(response)
                yield response
        except aiohttp.ClientError as error:
            raise Unavailable(f"lost the connection to the server: {error}") from None

    async def call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        params = parameters_of(query)
        async with self.open(method, path, body, params=params, headers={"Accept": "application/json"}) as response:
            return decode(await response.read())

    async def run(self, run_id: str) -> RunSummary:
        found: OneRun = await self.call("GET", run_path(run_id))
        return found["execution"]

    async def download(self, path: str, **query: str) -> AsyncIterator[bytes]:
        async with self.open("GET", path, params=query) as response:
            async for piece in response.content.iter_any():
                yield piece

    def lines(self, path: str, **query: str) -> AsyncIterator[bytes]:
        return lines_in(self.download(path, **query))


async def lines_in(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Yield the complete, non-empty lines of a byte stream, however long they are."""
    partial: list[bytes] = []
    async for piece in pieces:
        *ended, rest = piece.split(b"\n")
        for line in ended:
            if whole := b"".join([*partial, line]):
                yield whole
            partial = []
        partial.append(rest)
