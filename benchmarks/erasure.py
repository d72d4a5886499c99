"""How long commits take while one run is erased. The arguments are the sizes of the stores, in MiB."""

import asyncio
import multiprocessing
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from sealflow import Sealflow, load_flow
from sealflow.service.access.callers import Caller
from sealflow.service.audit.erasure import erase
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.opening import SQLITE_FILE, open_database
from tests.support.flows import chain

_MIB = 1024 * 1024
_FILLER = 1_000_000_000
_QUIET_SECONDS = 30
_ROWS = (
    "WITH RECURSIVE n(i) AS (VALUES (0) UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?) "
    "INSERT INTO journal SELECT ? + i / 4, i % 4, i % 4 + 1, randomblob(32), randomblob(?) FROM n"
)
Timings = list[float]


def _fill(number: int, transaction: Transaction) -> None:
    """Add 16 MiB to the journal: half in commits of 2 KiB, and half in commits of 1 MiB."""
    transaction.execute(_ROWS, (4096, _FILLER + 2048 * number, 1950))
    transaction.execute(_ROWS, (8, _FILLER + 2048 * number + 1024, _MIB))


async def _time_commits(database: Database, until: Path) -> Timings:
    """Append to a journal a hundred times a second, until that file exists."""
    run, timings = 2 * _FILLER + secrets.randbelow(_FILLER), Timings()
    while not until.exists():
        began = time.perf_counter()
        await database.append((run, len(timings), len(timings) + 1, b"mac", os.urandom(1000)))
        timings.append(time.perf_counter() - began)
        await asyncio.sleep(0.01)
    return timings


def _time_commits_elsewhere(folder: Path, until: Path) -> Timings:
    return asyncio.run(_time_commits(open_database(None, folder), until))


async def _report(
    name: str, work: Awaitable[object], database: Database, folder: Path, pool: ProcessPoolExecutor
) -> None:
    until, began = folder.with_name(name), time.perf_counter()
    elsewhere = asyncio.wrap_future(pool.submit(_time_commits_elsewhere, folder, until))
    here = asyncio.create_task(_time_commits(database, until))
    try:
        await work
    finally:
        until.touch()
    print(f"  {name}: {time.perf_counter() - began:.0f} s, at a load of {os.getloadavg()[0]:.1f}")
    for where, timings in (("this process", sorted(await here)), ("another process", sorted(await elsewhere))):
        p50, p99, longest = (1000 * timings[int(share * (len(timings) - 1))] for share in (0.5, 0.99, 1))
        slow = sum(seconds > 0.1 for seconds in timings)
        figures = f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, longest {longest:.0f} ms, {slow} over 100 ms"
        print(f"    {len(timings):,} commits in {where}: {figures}", flush=True)


async def measure(folder: Path, mib: int, pool: ProcessPoolExecutor) -> None:
    async with Sealflow(folder) as app:
        services, marker = app.runtime.services, secrets.token_hex(16)
        run = await app.run(load_flow(chain()), {"text": marker * 1000})
        for number in range(mib // 16):
            await services.database.write(partial(_fill, number))
        print(f"a store of {(folder / SQLITE_FILE).stat().st_size / _MIB:,.0f} MiB")
        await _report("before", asyncio.sleep(_QUIET_SECONDS), services.database, folder, pool)
        erasing = erase(services, Caller(), await services.runs.get("default", run.id), (), ())
        await _report("erasing", erasing, services.database, folder, pool)
        # Another process searches, as closing the file here would drop SQLite's locks.
        search = subprocess.run(["grep", "-laF", marker, *folder.glob(f"{SQLITE_FILE}*")], check=False)
        size = (folder / SQLITE_FILE).stat().st_size / _MIB
        print(f"  the file has {size:,.0f} MiB, and {'no copy' if search.returncode == 1 else 'A COPY'} of the run")


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other_process:
        for size in map(int, sys.argv[1:] or [2048]):
            with tempfile.TemporaryDirectory() as name:
                asyncio.run(measure(Path(name, "data"), size, other_process))
