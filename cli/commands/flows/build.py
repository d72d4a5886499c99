from pathlib import Path

from sealflow.cli.arguments import DONE, FAILED, Arguments, Commands


def register(commands: Commands) -> None:
    parser = commands.add("build", build, app=True, sets_up=True)
    parser.add_argument("prompt", metavar="DESCRIPTION", help="the flow, or the change, in words")
    parser.add_argument("--flow", metavar="FLOW", help="a native flow to change; its file is left as it is")
    parser.add_argument("--run", metavar="RUN_ID", help="a run whose results the model is shown")
    parser.add_argument("--model", default="auto", help="provider:name (default: $SEALFLOW_MODEL)")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the flow here, and not to stdout")


async def build(arguments: Arguments) -> int:
    """Have a model write or change a flow. It is checked and repaired, and neither saved nor run."""
    from sealflow.cli.connection import connect
    from sealflow.cli.inputs import read_value
    from sealflow.cli.output import as_json, print_json, say
    from sealflow.cli.trust import replacing
    from sealflow.flows.values import decode

    request = {"prompt": arguments.prompt, "executionId": arguments.run, "model": arguments.model}
    if arguments.flow:
        request["definition"] = read_value(f"@{arguments.flow}", "the flow")
    message = {"type": "error", "error": "the server stopped before it had proposed a flow"}
    async with connect(arguments, will_run=True) as api, api.open("POST", "/api/workflows/build", request) as response:
        received = [decode(line) for line in (await response.read()).splitlines() if line]
    for one in received:
        if one["type"] == "repair":
            say(f"repaired: {one['problem']}")
        elif one["type"] != "delta":
            message = one
    if message["type"] == "error":
        say(f"sealflow: {message['error']}")
        return FAILED
    say(message["summary"])
    if arguments.output:
        with replacing(arguments.output) as file:
            file.write(as_json(message["definition"]))
    else:
        print_json(message["definition"])
    return DONE
