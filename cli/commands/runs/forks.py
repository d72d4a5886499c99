import sys
from pathlib import Path
from typing import Any, TextIO

from sealflow.cli.arguments import DONE, FAILED, Arguments, Commands
from sealflow.cli.commands.flows.run import start_and_follow
from sealflow.cli.inputs import read_value


def register(commands: Commands) -> None:
    parser = commands.add("runs fork", fork, app=True)
    parser.add_argument("run_id", metavar="RUN_ID")
    parser.add_argument("--from", dest="node", metavar="NODE", required=True, help="the first node to run anew")
    parser.add_argument("--input", metavar="JSON|@FILE", help="another input for the run")
    parser.add_argument("--flow", metavar="FLOW", help="an edited flow")
    parser.add_argument("--id", help="the fork's id; the same id again joins that run")
    parser.add_argument("--dry-run", action="store_true", help="only list the effects that it would repeat")
    parser.add_argument("--yes", action="store_true", help="repeat them without asking at the terminal")
    parser.add_argument("--trace", type=Path, metavar="FILE", help="write the signed trace here")


async def fork(arguments: Arguments) -> int:
    """Run a sealed run again from a node. The results before that node are inherited, and not produced again."""
    from sealflow.cli.connection import connect
    from sealflow.service.client.api import run_path

    request = {
        "nodeId": arguments.node,
        "definition": arguments.flow and read_value(f"@{arguments.flow}", "the flow"),
        "input": arguments.input and read_value(arguments.input, "--input"),
        "executionId": arguments.id,
    }
    path = run_path(arguments.run_id, "fork")
    async with connect(arguments) as api:
        repeats = (await api.call("POST", path, request | {"dryRun": True}))["repeats"]
    _tell(repeats, sys.stdout if arguments.dry_run else sys.stderr)
    if arguments.dry_run:
        return DONE
    if repeats and sys.stdin.isatty() and not arguments.yes:
        print("Fork the run? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            return FAILED
    return await start_and_follow(arguments, path, request)


def _tell(repeats: list[dict[str, Any]], stream: TextIO) -> None:
    for effect in repeats:
        key = "the same idempotency key, unless its arguments change" if effect["sameKey"] else "a new idempotency key"
        place = f"{effect['path']}/{effect['nodeId']}".removeprefix("/")
        print(f"The fork would repeat {place!r}, under {key}.", file=stream)
    if not repeats and stream is sys.stdout:
        print("The fork would repeat no effect.")
