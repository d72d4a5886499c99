"""How commands reach sealflow: always through its HTTP API.

If a server is running on the data folder they use that. Otherwise they serve the API to themselves for as
long as they run, so each behaviour is written once.
"""

import fcntl
import json
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any
from urllib.parse import quote

import aiohttp

from sealflow.activities.config import Config
from sealflow.flows.errors import Conflict, Forbidden, NotFound, SealflowError, Unavailable
from sealflow.flows.values import decode, encode
from sealflow.service.callers import check_identifier
from sealflow.service.cli.apps import import_apps
from sealflow.service.cli.main import Arguments
from sealflow.service.installation import existing_installation, has_database, scratch_installation

_SERVER_FILE = "server.json"
_REFUSALS = {403: Forbidden, 404: NotFound, 409: Conflict}


def run_path(run_id: str, *rest: str) -> str:
    if run_id in ("mine", "feed"):  # Those are routes.
        raise NotFound(f"there is no run '{run_id}'")
    return "/".join(("/api/workflows/executions", *(quote(part, safe="") for part in (run_id, *rest))))


async def _refusal(response: aiohttp.ClientResponse) -> SealflowError:
    # What a proxy says in the server's place is not JSON.
    said = decode(await response.read()) if response.content_type == "application/json" else {}
    kind = Unavailable if response.status >= 500 else _REFUSALS.get(response.status, SealflowError)
    return kind(said.get("message") or said.get("error") or f"{response.status} {response.reason}")


class Api:
    def __init__(self, session: aiohttp.ClientSession, *, is_own: bool) -> None:
        self._session = session
        self.is_own = is_own
        """It is served by this very process, so whatever it has begun ends when the command does."""

    @asynccontextmanager
    async def open(
        self, method: str, path: str, body: Any = None, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        # The client or the server would tidy such a path into that of something else.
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
        params = {name: str(value) for name, value in query.items() if value is not None}
        async with self.open(method, path, body, params=params, headers={"Accept": "application/json"}) as response:
            return decode(await response.read())

    async def download(self, path: str, **query: str) -> AsyncIterator[bytes]:
        async with self.open("GET", path, params=query) as response:
            async for piece in response.content.iter_any():
                yield piece

    def lines(self, path: str, **query: str) -> AsyncIterator[bytes]:
        return lines_in(self.download(path, **query))


async def lines_in(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The whole lines that are not empty, however long."""
    partial: list[bytes] = []
    async for piece in pieces:
        *ended, rest = piece.split(b"\n")
        for line in ended:
            if whole := b"".join([*partial, line]):
                yield whole
            partial = []
        partial.append(rest)


@contextmanager
def announced(config: Config, url: str, key: str) -> Iterator[None]:
    """Tell commands on this data folder where the server is. The file counts only while it is locked."""
    with open(os.open(config.data_dir / _SERVER_FILE, os.O_RDWR | os.O_CREAT, 0o600), "w") as file:
        # A second server leaves the announcement to the first.
        with suppress(BlockingIOError):
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.truncate()
            json.dump({"url": url, "key": key}, file)
            file.flush()
        yield


def _running_server(config: Config) -> dict[str, str] | None:
    with suppress(FileNotFoundError, ValueError), (config.data_dir / _SERVER_FILE).open() as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return dict(json.load(file))
    return None


@contextmanager
def making_no_data_folder(arguments: Arguments) -> Iterator[Arguments]:
    """For a command that only looks: where there is no installation, it sees an empty one that is thrown away."""
    if has_database(config := Config.load(arguments.data_dir)):
        yield arguments
        return
    with scratch_installation(config) as empty:
        yield Arguments(**vars(arguments) | {"data_dir": empty.data_dir, "sets_up": True})


@asynccontextmanager
async def connect(arguments: Arguments, *, will_run: bool = False) -> AsyncIterator[Api]:
    """`will_run` starts the worker early. With `--app` the work is done here, as a server lacks that code."""
    config, tenant = Config.load(arguments.data_dir), check_identifier(arguments.tenant, "a tenant")
    async with AsyncExitStack() as stack:
        server = None if arguments.app else _running_server(config)
        is_own = server is None
        if server is None:
            if not arguments.sets_up:
                config = stack.enter_context(existing_installation(config))
            import_apps(arguments.app)
            from sealflow.service.runtime import Runtime

            runtime = await stack.enter_async_context(Runtime(config))
            if will_run:
                await runtime.warm_up()
            from sealflow.service.api.server import listen, serving

            server = (await stack.enter_async_context(serving(runtime, listen("127.0.0.1", 0))))._asdict()
        headers = {"Authorization": f"Bearer {server['key']}", "X-Tenant-Id": tenant}
        if user := config.env.get("SEALFLOW_USER") or config.env.get("USER"):
            headers["X-User-Id"] = user
        session = aiohttp.ClientSession(server["url"], headers=headers, timeout=aiohttp.ClientTimeout())
        yield Api(await stack.enter_async_context(session), is_own=is_own)
