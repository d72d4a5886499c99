from pathlib import Path

from sealflow.cli.arguments import DONE, Arguments, Commands


def register(commands: Commands) -> None:
    parser = commands.add("flows list", list_flows)
    parser.add_argument("--json", action="store_true")
    parser = commands.add("flows push", push, app=True, sets_up=True)
    parser.add_argument("path", type=Path, metavar="PATH", help="a flow file, or a folder of them")
    parser.add_argument("--force", action="store_true", help="save over versions that this folder has not seen")
    parser.add_argument("--draft", action="store_true", help="save without publishing")
    parser.add_argument("-m", "--message", help="the changelog of the new versions")
    parser = commands.add("flows pull", pull)
    parser.add_argument("path", type=Path, metavar="FOLDER")
    parser.add_argument("--force", action="store_true", help="overwrite files that have changes of their own")


async def list_flows(arguments: Arguments) -> int:
    """List saved flows, the last changed first."""
    from sealflow.cli.connection import connect
    from sealflow.cli.flow_folder import saved_flows
    from sealflow.cli.output import print_json, print_table

    async with connect(arguments) as api:
        flows = await saved_flows(api)
    if arguments.json:
        print_json(flows)
    else:
        rows = [(flow["slug"], flow["status"], flow["version"], flow["id"], flow["name"]) for flow in flows]
        print_table([("SLUG", "STATUS", "VERSION", "ID", "NAME"), *rows])
    return DONE


async def push(arguments: Arguments) -> int:
    """Save each flow file that has changed, as a new version of the flow with its slug."""
    from sealflow.cli.connection import connect
    from sealflow.cli.flow_folder import FlowFolder

    folder = FlowFolder(arguments.path)
    async with connect(arguments) as api:
        await folder.push(api, force=arguments.force, draft=arguments.draft, changelog=arguments.message)
    return DONE


async def pull(arguments: Arguments) -> int:
    """Write the newest version of each saved flow to a folder."""
    from sealflow.cli.connection import connect
    from sealflow.cli.flow_folder import FlowFolder

    async with connect(arguments) as api:
        arguments.path.mkdir(parents=True, exist_ok=True)
        await FlowFolder(arguments.path).pull(api, force=arguments.force)
    return DONE
