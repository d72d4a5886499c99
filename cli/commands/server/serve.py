import os
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING

from sealflow.cli.arguments import DONE, Arguments, Commands

if TYPE_CHECKING:
    from sealflow.service.server_runtime import ServerRuntime
    from sealflow.settings.config import Config


def register(commands: Commands) -> None:
    parser = commands.add("serve", serve, app=True, tenant=False)
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000")
    about = "accept and show runs, and leave their nodes to workers"
    parser.add_argument("--no-worker", dest="queues", action="store_const", const=["none"], help=about)
    parser = commands.add("worker", worker, app=True, tenant=False)
    about = "run only the nodes that name this task queue; `default` stands for those that name none"
    parser.add_argument("--queue", dest="queues", action="append", metavar="NAME", help=about)
    parser.add_argument("--port", type=int, help="answer probes and serve /metrics on this port (default: none)")
    parser.add_argument("--host", default="127.0.0.1", help="the address for that (default: 127.0.0.1)")


def _config(arguments: Arguments) -> "Config":
    from sealflow.settings.config import Config

    queues = {"SEALFLOW_QUEUES": ",".join(arguments.queues)} if arguments.queues else {}
    return Config.load(arguments.data_dir, os.environ | queues)


def _prepare_process() -> None:
    """A server owns its process, so it shares the event loop's threads among tenants, and opens more files."""
    import asyncio
    import resource

    from sealflow.activities.net.sockets import MOST_OPEN_FILES
    from sealflow.supervision.fair_share import FairThreads, with_reserve

    threads = with_reserve(min(32, (os.cpu_count() or 1) + 4))
    asyncio.get_running_loop().set_default_executor(FairThreads(threads, "asyncio"))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < (wanted := hard if 0 < hard < MOST_OPEN_FILES else MOST_OPEN_FILES):
        with suppress(ValueError):  # macOS has a lower limit than it reports.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


async def _until_signalled(runtime: "ServerRuntime") -> None:
    """Wait for a signal. The first lets running nodes finish, and a second exits at once, losing no finished work."""
    import asyncio
    import signal

    from sealflow.service.telemetry.pauses import watching_pauses

    (await runtime.worker()).drain_seconds = runtime.config.drain_seconds
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    assert runtime.metrics
    with watching_pauses(runtime.services.supervisor, runtime.metrics.paused.inc):
        await stop.wait()
    running = (await runtime.worker()).engine.stop_starting()
    waiting = f", once its running nodes ({len(running)}) have finished" if running else ""
    _announce(runtime.config, f"sealflow is stopping{waiting}")
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_DFL)


async def serve(arguments: Arguments) -> int:
    """Serve the HTTP API and the dashboard, and continue every open run."""
    from sealflow.cli.apps import import_apps
    from sealflow.cli.connection import announced
    from sealflow.service.access.administration import first_link
    from sealflow.service.api.server import listen, serving
    from sealflow.service.server_runtime import ServerRuntime

    config = _config(arguments)
    _prepare_process()
    import_apps(arguments.app)
    with listen(arguments.host, arguments.port) as listener:
        async with ServerRuntime(config) as runtime:
            runtime.isolate_suspect_tools()
            await runtime.worker()
            async with serving(runtime, listener) as endpoint:
                with announced(config, *endpoint):
                    _announce(config, f"sealflow is serving {endpoint.url}")
                    if link := await first_link(runtime.services):
                        _announce(config, f"Sign in as the administrator: {endpoint.url}{link}")
                        _announce(
                            config,
                            "That link works once. For the API, `sealflow tokens create admin` prints a token.",
                        )
                    else:
                        _announce(config, "`sealflow sign-in` prints a link to the dashboard.")
                    await _until_signalled(runtime)
    return DONE


async def worker(arguments: Arguments) -> int:
    """Work on runs beside a server."""
    from sealflow.cli.apps import import_apps
    from sealflow.service.server_runtime import ServerRuntime

    config = _config(arguments)
    _prepare_process()
    import_apps(arguments.app)
    async with ServerRuntime(config) as runtime, AsyncExitStack() as stack:
        runtime.isolate_suspect_tools()
        lease = (await runtime.worker()).lease
        if arguments.port is not None:
            from sealflow.service.api.routes.server.probes import PROBE_PATHS
            from sealflow.service.api.server import listen, serving

            listener = stack.enter_context(listen(arguments.host, arguments.port))
            await stack.enter_async_context(serving(runtime, listener, PROBE_PATHS))
        _announce(config, f"sealflow worker {lease.worker} is ready")
        await _until_signalled(runtime)
    return DONE


def _announce(config: "Config", message: str) -> None:
    from sealflow.cli.output import say
    from sealflow.service.telemetry.log_lines import announcement

    say(announcement(config, message))
