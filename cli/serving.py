"""A process that serves or works until it is signalled, and the supervisor of several that share one port."""

import asyncio
import os
import resource
import secrets
import signal
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sealflow.cli.apps import import_apps
from sealflow.cli.arguments import DONE, FAILED, Arguments
from sealflow.cli.connection import announced
from sealflow.cli.output import say
from sealflow.service.api.listening import Endpoint, listen, url_of
from sealflow.service.telemetry.log_lines import announcement
from sealflow.service.temporal.embedded import EmbeddedTemporal
from sealflow.settings.config import Config
from sealflow.supervision.children import STOP_SIGNALS
from sealflow.supervision.processes import NotStarted, Processes, Supervised, usable_cores

if TYPE_CHECKING:
    from sealflow.service.server_runtime import ServerRuntime

_MOST_AUTOMATIC = 4
"""More would wait for SQLite's one writer, or use half of the connections that PostgreSQL allows by default."""


def announce(config: Config, message: str) -> None:
    say(announcement(config, message))


def welcome(config: Config, url: str, first_link: str | None) -> None:
    announce(config, f"sealflow is serving {url}")
    if first_link:
        announce(config, f"Sign in as the administrator: {url}{first_link}")
        announce(config, "That link works once. For the API, `sealflow tokens create admin` prints a token.")
    else:
        announce(config, "`sealflow sign-in` prints a link to the dashboard.")


def prepare_process(arguments: Arguments) -> None:
    """A server owns its process, so it shares the event loop's threads among tenants, and opens more files."""
    from sealflow.activities.net.sockets import MOST_OPEN_FILES
    from sealflow.supervision.fair_share import FairThreads, with_reserve

    threads = with_reserve(min(32, (os.cpu_count() or 1) + 4))
    asyncio.get_running_loop().set_default_executor(FairThreads(threads, "asyncio"))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < (wanted := hard if 0 < hard < MOST_OPEN_FILES else MOST_OPEN_FILES):
        with suppress(ValueError):  # macOS has a lower limit than it reports.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    import_apps(arguments.app)


def stop_signal(*, second_exits: bool = True) -> asyncio.Event:
    """An event that the first signal sets. A second ends the process at once, which loses no finished work."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def on_signal() -> None:
        stop.set()
        for number in STOP_SIGNALS if second_exits else ():
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

    for number in STOP_SIGNALS:
        loop.add_signal_handler(number, on_signal)
    return stop


async def work_until(stop: asyncio.Event, runtime: "ServerRuntime") -> None:
    """Then no node starts here any more, and closing the runtime lets those that are running finish."""
    from sealflow.service.telemetry.pauses import watching_pauses

    (await runtime.worker()).drain_seconds = runtime.config.drain_seconds
    assert runtime.metrics
    with watching_pauses(runtime.services.supervisor, runtime.metrics.paused.inc):
        await stop.wait()
    running = (await runtime.worker()).engine.stop_starting()
    waiting = f", once its running nodes ({len(running)}) have finished" if running else ""
    announce(runtime.config, f"sealflow is stopping{waiting}")


@asynccontextmanager
async def _server(
    config: Config, listener: socket.socket, key: str | None = None
) -> AsyncIterator[tuple["ServerRuntime", Endpoint]]:
    from sealflow.service.api.server import serving
    from sealflow.service.server_runtime import ServerRuntime

    async with ServerRuntime(config) as runtime:
        runtime.isolate_suspect_tools()
        await runtime.worker()
        async with serving(runtime, listener, key=key) as endpoint:
            yield runtime, endpoint


async def serve_alone(config: Config, arguments: Arguments) -> int:
    from sealflow.service.access.administration import first_link

    prepare_process(arguments)
    with listen(arguments.host, arguments.port) as listener:
        async with _server(config, listener) as (runtime, endpoint):
            with announced(config, *endpoint):
                link, stop = await first_link(runtime.services), stop_signal()
                welcome(config, endpoint.url, link)
                await work_until(stop, runtime)
    return DONE


async def serve_supervised(config: Config, arguments: Arguments) -> int:
    from sealflow.service.access.administration import first_link

    supervised = Supervised(arguments.supervised)
    orders = supervised.orders
    with socket.socket(fileno=orders["listener"]) as listener:
        listener.set_inheritable(False)
        prepare_process(arguments)
        async with _server(config, listener, orders["key"]) as (runtime, _):
            assert runtime.metrics
            sharing = runtime.metrics.share(await runtime.worker(), Path(orders["metrics"]), orders["place"])
            link = await first_link(runtime.services) if orders["welcomes"] else None
            # A terminal or a service manager signals this process too, so the supervisor's signal may be the second.
            stop = stop_signal(second_exits=False)
            supervised.ready(link)
            await work_until(stop, runtime)
            sharing.cancel()
    return DONE


async def supervise(config: Config, arguments: Arguments) -> int:
    """Run `arguments.workers` servers. The port and Temporal are this process's, so they outlast any one of them."""
    count = arguments.workers or min(usable_cores(), _MOST_AUTOMATIC)
    command = [sys.executable, "-P", "-m", "sealflow", "serve", f"--data-dir={config.data_dir}"]
    command += [*(f"--app={app}" for app in arguments.app), *(["--no-worker"] if arguments.queues else [])]
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listen(arguments.host, arguments.port))
        orders = {"listener": listener.fileno(), "key": (key := secrets.token_urlsafe(32)), "welcomes": True}
        orders["metrics"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="sealflow-metrics-"))
        config.make_data_dir()
        if config.temporal_address is None:
            stack.push_async_callback((embedded := EmbeddedTemporal(config)).stop)
            await embedded.start()
        processes = Processes([*command, "--supervised"], [listener.fileno()], lambda place: orders | {"place": place})
        stack.push_async_callback(processes.stop)
        stack.callback(listener.close)

        async def start_all() -> str | None:
            # The first starts alone, so that it sets the folder up, and a mistake is reported once.
            link: str | None = await processes.add(0)
            orders["welcomes"] = False
            for failure in await asyncio.gather(*map(processes.add, range(1, count)), return_exceptions=True):
                if isinstance(failure, BaseException):
                    raise failure
            return link

        stop, starting = stop_signal(), asyncio.create_task(start_all())
        stopping = asyncio.create_task(stop.wait())
        stack.callback(stopping.cancel)
        await asyncio.wait([starting, stopping], return_when=asyncio.FIRST_COMPLETED)
        if stop.is_set():
            starting.cancel()
            await asyncio.gather(starting, return_exceptions=True)
            return DONE
        try:
            link = starting.result()
        except NotStarted as error:
            return max(error.status, FAILED)
        with announced(config, url := url_of(listener), key):
            welcome(config, url, link)
            if arguments.reload:
                from sealflow.cli.reloading import follow_edits

                async def restart() -> None:
                    await processes.stop()
                    await start_all()

                following = asyncio.create_task(follow_edits(arguments.app, restart, partial(announce, config)))
                await asyncio.wait([following, stopping], return_when=asyncio.FIRST_COMPLETED)
                following.cancel()
                with suppress(asyncio.CancelledError):
                    await following
            await stopping
    return DONE
