"""The commands that act on one run, or on all that match some filters."""

from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING

from sealflow.cli.arguments import DONE, Action, Arguments, Commands
from sealflow.cli.commands.flows.run import start_and_follow
from sealflow.cli.commands.runs.decide import continue_run
from sealflow.cli.inputs import read_value
from sealflow.cli.run_filters import add_filters, filters_in

if TYPE_CHECKING:
    from sealflow.service.replies.runs import RunSummary

_FOR_ONE_RUN = ("happened", "not_happened", "despite_forks", "trace")


def register(commands: Commands) -> None:
    _add(commands, "pause", pause)
    _add(commands, "resume", resume)
    _add(commands, "cancel", cancel)
    for name, action in (("undo", undo), ("retry", retry)):
        group = _add(commands, name, action).add_argument_group("for one run")
        group.add_argument("--despite-forks", action="store_true", help="go on although the run has been forked")
        group.add_argument("--trace", type=Path, metavar="FILE", help="write the new run's signed trace here")
    about = "an effect whose outcome is unknown did happen, and gave this"
    group.add_argument("--happened", action="append", default=[], metavar="NODE[=JSON]", help=about)
    group.add_argument("--not-happened", action="append", default=[], metavar="NODE", help="it did not, and runs again")


def _add(commands: Commands, name: str, action: Action) -> ArgumentParser:
    parser = commands.add(f"runs {name}", action, app=name != "pause")
    parser.add_argument("run_id", nargs="?", metavar="RUN_ID", help="one run; without it, all that match the filters")
    add_filters(parser)
    group = parser.add_argument_group("in bulk")
    group.add_argument("--dry-run", action="store_true", help="say which runs match, and do nothing")
    group.add_argument("--rate", type=float, metavar="N", help="the most runs in a second (default: 20)")
    group.add_argument("--limit", type=int, metavar="N", help="only the newest N")
    group.add_argument("--wait", action="store_true", help="until each run has ended or waits for a person")
    group.add_argument("--json", action="store_true", help="print the job")
    return parser


def _is_bulk(arguments: Arguments) -> bool:
    if not (arguments.run_id or filters_in(arguments)):
        arguments.refuse("name a run, or give at least one filter")
    if arguments.run_id and arguments.id:
        arguments.refuse("give either RUN_ID or --id")
    is_bulk = bool(filters_in(arguments) or arguments.dry_run or arguments.json)
    if is_bulk and (alone := [name for name in _FOR_ONE_RUN if getattr(arguments, name, None)]):
        arguments.refuse(f"--{alone[0].replace('_', '-')} is for one run, with no filter, --dry-run or --json")
    return is_bulk


async def _in_bulk(arguments: Arguments, action: str) -> int:
    from sealflow.cli.bulk_jobs import act_in_bulk

    return await act_in_bulk(arguments, action)


async def retry(arguments: Arguments) -> int:
    """Continue a failed or cancelled run on today's code, or all failed runs that match the filters."""
    from sealflow.service.client.api import run_path
    from sealflow.service.client.bodies import outcomes_of

    if _is_bulk(arguments):
        return await _in_bulk(arguments, "retry")
    stated = (option.partition("=") for option in arguments.happened)
    happened = {name: read_value(output, "--happened") if equals else None for name, equals, output in stated}
    request = {"outcomes": outcomes_of(happened, arguments.not_happened), "despiteForks": arguments.despite_forks}
    return await start_and_follow(arguments, run_path(arguments.run_id, "retry"), request)


async def undo(arguments: Arguments) -> int:
    """Undo the effects that a failed or cancelled run has left standing, or those of all failed runs that match."""
    from sealflow.service.client.api import run_path

    if _is_bulk(arguments):
        return await _in_bulk(arguments, "undo")
    return await start_and_follow(
        arguments, run_path(arguments.run_id, "undo"), {"despiteForks": arguments.despite_forks}, is_undo=True
    )


async def cancel(arguments: Arguments) -> int:
    """Cancel a run and wait until it is sealed, or cancel all that match the filters."""
    import asyncio

    from sealflow.cli.connection import connect
    from sealflow.cli.watching import conclude
    from sealflow.service.client.api import run_path
    from sealflow.service.replies.bulk import POLL_SECONDS

    if _is_bulk(arguments):
        return await _in_bulk(arguments, "cancel")
    async with connect(arguments) as api:
        await api.call("POST", run_path(arguments.run_id, "cancel"))
        while not ((run := await api.run(arguments.run_id))["completed_at"] or _has_stuck_undo(run)):
            await asyncio.sleep(POLL_SECONDS)
    status = conclude(run, arguments)
    return DONE if run["completed_at"] else status


def _has_stuck_undo(run: "RunSummary") -> bool:
    """Whether a cancelled run cannot end without a person, or without other code."""
    is_stalled = run["status"] == "waiting" and run["warning"]
    return bool(is_stalled) or any(request["nodeId"] == "__undo__" for request in run["waiting_for"])


async def pause(arguments: Arguments) -> int:
    """Pause a run, or all that match the filters. What is running finishes, and nothing more starts."""
    from sealflow.cli.connection import connect
    from sealflow.service.client.api import run_path

    if _is_bulk(arguments):
        return await _in_bulk(arguments, "pause")
    async with connect(arguments) as api:
        await api.call("POST", run_path(arguments.run_id, "pause"))
    return DONE


async def resume(arguments: Arguments) -> int:
    """Resume a paused run, or all that match the filters."""
    from sealflow.cli.connection import connect
    from sealflow.service.client.api import run_path

    if _is_bulk(arguments):
        return await _in_bulk(arguments, "resume")
    async with connect(arguments) as api:
        return await continue_run(api, arguments, await api.call("POST", run_path(arguments.run_id, "resume")))
