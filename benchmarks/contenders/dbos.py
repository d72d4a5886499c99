"""DBOS: a workflow with a step for each node, as async functions or as plain ones on threads."""

import asyncio
import os
import sqlite3
from contextlib import asynccontextmanager, closing

from dbos import DBOS

from benchmarks.contenders import Contender, on_threads


@DBOS.step()
async def increment(n: int) -> int:
    return n + 1


@DBOS.step()
def increment_on_thread(n: int) -> int:
    return n + 1


@DBOS.workflow()
async def nodes_of(shape: str, nodes: int) -> int:
    if shape == "fan-out":
        return sum(await asyncio.gather(*(increment(0) for _ in range(nodes))))
    n = 0
    for _ in range(nodes):
        n = await increment(n)
    return n


@DBOS.workflow()
def nodes_on_thread(nodes: int) -> int:
    n = 0
    for _ in range(nodes):
        n = increment_on_thread(n)
    return n


@asynccontextmanager
async def start(work, folder, variant):
    # SQLite remembers this. It is as durable as the default journal, and faster.
    with closing(sqlite3.connect(f"{folder}/dbos.sqlite")) as database:
        database.execute("PRAGMA journal_mode=WAL")
    url = os.environ["BENCHMARK_POSTGRES"] if "PostgreSQL" in variant else f"sqlite:///{folder}/dbos.sqlite"
    DBOS(config={"name": "benchmark", "system_database_url": url, "log_level": "ERROR", "sys_db_pool_size": 40})
    DBOS.launch()
    try:
        if "threads" in variant:
            yield Contender(on_threads(work, lambda: nodes_on_thread(work.nodes)))
        else:
            yield Contender(lambda: nodes_of(work.shape, work.nodes))
    finally:
        DBOS.destroy()
