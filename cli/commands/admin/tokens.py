from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from sealflow.cli.arguments import DONE, Arguments, Commands

if TYPE_CHECKING:
    from sealflow.service.replies.access import TokenCreated


def register(commands: Commands) -> None:
    creation = commands.add("tokens create", create, sets_up=True)
    change = commands.add("users set", set_user, sets_up=True)
    for parser in (creation, change):
        parser.add_argument("user", metavar="USER")
        about = "viewer, runner, editor, approver, auditor or admin; may be repeated"
        parser.add_argument("--role", action="append", help=about)
        parser.add_argument("--group", action="append", help="may be repeated")
        parser.add_argument("--email")
    creation.add_argument("--name", help="what the token is for")
    creation.add_argument("--days", help="how long it is valid: days, or such as 12h (default: until it is revoked)")
    change.add_argument("--disable", dest="disabled", action="store_true", default=None, help="refuse their sign-in")
    change.add_argument("--enable", dest="disabled", action="store_false", default=None)
    commands.add("tokens list", list_tokens).add_argument("--json", action="store_true")
    commands.add("users list", list_users).add_argument("--json", action="store_true")
    commands.add("users remove", remove_user).add_argument("user", metavar="USER")
    commands.add("tokens revoke", revoke).add_argument("token_id", metavar="TOKEN_ID")


def _user(arguments: Arguments) -> dict[str, Any]:
    return {"userId": arguments.user, "roles": arguments.role, "groups": arguments.group, "email": arguments.email}


async def create(arguments: Arguments) -> int:
    """Print a new token for a user, who is created if need be. It cannot be shown again."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import say

    request = _user(arguments) | {"name": arguments.name, "expiresInDays": arguments.days}
    async with connect(arguments) as api:
        made: TokenCreated = await api.call("POST", "/api/admin/tokens", request)
    say(f"token {made['id']} is for {made['user_id']} ({', '.join(made['user']['roles'])})")
    print(made["token"])
    return DONE


async def revoke(arguments: Arguments) -> int:
    """Revoke a token, by the id that `tokens list` shows."""
    from sealflow.cli.connection import connect

    async with connect(arguments) as api:
        await api.call("DELETE", f"/api/admin/tokens/{quote(arguments.token_id, safe='')}")
    return DONE


async def set_user(arguments: Arguments) -> int:
    """Create or change a user. The change holds for all their tokens at once."""
    from sealflow.cli.connection import connect

    async with connect(arguments) as api:
        await api.call("POST", "/api/admin/users", _user(arguments) | {"disabled": arguments.disabled})
    return DONE


async def remove_user(arguments: Arguments) -> int:
    """Remove a user, and end their tokens and sessions. Their flows and runs stay."""
    from sealflow.cli.connection import connect

    async with connect(arguments) as api:
        await api.call("DELETE", f"/api/admin/users/{quote(arguments.user, safe='')}")
    return DONE


async def list_tokens(arguments: Arguments) -> int:
    """List the tenant's tokens."""
    from sealflow.cli.listing import print_listing

    columns = {"TOKEN": "id", "USER": "user_id", "NAME": "name", "EXPIRES": "expires_at", "REVOKED": "revoked_at"}
    return await print_listing(arguments, "/api/admin/tokens", "tokens", columns)


async def list_users(arguments: Arguments) -> int:
    """List the tenant's users."""
    from sealflow.cli.listing import print_listing

    columns = {"USER": "userId", "EMAIL": "email", "ROLES": "roles", "GROUPS": "groups", "DISABLED": "disabled"}
    return await print_listing(arguments, "/api/admin/users", "users", columns)
