"""One action on many runs."""

from pydantic import Field

from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, Page, route
from sealflow.service.bulk.jobs import BulkRequest, ItemQuery, Jobs
from sealflow.service.replies.bulk import BulkItemList, BulkJobList, BulkPreview, OneBulkJob

_ALL = "/api/bulk-jobs"
_ONE = _ALL + "/{jobId}"


class BulkMode(Model):
    dry_run: bool = Field(False, alias="dryRun", description="Say which runs match, and do nothing.")


@route("POST", _ALL, "runner", replies={202: "The job is durable", 200: "What a dry run found"})
async def start_bulk_job(call: Call[BulkRequest, BulkMode]) -> Reply[OneBulkJob | BulkPreview]:
    """Retry, undo, cancel, pause or resume the runs that match now."""
    jobs, mode, request = Jobs(call.runtime, call.caller), call.query(), await call.body()
    if mode.dry_run:
        return Reply(await jobs.preview(request))
    return Reply[OneBulkJob]({"job": await jobs.start(request)}, 202)


@route("GET", _ALL, "runner")
async def list_bulk_jobs(call: Call[None, Page]) -> Reply[BulkJobList]:
    """The caller's bulk jobs, newest first. An administrator sees everyone's."""
    page = call.query().window
    return Reply({"jobs": await Jobs(call.runtime, call.caller).page(**page), **page})


@route("GET", _ONE, "runner")
async def read_bulk_job(call: Call) -> Reply[OneBulkJob]:
    """A bulk job, and how far it has come."""
    return Reply({"job": await Jobs(call.runtime, call.caller).get(call.path("jobId"))})


@route("GET", _ONE + "/runs", "runner")
async def list_bulk_items(call: Call[None, ItemQuery]) -> Reply[BulkItemList]:
    """What a bulk job has done to each of its runs, oldest first."""
    return Reply(await Jobs(call.runtime, call.caller).items(call.path("jobId"), call.query()))


@route("POST", _ONE + "/stop", "runner")
async def stop_bulk_job(call: Call) -> Reply[OneBulkJob]:
    """Stop a bulk job. What it has done stays done."""
    return Reply({"job": await Jobs(call.runtime, call.caller).stop(call.path("jobId"))})
