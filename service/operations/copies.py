"""Backup, restore and the move to PostgreSQL: three uses of one copy. A backup is a small data folder."""

import hashlib
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from msgspec.structs import replace

from sealflow.flows.errors import SealflowError
from sealflow.service.audit.archives import sync
from sealflow.service.operations.installation import require_embedded
from sealflow.settings.config import Config, key_files
from sealflow.settings.kinds import Secret
from sealflow.settings.private_files import create_private
from sealflow.store.audit.ledger import append_to_ledger
from sealflow.store.db.copying import copy_store, require_empty
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.opening import SQLITE_FILE, open_database
from sealflow.store.leases import living_workers
from sealflow.store.runs.bulk_jobs import BulkJobs
from sealflow.store.runs.records import SELECT_RUNS, RunRecord

_CHECKSUM_FILE = f"{SQLITE_FILE}.sha256"
MIGRATED_FILE = f"{SQLITE_FILE}.migrated"


@asynccontextmanager
async def opened(url: Secret | None, folder: Path) -> AsyncIterator[Database]:
    database = open_database(url, folder)
    try:
        yield database
    finally:
        await database.close()


def _checksum(folder: Path) -> str:
    """Return the database file's checksum, in the format of `sha256sum`."""
    with (folder / SQLITE_FILE).open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {SQLITE_FILE}\n"


def _require_stopped(config: Config, transaction: Transaction) -> None:
    if living := living_workers(config.workers_dir, transaction):
        raise SealflowError(f"{len(living)} sealflow process(es) are using this database: stop them first")


async def back_up(config: Config, destination: Path) -> int:
    """Back up a live installation, and return the number of runs. `destination` appears only once it is complete."""
    url, destination = config.database_url, destination.absolute()
    if not url:
        require_embedded(config)
    if destination.exists():
        raise SealflowError(f"{destination} exists, and is never overwritten: name a new folder")
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=destination.parent) as drafts:
        draft = Path(drafts, "draft")
        draft.mkdir(mode=0o700)
        async with opened(url, config.data_dir) as source, opened(None, draft) as target:
            runs = copy_store(source, target)
        (draft / SQLITE_FILE).with_suffix(".lock").unlink()
        (draft / _CHECKSUM_FILE).write_text(_checksum(draft))
        for key_file in key_files(config.data_dir):
            shutil.copy(key_file, draft)
        for path in (*draft.iterdir(), draft):
            sync(path)
        draft.rename(destination)
    sync(destination.parent)
    return runs


async def restore(config: Config, backup: Path, *, resume: bool = False) -> int:
    """Restore a backup into an empty database, and return the number of runs.

    Unless `resume`, open runs are paused and bulk jobs are stopped.
    """
    if not (backup / _CHECKSUM_FILE).exists():
        raise SealflowError(f"{backup} is not a backup: give a folder that `sealflow backup` made")
    for key_file in key_files(backup):
        if (own := config.data_dir / key_file.name).exists() and own.read_bytes() != key_file.read_bytes():
            raise SealflowError(f"{own} is not the backup's, and is never overwritten: give a new data folder")
    config.make_data_dir()
    with tempfile.TemporaryDirectory(prefix=".restore-", dir=config.data_dir) as name:
        # Opening an earlier release's backup upgrades it, so that is done to a copy.
        scratch = Path(shutil.copyfile(backup / SQLITE_FILE, Path(name, SQLITE_FILE))).parent
        if _checksum(scratch).encode().split() != (backup / _CHECKSUM_FILE).read_bytes().split():
            raise SealflowError(f"{backup / SQLITE_FILE} does not match its checksum: it is damaged or incomplete")
        async with opened(None, scratch) as source, opened(config.database_url, config.data_dir) as target:
            target.transact(lambda transaction: require_empty(target, transaction))
            if not resume and (open_runs := await _open_runs(source)):
                from sealflow.service.operations.pausing import pause_runs

                for key_file in (*key_files(config.data_dir), *key_files(backup)):
                    shutil.copy(key_file, scratch)
                await pause_runs(replace(config, data_dir=scratch, database_url=None), open_runs)
            # A job may have gone on after the backup, and would now do the same again.
            for job in () if resume else await BulkJobs(source).running():
                await source.write(job.end("stopped"))
            await _make_temporal_forget(config, source)
            for key_file in key_files(backup):
                sync(Path(shutil.copyfile(key_file, create_private(config.data_dir / key_file.name))))
            sync(config.data_dir)
            return copy_store(source, target, _note_restore)


def _note_restore(transaction: Transaction) -> None:
    for (tenant,) in transaction.execute("SELECT tenant FROM ledger UNION SELECT tenant FROM runs"):
        append_to_ledger(transaction, tenant, "restore", {})


async def _make_temporal_forget(config: Config, restored: Database) -> None:
    """Reset Temporal, which has seen longer journals and would treat the restored ones as rolled back.

    A marker in the database would not do, as whoever rolls a journal back could write that marker too.
    """
    if (address := config.temporal_address) is None:
        if (embedded := config.data_dir / "temporal").exists():
            shutil.rmtree(embedded)
        return
    from sealflow.service.temporal.polling import connect
    from sealflow.service.temporal.resetting import reset_workflows

    await reset_workflows(await connect(address, config), config, await _open_runs(restored))


async def _open_runs(database: Database) -> list[RunRecord]:
    return [RunRecord(*row) for row in await database.read(f"{SELECT_RUNS} WHERE ended_at IS NULL")]


async def migrate(config: Config) -> int:
    """Move the data folder's database to PostgreSQL. Returns the number of runs."""
    if not (url := config.database_url):
        raise SealflowError("name the empty PostgreSQL database to move to, in --to or SEALFLOW_DATABASE_URL")
    require_embedded(config)
    async with opened(None, config.data_dir) as source, opened(url, config.data_dir) as target:

        def move(holding_writers_off: Transaction) -> int:
            _require_stopped(config, holding_writers_off)
            return copy_store(source, target)

        runs = source.transact(move)
    # A process that is started without the URL must not carry the open runs on a second time.
    (config.data_dir / SQLITE_FILE).rename(config.data_dir / MIGRATED_FILE)
    sync(config.data_dir)
    return runs
