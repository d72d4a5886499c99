from pathlib import Path

from sealflow.cli.arguments import DONE, Arguments, Commands
from sealflow.cli.commands.audit.exports import read_checkpoint
from sealflow.cli.trust import reading, replacing

_LACKS = {
    "archived": "were archived, and the server finds no trace of them: set its SEALFLOW_ARCHIVE to where they are",
    "hidden": "are of flows that are hidden from you: an administrator's export has them",
    "deleted": "were deleted from the store",
    "abandoned": "were abandoned, as their journals had been altered",
    "damaged": "have altered journals, so their traces are cut short and the export will not verify",
}


def register(commands: Commands) -> None:
    parser = commands.add("ledger checkpoint", checkpoint)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write it here, and not to stdout")
    parser = commands.add("ledger export", export)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.zip", required=True)
    parser.add_argument("--from", dest="since", metavar="DATE", help="a date in UTC, or a time with its offset")
    parser.add_argument("--to", dest="until", metavar="DATE", help="the same; a date includes all of that day")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="reach back to this earlier one")
    commands.add("ledger stamp", stamp)


async def checkpoint(arguments: Arguments) -> int:
    """Print a signed checkpoint of the ledger. Keep it where the operator cannot reach it."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import as_json, print_json

    async with connect(arguments) as api:
        signed = await api.call("GET", "/api/ledger/checkpoint")
    if arguments.output:
        with replacing(arguments.output) as file:
            file.write(as_json(signed))
    else:
        print_json(signed)
    return DONE


async def export(arguments: Arguments) -> int:
    """Write the ledger, or a period of it, with its traces to one archive that verifies offline."""
    from sealflow.cli.connection import connect

    kept = arguments.checkpoint and str(read_checkpoint(arguments.checkpoint).size)
    query = {"from": arguments.since, "to": arguments.until, "kept": kept}
    with replacing(arguments.output) as file:
        async with connect(arguments) as api:
            async for piece in api.download("/api/ledger/export", **{key: one for key, one in query.items() if one}):
                file.write(piece)
    if arguments.output.is_file():
        _say_what_it_lacks(arguments.output)
    return DONE


def _say_what_it_lacks(path: Path) -> None:
    from sealflow.cli.output import say
    from sealflow.tracing.ledger.export_file import open_export

    with reading(path) as file:
        for cause, count in open_export(file).manifest.lacks.items():
            say(f"{path} is INCOMPLETE: {count} run(s) of the period {_LACKS.get(cause, cause)}")


async def stamp(arguments: Arguments) -> int:
    """Have the time-stamping authority stamp the ledger now."""
    from sealflow.cli.connection import connect

    async with connect(arguments) as api:
        stamped = await api.call("POST", "/api/ledger/timestamps")
    print("stamped {size} entries at {stampedAt}".format_map(stamped))
    return DONE
