import os
import sys
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sealflow.cli.arguments import DONE, Arguments, Commands
from sealflow.cli.inputs import read_value, with_files
from sealflow.flows.errors import Forbidden, NotFound, SealflowError

if TYPE_CHECKING:
    from sealflow.service.client.api import Api


def add_flow_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("flow", metavar="FLOW", help="a JSON or YAML flow file, or the name of a registered flow")
    parser.add_argument("--components", type=Path, metavar="FILE", help="values for an Agent Spec flow's references")


def register(commands: Commands) -> None:
    parser = commands.add("run", run, app=True, sets_up=True)
    add_flow_arguments(parser)
    parser.add_argument("--input", metavar="JSON|@FILE", default="{}", help="the run's input; @- reads stdin")
    parser.add_argument("--file", action="append", metavar="NAME=PATH", help="upload a file as the input NAME")
    parser.add_argument("--id", help="the run's id; the same id again joins that run")
    parser.add_argument("--label", action="append", default=[], metavar="NAME=VALUE", help="a label to find it by")
    parser.add_argument("--priority", type=int, metavar="N", help="among queued runs, a higher one starts first")
    parser.add_argument("--delay", metavar="DURATION", help="start after this long, such as 90s or 3d")
    parser.add_argument("--start-at", metavar="TIME", help="start at this date or time (UTC unless it says)")
    parser.add_argument("--trace", type=Path, metavar="FILE", help="write the signed trace here")


async def run(arguments: Arguments) -> int:
    """Run a flow. Progress goes to stderr, and the output to stdout as JSON."""
    from sealflow.activities.registry import DEFAULT
    from sealflow.service.loading.reading import find_document, is_flow_name
    from sealflow.settings.config import Config

    run_input, options = read_value(arguments.input, "--input"), _start_options(arguments)
    if is_flow_name(arguments.flow):
        named = {"flow_type": arguments.flow, "input_data": run_input, "executionId": arguments.id}
        return await start_and_follow(arguments, "/api/v1/ai/agent/graph/run?async=true", named | options)
    request = {
        "name": Path(arguments.flow).stem,
        "definition": find_document(Path(arguments.flow), arguments.components, Config.load().limits, DEFAULT),
        "input": run_input,
        "executionId": arguments.id,
    }
    return await start_and_follow(arguments, "/api/workflows/test?async=true", request | options)


def _start_options(arguments: Arguments) -> dict[str, Any]:
    from sealflow.flows.labels import split_label

    try:
        labels = dict(map(split_label, arguments.label))
    except ValueError as error:
        raise SealflowError(f"--label: {error}") from None
    options = {
        "labels": labels,
        "priority": arguments.priority,
        "delay": arguments.delay,
        "startAt": arguments.start_at,
    }
    return {name: option for name, option in options.items() if option not in (None, {})}


def _require_writable(trace: Path) -> None:
    """Check that the trace can be written, before the run starts and without changing the file."""
    existed = os.path.lexists(trace)
    try:
        if not trace.is_fifo():  # A pipe's reader would take the close for the end of the data.
            trace.open("ab").close()
    except OSError as error:
        fix = "name a file in a folder that exists"
        raise SealflowError(f"cannot write the trace to {trace} ({error.strerror}): {fix}") from None
    if not existed:
        trace.unlink()


async def _explain_saved_flow(api: "Api", name: str) -> None:
    """Raise an error that says how to run this flow, if it is saved and not registered: `--app` would not help."""
    from sealflow.cli.flow_folder import saved_flows

    with suppress(Forbidden):
        registered = (await api.call("GET", "/api/v1/ai/agent/graph/flows"))["flows"]
        if any(flow["name"] == name for flow in registered):
            return
        for flow in await saved_flows(api):
            if name in (flow["slug"], flow["name"], flow["id"]):
                raise NotFound(
                    f"'{name}' is a saved flow, and `run` takes a file or a flow in Python: give the flow's file, "
                    f"or start the saved one in the dashboard or with POST /api/workflows/{flow['slug']}/execute"
                )


async def start_and_follow(arguments: Arguments, path: str, request: dict[str, Any], *, is_undo: bool = False) -> int:
    from sealflow.cli.connection import connect
    from sealflow.cli.output import as_json
    from sealflow.cli.watching import conclude, save_trace, watch

    if arguments.trace:
        _require_writable(arguments.trace)
    # Whatever a tool prints goes to stderr, so that stdout holds the output and nothing else.
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as stdout:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        async with connect(arguments, will_run=True) as api:
            if files := getattr(arguments, "file", None):
                member = "input" if "input" in request else "input_data"
                request = request | {member: await with_files(api, request[member], files)}
            try:
                run_id = (await api.call("POST", path, request))["executionId"]
            except NotFound:
                if "flow_type" in request:
                    await _explain_saved_flow(api, request["flow_type"])
                raise
            execution = await watch(api, run_id)
            status = conclude(execution, arguments)
            if status == DONE:
                stdout.write(as_json(execution["output"]))
            elif is_undo and execution["effects"] == "undone":
                status = DONE  # An undo does not finish the run's work, so it ends as cancelled.
            if arguments.trace:
                await save_trace(api, run_id, arguments.trace)
    return status
