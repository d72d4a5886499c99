from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sealflow.cli.arguments import DONE, FAILED, Arguments, Commands
from sealflow.cli.inputs import read_value, upload
from sealflow.flows.errors import SealflowError

_ROUTES = {"knowledge": ("/api/knowledge-bases", "knowledgeBases"), "datasets": ("/api/datasets", "datasets")}
_READING = {"sheet": "sheet", "delimiter": "delimiter", "decimal-mark": "decimalMark", "date-format": "dateFormat"}


def register(commands: Commands) -> None:
    def add(name: str, action: Any, *, named: bool = True) -> Any:
        parser = commands.add(name, action, sets_up=action in (define, add_documents, import_records))
        parser.set_defaults(group=name.split()[0])
        if named:
            parser.add_argument("name", metavar="NAME")
        return parser

    for group in _ROUTES:
        add(f"{group} list", list_all, named=False).add_argument("--json", action="store_true")
        add(f"{group} set", define).add_argument("settings", metavar="JSON|@FILE", nargs="?", default="{}")
        add(f"{group} delete", delete)
    adding, importing = add("knowledge add", add_documents), add("datasets import", import_records)
    for parser, count in ((adding, "+"), (importing, 1)):
        parser.add_argument("paths", type=Path, metavar="FILE", nargs=count)
        parser.add_argument("--encoding", help="of text that is not Unicode, such as cp1252")
    adding.add_argument("--metadata", metavar="JSON|@FILE", default="{}", help="fields to filter by")
    importing.add_argument("--replace", action="store_true", help="remove the records that the file lacks")
    importing.add_argument("--ignore-column", action="append", default=[], metavar="NAME", help="leave it out")
    for option, field in _READING.items():
        importing.add_argument(f"--{option}", dest=field)
    add("knowledge documents", list_documents).add_argument("--json", action="store_true")
    add("knowledge remove", remove_document).add_argument("source", metavar="SOURCE")
    searching = add("knowledge search", search)
    searching.add_argument("query", metavar="QUERY")
    searching.add_argument("--strategy", choices=("hybrid", "vector", "fulltext"), default="hybrid")
    searching.add_argument("--limit", type=int, default=5)
    add("datasets query", query).add_argument("query", metavar="JSON|@FILE", nargs="?", default="{}")


def _path(arguments: Arguments, rest: str = "") -> str:
    return f"{_ROUTES[arguments.group][0]}/{quote(arguments.name, safe='')}{rest}"


async def _send(arguments: Arguments, method: str, rest: str = "", body: Any = None, **query: Any) -> int:
    from sealflow.cli.connection import connect
    from sealflow.cli.output import print_json

    async with connect(arguments) as api:
        answer = await api.call(method, _path(arguments, rest), body, **query)
    if method == "POST":
        print_json(answer)
    return DONE


async def _fill(arguments: Arguments, rest: str, options: dict[str, Any]) -> int:
    """Upload each file, and follow the run that adds it."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import print_json, say
    from sealflow.cli.watching import watch

    status = DONE
    async with connect(arguments, will_run=True) as api:
        for path in arguments.paths:
            body = {"fileId": (await upload(api, path))["fileId"], "encoding": arguments.encoding, **options}
            started = await api.call("POST", _path(arguments, rest), body, **{"async": "true"})
            execution = await watch(api, started["executionId"])
            if execution["status"] == "completed":
                print_json(execution["output"])
                continue
            status = FAILED
            say(f"{path} was not added: {execution['error'] or execution['status']}")
            if execution["status"] == "cancelled":
                break
    return status


async def list_all(arguments: Arguments) -> int:
    """List the tenant's knowledge bases or datasets."""
    from sealflow.cli.listing import print_listing

    columns = {"NAME": "name", "COUNT": "count", "MODEL": "embeddingModel", "DESCRIPTION": "description"}
    return await print_listing(arguments, *_ROUTES[arguments.group], columns)


async def define(arguments: Arguments) -> int:
    """Create a knowledge base or dataset, or change its settings."""
    return await _send(arguments, "PUT", body=read_value(arguments.settings, "the settings"))


async def delete(arguments: Arguments) -> int:
    """Delete a knowledge base or dataset, and all that is in it."""
    return await _send(arguments, "DELETE")


async def add_documents(arguments: Arguments) -> int:
    """Add documents. Each replaces the one of the same file name."""
    [(name, count)] = Counter(path.name for path in set(arguments.paths)).most_common(1)
    if count > 1:
        raise SealflowError(f"{count} of the files are called {name}, and each would replace the last: rename them")
    return await _fill(arguments, "/documents", {"metadata": read_value(arguments.metadata, "--metadata")})


async def list_documents(arguments: Arguments) -> int:
    """List the newest thousand documents of a knowledge base."""
    from sealflow.cli.listing import print_listing

    columns = {"SOURCE": "source", "STATUS": "status", "DONE": "chunksDone", "CHUNKS": "chunks", "UPDATED": "updatedAt"}
    return await print_listing(arguments, _path(arguments, "/documents"), "documents", columns, limit=1000)


async def remove_document(arguments: Arguments) -> int:
    """Remove a document."""
    return await _send(arguments, "DELETE", "/documents", source=arguments.source)


async def search(arguments: Arguments) -> int:
    """Print the passages that best match a query."""
    return await _send(
        arguments, "POST", "/search", {name: getattr(arguments, name) for name in ("query", "strategy", "limit")}
    )


async def import_records(arguments: Arguments) -> int:
    """Import a CSV, Excel or JSON file: all of its records, or none."""
    options = {field: getattr(arguments, field) for field in _READING.values()} | {
        "ignoreColumns": arguments.ignore_column
    }
    return await _fill(arguments, "/import", options | {"mode": "replace" if arguments.replace else "merge"})


async def query(arguments: Arguments) -> int:
    """Print records by ids or fields, their count, or a search of them."""
    return await _send(arguments, "POST", "/query", read_value(arguments.query, "the query"))
