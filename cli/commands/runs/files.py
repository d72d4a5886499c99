import sys
from pathlib import Path
from urllib.parse import quote

from sealflow.cli.arguments import DONE, Arguments, Commands
from sealflow.cli.inputs import upload


def register(commands: Commands) -> None:
    commands.add("files add", add, sets_up=True).add_argument("path", type=Path, metavar="FILE")
    listing = commands.add("files list", list_files)
    listing.add_argument("--run", metavar="RUN_ID", help="only those that this run saved")
    listing.add_argument("--limit", type=int, default=20)
    listing.add_argument("--json", action="store_true")
    for name, action in (("get", get), ("delete", delete)):
        commands.add(f"files {name}", action).add_argument("id", metavar="FILE_ID")


async def add(arguments: Arguments) -> int:
    """Upload a file, and print its reference."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import print_json

    async with connect(arguments) as api:
        print_json(await upload(api, arguments.path))
    return DONE


async def list_files(arguments: Arguments) -> int:
    """List files, the newest first."""
    from sealflow.cli.listing import print_listing

    columns = {"ID": "fileId", "NAME": "name", "BYTES": "sizeBytes", "CREATED": "createdAt"}
    return await print_listing(
        arguments, "/api/files", "files", columns, executionId=arguments.run, limit=arguments.limit
    )


async def get(arguments: Arguments) -> int:
    """Write a file's bytes to stdout."""
    from sealflow.cli.connection import connect

    async with connect(arguments) as api:
        async for piece in api.download(f"/api/files/{quote(arguments.id, safe='')}/content"):
            sys.stdout.buffer.write(piece)
    return DONE


async def delete(arguments: Arguments) -> int:
    """Delete a file."""
    from sealflow.cli.connection import connect

    async with connect(arguments) as api:
        await api.call("DELETE", f"/api/files/{quote(arguments.id, safe='')}")
    return DONE
