import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from sealflow.flows.errors import SealflowError
from sealflow.service.cli.main import DONE, Arguments, Commands

if TYPE_CHECKING:
    from sealflow.service.cli.connection import Api


def register(commands: Commands) -> None:
    commands.add("files add", add, sets_up=True).add_argument("path", type=Path, metavar="FILE")
    listing = commands.add("files list", list_files)
    listing.add_argument("--run", metavar="RUN_ID", help="only those that this run saved")
    listing.add_argument("--limit", type=int, default=20)
    listing.add_argument("--json", action="store_true")
    for name, action in (("get", get), ("delete", delete)):
        commands.add(f"files {name}", action).add_argument("id", metavar="FILE_ID")


async def upload(api: "Api", path: Path) -> dict[str, Any]:
    from sealflow.flows.values import decode

    try:
        source = path.open("rb")
    except OSError as error:
        raise SealflowError(f"cannot read {path}: {error.strerror}") from None
    with source:
        async with api.open("POST", "/api/files", params={"name": path.name}, data=source) as response:
            return dict(decode(await response.read())["file"])


async def with_files(api: "Api", run_input: Any, options: list[str]) -> Any:
    """The input, with the files of `--file NAME=PATH` uploaded and put in it. A repeated name makes a list."""
    named: dict[str, list[Any]] = {}
    for option in options:
        name, _, path = option.partition("=")
        if not (name and path and isinstance(run_input, dict)):
            raise SealflowError(f"write --file NAME=PATH, and not '{option}', beside an --input that is an object")
        named.setdefault(name, []).append(await upload(api, Path(path).expanduser()))
    return run_input | {name: files if len(files) > 1 else files[0] for name, files in named.items()}


async def add(arguments: Arguments) -> int:
    """Upload a file, and print its reference."""
    from sealflow.service.cli.connection import connect
    from sealflow.service.cli.output import print_json

    async with connect(arguments) as api:
        print_json(await upload(api, arguments.path))
    return DONE


async def list_files(arguments: Arguments) -> int:
    """List files, the newest first."""
    from sealflow.service.cli.listing import print_listing

    columns = {"ID": "fileId", "NAME": "name", "BYTES": "sizeBytes", "CREATED": "createdAt"}
    return await print_listing(
        arguments, "/api/files", "files", columns, executionId=arguments.run, limit=arguments.limit
    )


async def get(arguments: Arguments) -> int:
    """Write a file's bytes to stdout."""
    from sealflow.service.cli.connection import connect

    async with connect(arguments) as api:
        async for piece in api.download(f"/api/files/{quote(arguments.id, safe='')}/content"):
            sys.stdout.buffer.write(piece)
    return DONE


async def delete(arguments: Arguments) -> int:
    """Delete a file."""
    from sealflow.service.cli.connection import connect

    async with connect(arguments) as api:
        await api.call("DELETE", f"/api/files/{quote(arguments.id, safe='')}")
    return DONE
