"""How commands reach sealflow: always through its HTTP API.

They use the server that `--url` names, or else one that is running on the data folder. Otherwise they serve the API to
themselves for as long as they run, so each behaviour is written once.
"""

import fcntl
import getpass
import json
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

import aiohttp

from sealflow.cli.apps import import_apps
from sealflow.cli.arguments import Arguments, server_url
from sealflow.cli.remote import checked_token, checked_url, names_its_tenant, remote_session
from sealflow.flows.errors import SealflowError
from sealflow.service.access.callers import check_identifier
from sealflow.service.client.api import Api
from sealflow.service.operations.installation import existing_installation, has_database, scratch_installation
from sealflow.settings.config import DEFAULT_TENANT, Config

_SERVER_FILE = "server.json"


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
def without_creating_data_dir(arguments: Arguments) -> Iterator[Arguments]:
    """Yield arguments for a read-only command, which uses an empty temporary installation if there is none."""
    if server_url(arguments) is not None or has_database(config := Config.load(arguments.data_dir)):
        yield arguments
        return
    with scratch_installation(config) as empty:
        yield Arguments(**vars(arguments) | {"data_dir": empty.data_dir, "sets_up": True})


def with_deployed_code(arguments: Arguments) -> Arguments:
    """Return arguments for a command that uses `--app` on this machine, and only asks the API for facts."""
    return Arguments(**vars(arguments) | {"app": []})


def _account() -> str | None:
    """A container or cron may set no `$USER`. A run without a starter could be approved by whoever started it."""
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return None


def _headers(config: Config, token: str, tenant: str | None) -> dict[str, str]:
    user = config.user or config.env.get("USER") or _account()
    headers = {"Authorization": f"Bearer {token}", "X-Tenant-Id": tenant, "X-User-Id": user}
    return {name: value for name, value in headers.items() if value}


@asynccontextmanager
async def connect(arguments: Arguments, *, will_run: bool = False) -> AsyncIterator[Api]:
    """Connect to the API. `will_run` starts the worker early.

    With `--app` this process serves the API itself, as a server lacks that code.
    """
    config = Config.load(arguments.data_dir)
    tenant = DEFAULT_TENANT if arguments.tenant is None else check_identifier(arguments.tenant, "a tenant")
    if (url := server_url(arguments)) is not None:
        address = checked_url(url)
        if arguments.app:
            fix = "leave it out to use the server's code, or give --data-dir to work on a folder"
            raise SealflowError(f"the code of --app cannot run on {address}: {fix}")
        token = checked_token(os.environ.get("SEALFLOW_TOKEN") if arguments.token is None else arguments.token, address)
        is_implied = arguments.tenant is None and names_its_tenant(token)
        async with remote_session(address, _headers(config, token, None if is_implied else tenant)) as session:
            yield Api(session, is_own=False)
        return
    async with AsyncExitStack() as stack:
        server = None if arguments.app else _running_server(config)
        is_own = server is None
        if server is None:
            if not arguments.sets_up:
                config = stack.enter_context(existing_installation(config))
            import_apps(arguments.app)
            from sealflow.service.runs.runtime import Runtime

            runtime = await stack.enter_async_context(Runtime(config))
            runtime.isolate_suspect_tools()
            if will_run:
                await runtime.warm_up()
            from sealflow.service.api.listening import listen
            from sealflow.service.api.server import serving

            server = (await stack.enter_async_context(serving(runtime, listen("127.0.0.1", 0))))._asdict()
        headers = _headers(config, server["key"], tenant)
        session = aiohttp.ClientSession(server["url"], headers=headers, timeout=aiohttp.ClientTimeout())
        yield Api(await stack.enter_async_context(session), is_own=is_own)
