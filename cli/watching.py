"""Follows a run at the terminal."""

import asyncio
import shlex
import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from sealflow.cli.arguments import DONE, FAILED, WAITING, Arguments
from sealflow.cli.asking import ask, at_a_terminal, explain
from sealflow.cli.awaited import requests_among
from sealflow.cli.output import say
from sealflow.cli.progress import progress_line
from sealflow.flows.errors import SealflowError
from sealflow.flows.values import decode
from sealflow.service.client.api import Api, run_path
from sealflow.service.replies.requests import AnyRequest
from sealflow.service.replies.runs import RunSummary


async def watch(api: Api, run_id: str, *, owned: bool = True) -> RunSummary:
    """Show a run's progress until it has ended or waits for a person. Returns the run.

    If it is `owned` by this command, Ctrl-C cancels it, and the person at the terminal is asked what it waits for.
    """
    interrupted, shown_up_to = asyncio.Event(), -1
    with _cancel_on_interrupt(api, run_id, interrupted) if owned else nullcontext():
        while True:
            async for line in api.lines(run_path(run_id, "stream"), until="waiting"):
                event = decode(line)
                if event.get("seq", -1) > shown_up_to:
                    shown_up_to = event["seq"]
                    if shown := progress_line(event):
                        say(shown)
            execution = await api.run(run_id)
            if execution["status"] in ("pending", "running", "waiting"):
                continue  # Someone else has answered already.
            asks = owned and at_a_terminal() and execution["status"] != "paused"
            if not (asks and await _ask_any(api, requests_among(execution["waiting_for"]), interrupted)):
                return execution


async def _ask_any(api: Api, waiting: list[AnyRequest], interrupted: asyncio.Event) -> bool:
    """Ask about each request in turn. Returns whether one was answered, or the run was cancelled."""
    for request in waiting:
        tasks = [asyncio.create_task(work) for work in (ask(api, request), interrupted.wait())]
        done, unfinished = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in unfinished:
            task.cancel()
        if done.pop().result():
            return True
    return False


@contextmanager
def _cancel_on_interrupt(api: Api, run_id: str, cancelled: asyncio.Event) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    requests: list[asyncio.Task[None]] = []

    async def cancel() -> None:
        with suppress(SealflowError):  # The run has already ended.
            await api.call("POST", run_path(run_id, "cancel"))
        cancelled.set()

    def interrupted() -> None:
        say("cancelling; press Ctrl-C again to leave at once")
        loop.remove_signal_handler(signal.SIGINT)
        requests.append(loop.create_task(cancel()))

    loop.add_signal_handler(signal.SIGINT, interrupted)
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGINT)


async def save_trace(api: Api, run_id: str, path: Path) -> None:
    with path.open("wb") as file:
        async for piece in api.download(run_path(run_id, "trace")):
            file.write(piece)


def conclude(execution: RunSummary, arguments: Arguments) -> int:
    """Say how a run stands, and give the exit status for that."""
    run_id, status = execution["id"], execution["status"]
    if status == "failed":
        where = f" at node '{execution['error_node_id']}'" if execution["error_node_id"] else ""
        say(f"run {run_id} failed{where}: {execution['error']}")
    else:
        say(f"run {run_id} {status}")
    options = [("--data-dir", arguments.data_dir), ("--url", arguments.url), *(("--app", app) for app in arguments.app)]
    options.append(("--tenant", arguments.tenant))
    given = "".join(f" {option} {shlex.quote(value)}" for option, value in options if value)
    explain(execution, given)
    if child := execution["continued_by"]:
        say(f"its {child['kind']} is run {child['id']}")
    elif execution["effects"] == "undone":
        say("its effects have been undone")
    elif execution["effects"] == "standing":
        say("its effects still stand")
        # No retry builds on a run whose undos have begun.
        for command in ("undo",) if "__undo__" in execution["node_outputs"] else ("retry", "undo"):
            say(f"  sealflow runs {command} {shlex.quote(run_id)}{given}")
    return {"completed": DONE, "failed": FAILED, "cancelled": FAILED}.get(status, WAITING)
