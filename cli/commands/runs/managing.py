import sys
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from sealflow.cli.arguments import DONE, Arguments, Commands
from sealflow.cli.run_filters import RUN_COLUMNS, add_filters, filters_in
from sealflow.cli.trust import replacing


def register(commands: Commands) -> None:
    parser = commands.add("runs list", list_runs)
    add_filters(parser)
    parser.add_argument("--limit", type=int, default=20)
    parser.add_argument("--json", action="store_true")
    parser = commands.add("runs logs", logs)
    parser.add_argument("run_id", metavar="RUN_ID")
    parser.add_argument("--level", choices=("debug", "info", "warn", "error"), help="the lowest to show")
    parser.add_argument("--node", dest="node_id", metavar="ID")
    parser.add_argument("--after", type=int, metavar="SEQ", help="begin after this event")
    parser.add_argument("--limit", type=int, default=10_000, help="default: 10000")
    parser.add_argument("--json", action="store_true")
    for name, action in (("show", show), ("tail", tail)):
        commands.add(f"runs {name}", action).add_argument("run_id", metavar="RUN_ID")
    parser = commands.add("runs trace", trace)
    parser.add_argument("run_id", metavar="RUN_ID")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write it here, and not to stdout")


async def list_runs(arguments: Arguments) -> int:
    """List runs, newest first."""
    from sealflow.cli.listing import print_listing

    query = filters_in(arguments) | {"limit": arguments.limit}
    return await print_listing(arguments, "/api/workflows/executions", "executions", RUN_COLUMNS, **query)


async def logs(arguments: Arguments) -> int:
    """Print a run's log."""
    from sealflow.cli.listing import print_listing
    from sealflow.service.client.api import run_path

    columns = {"TIME": "timestamp", "LEVEL": "level", "NODE": "node_id", "MESSAGE": "message"}
    query = {name: getattr(arguments, name) for name in ("level", "node_id", "after", "limit")}
    return await print_listing(arguments, run_path(arguments.run_id, "logs"), "logs", columns, **query)


async def show(arguments: Arguments) -> int:
    """Print a run as JSON, with the last result of each node."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import print_json

    async with connect(arguments) as api:
        print_json(await api.run(arguments.run_id))
    return DONE


async def _copy(arguments: Arguments, part: str, output: BinaryIO) -> int:
    from sealflow.cli.connection import connect
    from sealflow.service.client.api import run_path

    async with connect(arguments) as api:
        async for piece in api.download(run_path(arguments.run_id, part)):
            output.write(piece)
            output.flush()
    return DONE


async def tail(arguments: Arguments) -> int:
    """Print a run's events, one to a line, as they happen and until its seal."""
    return await _copy(arguments, "stream", sys.stdout.buffer)


async def trace(arguments: Arguments) -> int:
    """Print a run's signed trace."""
    with replacing(arguments.output) if arguments.output else nullcontext(sys.stdout.buffer) as output:
        return await _copy(arguments, "trace", output)
