from pathlib import Path

from sealflow.cli.arguments import Arguments, Commands
from sealflow.cli.commands.flows.run import start_and_follow
from sealflow.cli.inputs import read_value


def register(commands: Commands) -> None:
    parser = commands.add("runs fork", fork, app=True)
    parser.add_argument("run_id", metavar="RUN_ID")
    parser.add_argument("--from", dest="node", metavar="NODE", required=True, help="the first node to run anew")
    parser.add_argument("--input", metavar="JSON|@FILE", help="another input for the run")
    parser.add_argument("--flow", metavar="FLOW", help="an edited flow")
    parser.add_argument("--id", help="the fork's id; the same id again joins that run")
    parser.add_argument("--trace", type=Path, metavar="FILE", help="write the signed trace here")


async def fork(arguments: Arguments) -> int:
    """Run a sealed run again from a node. The results before that node are inherited, and not produced again."""
    from sealflow.service.client.api import run_path

    request = {
        "nodeId": arguments.node,
        "definition": arguments.flow and read_value(f"@{arguments.flow}", "the flow"),
        "input": arguments.input and read_value(arguments.input, "--input"),
        "executionId": arguments.id,
    }
    return await start_and_follow(arguments, run_path(arguments.run_id, "fork"), request)
