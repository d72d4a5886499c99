from sealflow.cli.arguments import DONE, Arguments, Commands
from sealflow.cli.inputs import read_value

_PATH = "/api/admin/settings"


def register(commands: Commands) -> None:
    commands.add("settings show", show)
    about = 'such as \'{"agentTools": ["lookup_order"]}\''
    commands.add("settings set", change, sets_up=True).add_argument("settings", metavar="JSON|@FILE", help=about)


async def show(arguments: Arguments) -> int:
    """Print the tenant's settings as JSON."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import print_json

    async with connect(arguments) as api:
        print_json((await api.call("GET", _PATH))["settings"])
    return DONE


async def change(arguments: Arguments) -> int:
    """Change the tenant's settings. What is left out stays as it is, and null removes a setting."""
    from sealflow.cli.connection import connect

    settings = read_value(arguments.settings, "the settings")
    async with connect(arguments) as api:
        await api.call("PUT", _PATH, settings)
    return DONE
