import sys
from argparse import SUPPRESS
from typing import TYPE_CHECKING, Any

from sealflow.cli.arguments import DONE, Arguments, Commands
from sealflow.flows.errors import SealflowError

if TYPE_CHECKING:
    from sealflow.service.client.api import Api

_PATH = "/api/admin/workflow-secrets"
_ACCESS_LISTS = {
    "node-type": "allowedNodeTypes",
    "node": "allowedNodes",
    "user": "allowedUsers",
    "group": "allowedGroups",
    "host": "allowedHosts",
}


def register(commands: Commands) -> None:
    setting, deleting = commands.add("secrets set", set_secret, sets_up=True), commands.add("secrets delete", delete)
    for parser in (setting, deleting):
        parser.add_argument("name", metavar="NAME")
        scope = parser.add_mutually_exclusive_group()
        scope.add_argument("--flow", metavar="ID", help="the saved flow that it belongs to (default: the whole tenant)")
        scope.add_argument("--group", help="the group whose members' runs get it")
    setting.add_argument("misplaced_value", nargs="?", help=SUPPRESS)
    setting.add_argument("--description")
    setting.add_argument("--expires", dest="expiresAt", metavar="TIME")
    for option, field in _ACCESS_LISTS.items():
        about = "allow only this one; may be repeated"
        setting.add_argument(f"--allow-{option}", dest=field, action="append", metavar=option.upper(), help=about)
    commands.add("secrets list", list_secrets).add_argument("--json", action="store_true")
    commands.add("secrets rotate", rotate)


def _scope(arguments: Arguments) -> dict[str, Any]:
    scope = "workflow" if arguments.flow else "group" if arguments.group else "global"
    return {"scope": scope, "workflowId": arguments.flow, "groupId": arguments.group}


async def _path_of(api: "Api", arguments: Arguments) -> str | None:
    secrets = (await api.call("GET", _PATH, search=arguments.name, **_scope(arguments)))["secrets"]
    return next((f"{_PATH}/{secret['id']}" for secret in secrets if secret["name"] == arguments.name), None)


def _read_value(name: str) -> str:
    if sys.stdin.isatty():
        from getpass import getpass

        return getpass(f"Value of {name}: ")
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
    except UnicodeDecodeError:
        raise SealflowError("the value is not UTF-8 text: save it as that, or encode it in base64") from None


async def set_secret(arguments: Arguments) -> int:
    """Store or change a secret. Its value is read from stdin, and so stays out of the shell's history."""
    from sealflow.cli.connection import connect

    if arguments.misplaced_value is not None:
        raise SealflowError("the value is read from stdin: leave it out and type it when asked, or pipe it in")
    options = {field: getattr(arguments, field) for field in ("description", "expiresAt", *_ACCESS_LISTS.values())}
    secret = {"name": arguments.name, "value": _read_value(arguments.name), **_scope(arguments)}
    secret |= {field: value for field, value in options.items() if value is not None}
    async with connect(arguments) as api:
        path = await _path_of(api, arguments)
        await api.call("PUT" if path else "POST", path or _PATH, secret)
    return DONE


async def delete(arguments: Arguments) -> int:
    """Delete a secret."""
    from sealflow.cli.connection import connect

    async with connect(arguments) as api:
        if (path := await _path_of(api, arguments)) is None:
            raise SealflowError(f"there is no secret '{arguments.name}' in that scope")
        await api.call("DELETE", path)
    return DONE


async def list_secrets(arguments: Arguments) -> int:
    """List the tenant's secrets, without their values."""
    from sealflow.cli.listing import print_listing

    columns = {"NAME": "name", "SCOPE": "scope", "FLOW": "workflow_id", "GROUP": "group_id", "UPDATED": "updated_at"}
    return await print_listing(arguments, _PATH, "secrets", columns)


async def rotate(arguments: Arguments) -> int:
    """Encrypt the stored values of every tenant again, with the current SEALFLOW_ENCRYPTION_KEY."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import say

    async with connect(arguments) as api:
        done = await api.call("POST", f"{_PATH}/rotate", {"allTenants": True})
    say(f"values encrypted again: {done['rotated']}")
    return DONE
