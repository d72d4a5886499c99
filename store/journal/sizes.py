"""Tells a large journal from a small one without reading it."""

from sealflow.flows.values import LARGE_BYTES
from sealflow.store.db.database import Database
from sealflow.store.journal.feed import Chunk
from sealflow.store.runs.records import RunRecord

_LARGE_BYTES = 1024 * 1024
_MOST_COMMITS = 2000
_SIZE = (
    "SELECT count(*), coalesce(sum(size), 0) "
    f"FROM (SELECT length(lines) AS size FROM journal WHERE run = ? LIMIT {_MOST_COMMITS}) AS commits"
)


async def is_large_run(database: Database, run: RunRecord) -> bool:
    ((commits, size),) = await database.read(_SIZE, (run.key,))
    return bool(commits == _MOST_COMMITS or size > _LARGE_BYTES)


def is_large_page(page: list[Chunk]) -> bool:
    return sum(len(chunk.lines) for chunk in page) > LARGE_BYTES
