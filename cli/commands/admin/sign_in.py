from sealflow.cli.arguments import DONE, Arguments, Commands
from sealflow.flows.errors import SealflowError


def register(commands: Commands) -> None:
    commands.add("sign-in", sign_in).add_argument("user", metavar="USER", nargs="?", default="admin")


async def sign_in(arguments: Arguments) -> int:
    """Print a link that signs a user in to the dashboard, once, within an hour."""
    from sealflow.cli.connection import connect

    async with connect(arguments) as api:
        if api.is_own:
            raise SealflowError("no server is running on this data folder: start `sealflow serve` first")
        print((await api.call("POST", "/api/admin/sign-in-links", {"userId": arguments.user}))["url"])
    return DONE
