"""Makes, reads and stops bulk jobs."""

import uuid
from dataclasses import asdict
from functools import partial
from typing import Any, Self, cast

from pydantic import Field, model_validator

from sealflow.flows.errors import Conflict, NotFound, TooLarge
from sealflow.service.access.administration import administer
from sealflow.service.access.callers import Caller
from sealflow.service.audit.traces import listed
from sealflow.service.bulk.actions import ACTIONS
from sealflow.service.bulk.rights import stored_caller
from sealflow.service.bulk.working import work_on
from sealflow.service.replies.bulk import BulkAction, BulkItemList, BulkJobInfo, BulkOutcome, BulkPreview
from sealflow.service.runs.finding import RunFilter
from sealflow.service.runs.options import Options
from sealflow.service.runs.runtime import Runtime
from sealflow.store.runs.bulk_jobs import BulkJob, BulkJobs
from sealflow.store.runs.records import Runs
from sealflow.tracing.lines import timestamp

MAX_RUNS = 100_000
_PREVIEWED = 20


class BulkRequest(Options):
    action: BulkAction
    filter: RunFilter = Field(description="The filters of the list of runs. At least one is needed.")
    rate: float = Field(20, ge=0.001, le=1000, description="The most runs to act on in a second.")
    limit: int | None = Field(None, ge=1, le=MAX_RUNS, description="Only this many, the newest.")

    @model_validator(mode="after")
    def _is_narrowed(self) -> Self:
        given = self.filter.model_dump(exclude_defaults=True)
        if all(value == "" for value in given.values()) and "id" not in self.filter.model_fields_set:
            raise ValueError("say which runs are meant, with at least one filter")
        statuses = ACTIONS[self.action].statuses
        if self.filter.status not in (None, *statuses):
            raise ValueError(f"{self.action} is for runs whose status is one of: {', '.join(statuses)}")
        return self

    def for_audit_log(self) -> dict[str, Any]:
        """Return the request without its labels' values and its search words, as the audit log cannot be erased."""
        described = self.model_dump(mode="json", exclude_defaults=True)
        if self.filter.label:
            described["filter"]["label"] = [pair.partition("=")[0] for pair in self.filter.label]
        if self.filter.search:
            described["filter"]["search"] = True
        return described


class ItemQuery(Options):
    outcome: BulkOutcome | None = None
    limit: int = Field(100, ge=1, le=1000)
    cursor: int = Field(0, ge=0, lt=2**62, description="The `next_cursor` of the page before.")


def _describe(job: BulkJob) -> BulkJobInfo:
    return cast(
        BulkJobInfo, {name: value for name, value in asdict(job).items() if name in BulkJobInfo.__annotations__}
    )


class Jobs:
    """The bulk jobs of one caller, who sees their own. An administrator sees all of the tenant's."""

    def __init__(self, runtime: Runtime, caller: Caller) -> None:
        self._runtime, self._services, self._caller = runtime, runtime.services, caller
        self._store = BulkJobs(runtime.services.database)
        self._visibility = caller.visibility(runtime.services.database)
        self._runs = Runs(runtime.services.database, self._visibility)

    async def _select(self, request: BulkRequest) -> tuple[list[int], dict[str, Any]]:
        """Return the keys of the runs that a request is about, and the conditions that found them."""
        wanted = await request.filter.conditions(self._services, self._caller.tenant)
        action = ACTIONS[request.action]
        given = {name: value for name, value in wanted.items() if value is not None}
        wanted = {"status": list(action.statuses), **action.defaults, **given}
        keys = await self._runs.keys(self._caller.tenant, limit=request.limit or MAX_RUNS + 1, **wanted)
        if len(keys) > MAX_RUNS:
            raise TooLarge(f"more than {MAX_RUNS:,} runs match: narrow the filters, or give a limit")
        return keys, wanted

    async def preview(self, request: BulkRequest) -> BulkPreview:
        keys, wanted = await self._select(request)
        runs, _ = await self._runs.page(self._caller.tenant, limit=min(len(keys), _PREVIEWED), **wanted)
        return {"total": len(keys), "executions": await listed(self._services, self._caller.tenant, runs)}

    async def start(self, request: BulkRequest) -> BulkJobInfo:
        """Fix the set of runs, and begin to work through it."""
        caller, (keys, _) = self._caller, await self._select(request)
        job = BulkJob(
            key=0,
            tenant=caller.tenant,
            id=str(uuid.uuid4()),
            action=request.action,
            rate=request.rate,
            created_by=caller.user_id,
            created_at=timestamp(),
            caller=await stored_caller(self._services.database, caller),
            worker=(await self._runtime.worker()).lease.worker,
            total=len(keys),
        )
        details = {"jobId": job.id, "total": job.total, **request.for_audit_log()}
        await administer(self._services, caller, "bulk_job.created", details, partial(job.insert, keys))
        work_on(self._runtime, job)
        return _describe(job)

    async def _find(self, job_id: str) -> BulkJob:
        job = await self._store.find(self._caller.tenant, job_id)
        if job is None or not (self._caller.has("admin") or job.created_by == self._caller.user_id):
            raise NotFound(f"there is no bulk job '{job_id}'")
        return job

    async def get(self, job_id: str) -> BulkJobInfo:
        return _describe(await self._find(job_id))

    async def page(self, *, limit: int, offset: int) -> list[BulkJobInfo]:
        whose = None if self._caller.has("admin") else self._caller.user_id or ""
        return [*map(_describe, await self._store.page(self._caller.tenant, whose, limit=limit, offset=offset))]

    async def items(self, job_id: str, query: ItemQuery) -> BulkItemList:
        job = await self._find(job_id)
        rows = await self._store.items(job, self._visibility, query.outcome, limit=query.limit, cursor=query.cursor)
        return {
            "runs": [
                {"execution_id": run_id, "outcome": outcome, "new_execution_id": new_run_id, "message": message}
                for _, run_id, outcome, new_run_id, message in rows
            ],
            "next_cursor": rows[-1][0] if len(rows) == query.limit else None,
        }

    async def stop(self, job_id: str) -> BulkJobInfo:
        """Stop a job. The run that it is acting on at this moment is the last."""
        job = await self._find(job_id)
        if job.status == "completed":
            raise Conflict(f"bulk job '{job_id}' has already completed")
        if job.status == "running":
            await administer(self._services, self._caller, "bulk_job.stopped", {"jobId": job.id}, job.end("stopped"))
        return await self.get(job_id)
