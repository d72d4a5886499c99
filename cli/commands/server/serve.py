import argparse
import os
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from sealflow.cli.arguments import DONE, Arguments, Commands

if TYPE_CHECKING:
    from sealflow.settings.config import Config

_MOST_WORKERS = 256


def register(commands: Commands) -> None:
    parser = commands.add("serve", serve, app=True, tenant=False)
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000")
    about = "accept and show runs, and leave their nodes to workers"
    parser.add_argument("--no-worker", dest="queues", action="store_const", const=["none"], help=about)
    about = "how many processes share the port; `auto` is one for each core, up to four (default: 1)"
    parser.add_argument("--workers", type=_count, default=1, metavar="N|auto", help=about)
    parser.add_argument("--reload", action="store_true", help="restart when a Python file beside --app is edited")
    parser.add_argument("--supervised", type=int, help=argparse.SUPPRESS)
    parser = commands.add("worker", worker, app=True, tenant=False)
    about = "run only the nodes that name this task queue; `default` stands for those that name none"
    parser.add_argument("--queue", dest="queues", action="append", metavar="NAME", help=about)
    parser.add_argument("--port", type=int, help="answer probes and serve /metrics on this port (default: none)")
    parser.add_argument("--host", default="127.0.0.1", help="the address for that (default: 127.0.0.1)")


def _config(arguments: Arguments) -> "Config":
    from sealflow.settings.config import Config

    queues = {"SEALFLOW_QUEUES": ",".join(arguments.queues)} if arguments.queues else {}
    return Config.load(arguments.data_dir, os.environ | queues)


def _count(text: str) -> int | None:
    if text == "auto":
        return None
    if not (text.isdecimal() and 1 <= int(text) <= _MOST_WORKERS):
        raise argparse.ArgumentTypeError(f"give `auto`, or a whole number from 1 to {_MOST_WORKERS}")
    return int(text)


async def serve(arguments: Arguments) -> int:
    """Serve the HTTP API and the dashboard, and continue every open run."""
    from sealflow.cli.serving import serve_alone, serve_supervised, supervise

    if arguments.supervised is not None:
        return await serve_supervised(_config(arguments), arguments)
    if arguments.reload and not arguments.app:
        arguments.refuse("--reload follows the code of --app, so it needs one")
    is_alone = arguments.workers == 1 and not arguments.reload
    return await (serve_alone if is_alone else supervise)(_config(arguments), arguments)


async def worker(arguments: Arguments) -> int:
    """Work on runs beside a server."""
    from sealflow.cli.serving import announce, prepare_process, stop_signal, work_until
    from sealflow.service.server_runtime import ServerRuntime

    config = _config(arguments)
    prepare_process(arguments)
    async with ServerRuntime(config) as runtime, AsyncExitStack() as stack:
        runtime.isolate_suspect_tools()
        lease = (await runtime.worker()).lease
        if arguments.port is not None:
            from sealflow.service.api.listening import listen
            from sealflow.service.api.routes.server.probes import PROBE_PATHS
            from sealflow.service.api.server import serving

            listener = stack.enter_context(listen(arguments.host, arguments.port))
            await stack.enter_async_context(serving(runtime, listener, PROBE_PATHS))
        stop = stop_signal()
        announce(config, f"sealflow worker {lease.worker} is ready")
        await work_until(stop, runtime)
    return DONE
