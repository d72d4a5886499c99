"""Checks what a server would need, with this process's settings. The checks create no key, folder or run."""

import io
import os
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sealflow.activities.programs import find_program
from sealflow.activities.registry import DEFAULT
from sealflow.activities.services import check_keys
from sealflow.flows.errors import SealflowError
from sealflow.service.audit.archives import archive_of
from sealflow.service.operations.copies import MIGRATED_FILE, opened
from sealflow.service.operations.installation import has_database, require_keys, scratch_installation
from sealflow.service.telemetry.watching import span_endpoint
from sealflow.service.temporal.embedded import TEMPORAL_PROGRAM
from sealflow.settings.config import Config
from sealflow.store.db.database import Database, Transaction
from sealflow.store.keys.roots.worker_keys import CertifiedKeys, keys_of_process
from sealflow.store.keys.signing_keys import check_open_runs, published_keys
from sealflow.store.leases import living_workers
from sealflow.store.runs.records import Runs

_MIN_FREE_BYTES = 2**30
_MAX_SKEW_SECONDS = 2


class Finding(NamedTuple):
    subject: str
    ok: bool
    detail: str


async def examine(data_dir: Path | None) -> AsyncIterator[Finding]:
    config, problems, warnings = Config.examine(data_dir)
    yield Finding("settings", not problems, "; ".join([*problems, *warnings]) or "each is known, and has a valid value")
    yield await _finding("packages", _packages)
    yield await _finding("data folder", partial(_data_folder, config))
    async with AsyncExitStack() as stack:
        try:
            # What a first start would make is tried in a folder that is thrown away.
            folder = config if has_database(config) else stack.enter_context(scratch_installation(config))
            database = await stack.enter_async_context(opened(config.database_url, folder.data_dir))
        except (SealflowError, OSError) as error:
            yield Finding("database", False, str(error))
        else:
            for subject, check in (("database", _database), ("keys", _keys), ("runs", _runs)):
                yield await _finding(subject, partial(check, config, database))
    for subject, outside in (("Temporal", _temporal), ("retention", _retention), ("spans", _spans)):
        yield await _finding(subject, partial(outside, config))


async def _finding(subject: str, check: Callable[[], Awaitable[str]]) -> Finding:
    try:
        return Finding(subject, True, await check())
    except (SealflowError, OSError) as error:
        return Finding(subject, False, str(error))


async def _packages() -> str:
    DEFAULT.check()
    return "those that add tools, node types or providers can all be loaded"


async def _data_folder(config: Config) -> str:
    nearest = next(folder for folder in (config.data_dir, *config.data_dir.parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise SealflowError(f"{nearest} is not a folder that can be written to: give another --data-dir")
    if (free := shutil.disk_usage(nearest).free) < _MIN_FREE_BYTES:
        fix = "make room, or set SEALFLOW_RETENTION_DAYS"
        raise SealflowError(f"{config.data_dir} has only {free // 2**20} MiB free: {fix}")
    if (old := config.data_dir / MIGRATED_FILE).exists():
        raise SealflowError(f"{old} holds all that was moved to PostgreSQL, and erasures do not reach it: delete it")
    return f"{config.data_dir}, with {free // 2**30} GiB free"


async def _database(config: Config, database: Database) -> str:
    if database.dialect == "sqlite":
        return "SQLite, in the data folder" if has_database(config) else "none yet: the first start makes one"
    sql = "SELECT current_setting('server_version'), current_setting('fsync'), extract(epoch FROM clock_timestamp())"
    await database.read("SELECT 1")
    before = time.time()
    ((version, fsync, clock),) = await database.read(sql)
    after = time.time()
    if fsync != "on":
        raise SealflowError("PostgreSQL has fsync off, so a loss of power would lose finished work: turn it on")
    if (skew := max(before - clock, clock - after)) > _MAX_SKEW_SECONDS:
        raise SealflowError(f"this machine's clock is {skew:.0f} s from PostgreSQL's, and leases need them in step")
    return f"PostgreSQL {version}, which answers in {(after - before) * 1000:.1f} ms"


async def _keys(config: Config, database: Database) -> str:
    if not await published_keys(database):
        with scratch_installation(config) as first:
            await database.write(partial(check_keys, first, keys_of_process(first, create=True)))
        return "none has signed yet: the first start generates those that no variable gives"
    require_keys(config)
    keys = keys_of_process(config, create=False)

    def check(transaction: Transaction) -> None:
        check_keys(config, keys, transaction)
        check_open_runs(keys, transaction)

    await database.write(check)
    signer = (
        f"the root key {keys.root.public.key_id}" if isinstance(keys, CertifiedKeys) else f"key {keys.public.key_id}"
    )
    return f"{signer} signs, and the database and every running process agree"


async def _runs(config: Config, database: Database) -> str:
    living = await database.write(partial(living_workers, config.workers_dir))
    counts = await Runs(database).count_open()
    if not living and (stalled := counts.get("pending", 0) + counts.get("running", 0)):
        raise SealflowError(f"{stalled} run(s) have work to do, and no process is running: start `sealflow serve`")
    return f"{sum(counts.values())} open, and {len(living)} process(es) running"


async def _temporal(config: Config) -> str:
    if address := config.temporal_address:
        from sealflow.service.temporal.polling import connect

        return f"{address}, namespace '{(await connect(address, config)).namespace}'"
    return f"embedded, from {await find_program(config, *TEMPORAL_PROGRAM)}"


async def _retention(config: Config) -> str:
    if config.retention_days is None:
        return "off: runs are kept for ever"
    archive = archive_of(config)
    archive.put(".doctor", io.BytesIO(b"sealflow can write here\n"))
    with closing(archive.open(".doctor")):
        return f"after {config.retention_days:g} days, to {config.archive}"


async def _spans(config: Config) -> str:
    return "exported over OTLP" if span_endpoint(config.env) else "off"
