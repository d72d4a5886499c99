"""`connections`, `operators` and `tools`."""

import sys
from typing import Any

from sealflow.cli.arguments import DONE, FAILED, Arguments, Commands


def register(commands: Commands) -> None:
    for subject in ("connections", "operators"):
        for verb, action in (("list", list_all), ("show", show), ("set", put), ("delete", delete)):
            parser = commands.add(f"{subject} {verb}", action, sets_up=verb == "set")
            parser.set_defaults(subject=subject)
            if verb == "list":
                parser.add_argument("--json", action="store_true")
            else:
                parser.add_argument("name", metavar="NAME")
            if verb == "set":
                parser.add_argument("file", metavar="FILE", help="JSON or YAML; - reads standard input")
    commands.add("connections test", test).add_argument("name", metavar="NAME")
    parser = commands.add("operators import", import_openapi, sets_up=True)
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("file", metavar="FILE", help="an OpenAPI 3 document, in JSON or YAML")
    parser.add_argument("--connection", help="the connection that it uses (default: NAME)")
    parser.add_argument("--operation", action="append", default=[], metavar="ID", help="import only these")
    commands.add("tools", list_tools).add_argument("--json", action="store_true")


async def _call(arguments: Arguments, method: str, *segments: str, body: Any = None) -> Any:
    from urllib.parse import quote

    from sealflow.cli.connection import connect

    async with connect(arguments) as api:
        return await api.call(method, "/".join(("/api", *(quote(part, safe="") for part in segments))), body)


def _read(arguments: Arguments) -> Any:
    from pathlib import Path

    from sealflow.flows.documents import parse_json, parse_yaml
    from sealflow.service.loading.reading import read_document
    from sealflow.settings.config import Config

    limits = Config.load(arguments.data_dir).limits
    if arguments.file != "-":
        return read_document(Path(arguments.file), limits)
    data = sys.stdin.buffer.read(limits.value_bytes + 1)
    return (parse_json if data.lstrip().startswith(b"{") else parse_yaml)(data, "standard input", limits)


async def list_all(arguments: Arguments) -> int:
    """List the tenant's connections or operators."""
    from sealflow.cli.listing import print_listing

    fields = ("name", "kind" if arguments.subject == "connections" else "connection", "description")
    columns = {field.upper(): field for field in fields}
    return await print_listing(arguments, f"/api/{arguments.subject}", arguments.subject, columns)


async def show(arguments: Arguments) -> int:
    """Print a connection or operator as JSON. Credentials are never shown."""
    from sealflow.cli.output import print_json

    print_json((await _call(arguments, "GET", arguments.subject, arguments.name))[arguments.subject[:-1]])
    return DONE


async def put(arguments: Arguments) -> int:
    """Add or replace a connection or operator, from a file."""
    from sealflow.cli.output import say

    await _call(arguments, "PUT", arguments.subject, arguments.name, body=_read(arguments))
    say(f"saved '{arguments.name}'")
    return DONE


async def delete(arguments: Arguments) -> int:
    """Delete a connection or operator."""
    from sealflow.cli.output import say

    await _call(arguments, "DELETE", arguments.subject, arguments.name)
    say(f"deleted '{arguments.name}'")
    return DONE


async def test(arguments: Arguments) -> int:
    """Check that a connection's service answers."""
    from sealflow.cli.output import say

    result = await _call(arguments, "POST", "connections", arguments.name, "test")
    say(result["message"])
    return DONE if result["ok"] else FAILED


async def import_openapi(arguments: Arguments) -> int:
    """Make an operator from an OpenAPI document."""
    from sealflow.cli.output import say

    connection = arguments.connection or arguments.name
    body = {"document": _read(arguments), "connection": connection, "operations": arguments.operation}
    imported = await _call(arguments, "POST", "operators", arguments.name, "import", body=body)
    for name, cause in imported["skipped"].items():
        say(f"skipped {name}: {cause}")
    say(f"saved '{arguments.name}' with {len(imported['operator']['methods'])} methods")
    return DONE


async def list_tools(arguments: Arguments) -> int:
    """List the tools that nodes and agents can call."""
    from sealflow.cli.connection import without_creating_data_dir
    from sealflow.cli.output import print_json, print_table, say

    with without_creating_data_dir(arguments) as reading:
        palette = await _call(reading, "GET", "tools")
    for server, error in palette["unreachable"].items():
        say(f"{server}: {error}")
    if arguments.json:
        print_json(palette["tools"])
    else:
        rows = [
            (tool["source"], tool["name"], "yes" if tool["needsSignOff"] else "", tool["description"][:80])
            for tool in palette["tools"]
        ]
        print_table([("SOURCE", "NAME", "SIGN-OFF", "DESCRIPTION"), *rows])
    return DONE
