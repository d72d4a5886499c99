"""Works through bulk jobs. The process that makes a job works on it, and a server continues that of a dead one."""

import asyncio
import logging
import time
from functools import partial

from sealflow.flows.errors import Conflict, NotFound, QueueFull, SealflowError, Unavailable
from sealflow.replay.retrying import UndosBegun
from sealflow.service.access.callers import Caller
from sealflow.service.bulk.actions import ACTIONS
from sealflow.service.bulk.rights import current_caller
from sealflow.service.runs.retries import NothingToUndo
from sealflow.service.runs.runtime import Runtime
from sealflow.store.db.database import Write
from sealflow.store.runs.bulk_jobs import BulkJob, BulkJobs
from sealflow.store.runs.continuations import AlreadyContinued
from sealflow.store.runs.records import Runs
from sealflow.supervision.supervisor import Healthy

_log = logging.getLogger(__name__)
_FULL_QUEUE_SECONDS = 1
_MESSAGE_LENGTH = 1000


def work_on(runtime: Runtime, job: BulkJob) -> None:
    runtime.keep_running("bulk_jobs", job.id, partial(_work, runtime, job.tenant, job.id))


async def continue_jobs(runtime: Runtime, only: str | None = None) -> None:
    """Take over the jobs whose workers are gone, or `only` the one of that id."""
    jobs, lease = BulkJobs(runtime.services.database), (await runtime.worker()).lease
    running = [job for job in await jobs.running() if only in (None, job.id)]
    living = await lease.alive() if running else {}
    for job in running:
        # A job may be this worker's without its knowing, if the reply to that commit was lost.
        if job.worker == lease.worker or (job.worker not in living and await jobs.take_over(job, lease.worker)):
            work_on(runtime, job)


async def _work(runtime: Runtime, tenant: str, job_id: str, healthy: Healthy) -> None:
    database, worker = runtime.services.database, (await runtime.worker()).lease.worker
    jobs = BulkJobs(database)
    while (job := await jobs.find(tenant, job_id)) and job.status == "running" and job.worker == worker:
        began, caller, run = time.monotonic(), await current_caller(database, job.caller), await jobs.next_run(job)
        if run is None or not caller.has("runner"):
            await database.write(job.end("stopped" if run else "completed"))
            return
        try:
            await database.write(await _act(runtime, job, caller, *run))
        except QueueFull:
            await asyncio.sleep(_FULL_QUEUE_SECONDS)
        healthy()
        if await jobs.next_run(job):
            await asyncio.sleep(began + 1 / job.rate - time.monotonic())


async def _act(runtime: Runtime, job: BulkJob, caller: Caller, run_key: int, run_id: str) -> Write:
    """Act on one run, and return the write that records the outcome. An error that is raised will pass."""
    database, action = runtime.services.database, ACTIONS[job.action]
    runs = Runs(database, caller.visibility(database))
    try:
        run = await runs.get(job.tenant, run_id)
        new_run_id = await action.perform(runtime, caller, run, job.settle(run_key, "done"))
    except (QueueFull, Unavailable):
        raise
    except SealflowError as error:
        now = await runs.find(job.tenant, run_id)
        is_needless = isinstance(error, Conflict | NotFound) and (now is None or now.status not in action.statuses)
        is_needless |= isinstance(error, AlreadyContinued | NothingToUndo | UndosBegun)
        message = str(error)[:_MESSAGE_LENGTH].replace("\0", "")
        return job.settle(run_key, "skipped" if is_needless else "failed", message=message)
    except Exception:
        _log.exception("bulk job %s could not %s run %s", job.id, job.action, run_id)
        return job.settle(run_key, "failed", message="an internal error: the server's log has the cause")
    return job.settle(run_key, "done", new_run_id)
