"""What the Python client and the command line both know of the routes for bulk jobs."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from sealflow.service.client.api import job_path
from sealflow.service.replies.bulk import BulkItem, BulkItemList

JOBS = job_path()


async def items_of(call: Callable[..., Awaitable[Any]], job_id: str, outcome: str | None) -> AsyncIterator[BulkItem]:
    cursor: int | None = 0
    while cursor is not None:
        page: BulkItemList = await call("GET", job_path(job_id, "runs"), outcome=outcome, cursor=cursor, limit=1000)
        for item in page["runs"]:
            yield item
        cursor = page["next_cursor"]
