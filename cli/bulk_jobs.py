"""Starts a bulk job, and follows it at the terminal."""

import asyncio
from collections import Counter
from contextlib import suppress
from typing import Any

from tqdm import tqdm  # type: ignore[import-untyped]

from sealflow.cli.arguments import DONE, FAILED, Arguments
from sealflow.cli.connection import connect
from sealflow.cli.listing import print_rows
from sealflow.cli.output import print_json, say
from sealflow.cli.run_filters import RUN_COLUMNS, filters_in
from sealflow.flows.errors import SealflowError
from sealflow.service.client.api import Api, job_path
from sealflow.service.client.bodies import bulk_request
from sealflow.service.client.bulk import JOBS, items_of
from sealflow.service.replies.bulk import POLL_SECONDS, BulkJobInfo, BulkPreview

_SHOWN_FAILURES = 20
_UNDER_WAY = ("pending", "running", "waiting")


async def act_in_bulk(arguments: Arguments, action: str) -> int:
    own = {"rate": arguments.rate, "limit": arguments.limit}
    request = bulk_request(
        action, filters_in(arguments) | own | ({"id": [arguments.run_id]} if arguments.run_id else {})
    )
    async with connect(arguments, will_run=not arguments.dry_run) as api:
        if arguments.dry_run:
            return _show_preview(arguments, action, await api.call("POST", JOBS, request, dryRun="true"))
        job = (await api.call("POST", JOBS, request))["job"]
        say(f"job {job['id']}: {action} {job['total']:,} runs")
        job = await _follow(api, job)
        status = await _summarise(api, job)
        # Without a server, the runs go on only for as long as this command does.
        if (arguments.wait or api.is_own) and action != "pause":
            status = max(status, await _wait_for_runs(api, job))
    if arguments.json:
        print_json(job)
    return status


def _show_preview(arguments: Arguments, action: str, preview: BulkPreview) -> int:
    if arguments.json:
        print_json(preview)
    else:
        print_rows(preview["executions"], RUN_COLUMNS)
    more = preview["total"] - len(preview["executions"])
    say(f"would {action} {preview['total']:,} runs" + (f", of which {more:,} are not shown" if more > 0 else ""))
    return DONE


def _bar(total: int, description: str) -> Any:
    """A progress bar, which is shown only at a terminal."""
    return tqdm(total=total, desc=description, unit="run", disable=None)


async def _follow(api: Api, job: BulkJobInfo) -> BulkJobInfo:
    try:
        with _bar(job["total"], job["action"]) as bar:
            while job["status"] == "running":
                await asyncio.sleep(POLL_SECONDS)
                job = (await api.call("GET", job_path(job["id"])))["job"]
                bar.update(job["done"] + job["skipped"] + job["failed"] - bar.n)
    except asyncio.CancelledError:
        # Whoever presses Ctrl-C wants no more runs to be touched.
        with suppress(SealflowError):
            say(summary_of((await api.call("POST", job_path(job["id"], "stop")))["job"]))
        raise
    except SealflowError:
        say(f"the job goes on with the next server: `sealflow jobs show {job['id']}`")
        raise
    return job


def summary_of(job: BulkJobInfo) -> str:
    counts = {"done": job["done"], "skipped": job["skipped"], "failed": job["failed"]}
    if left := job["total"] - sum(counts.values()):
        counts["left"] = left
    return f"{job['action']} {job['status']}: " + ", ".join(f"{count:,} {name}" for name, count in counts.items())


async def _summarise(api: Api, job: BulkJobInfo) -> int:
    failures = await api.call("GET", job_path(job["id"], "runs"), outcome="failed", limit=_SHOWN_FAILURES)
    for item in failures["runs"]:
        say(f"{item['execution_id']}: {item['message']}")
    if job["failed"] > _SHOWN_FAILURES:
        say(f"for the rest: `sealflow jobs runs {job['id']} --outcome failed`")
    say(summary_of(job))
    return DONE if job["status"] == "completed" and not job["failed"] else FAILED


async def _wait_for_runs(api: Api, job: BulkJobInfo) -> int:
    """Wait until each run that the job acted on, or started, has ended or waits for a person."""
    statuses = Counter[str]()
    with _bar(job["done"], "waiting") as bar:
        async for item in items_of(api.call, job["id"], "done"):
            run_id = item["new_execution_id"] or item["execution_id"]
            # A run's warning says that no process has its code, so it will not go on.
            while (run := await api.run(run_id))["status"] in _UNDER_WAY and not run["warning"]:
                await asyncio.sleep(POLL_SECONDS)
            if run["warning"]:
                say(f"{run_id}: {run['warning']}")
            statuses[run["status"]] += 1
            bar.update()
    if statuses:
        say("the runs are now: " + ", ".join(f"{count:,} {status}" for status, count in statuses.most_common()))
    return FAILED if statuses["failed"] else DONE
