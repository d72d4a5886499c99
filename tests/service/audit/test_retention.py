"""Old runs move to an archive, and stay provable."""

import asyncio
import io

import pytest

from sealflow import Sealflow, load_flow
from sealflow.flows.errors import Conflict, NotFound, Unavailable
from sealflow.service.audit.erasure import erase
from sealflow.service.audit.ledger import checkpoint_of, export
from sealflow.service.audit.retention import apply_retention
from sealflow.store.files.contents import Files
from sealflow.store.removal.retention import Archived, Retention
from sealflow.tracing import verify
from sealflow.tracing.archive import verify_archive
from tests.support.flows import chain, node
from tests.support.processes import SETTINGS, sealflow
from tests.support.runs import eventually, run_to_end, sealed_run
from tests.support.servers.s3 import running_s3
from tests.support.settings import variables_of

PLAIN = load_flow(chain(node("a", "text")))
GATE = load_flow(chain(node("gate", "human_approval", message="Go on?")))


@pytest.fixture
def installation(tmp_path, database):
    shared = SETTINGS | database() | {"SEALFLOW_RETENTION_DAYS": "0", "SEALFLOW_ARCHIVE": str(tmp_path / "archive")}
    return lambda resume_all=False, **more: Sealflow(tmp_path / "data", resume_all=resume_all, settings=shared | more)


async def exported(services):
    return io.BytesIO(b"".join([piece async for piece in await export(services, "default", "2000", "3000", None)]))


async def archive_all(services, count):
    """A run that ended in this very millisecond is not yet old."""
    archived = []

    async def all_gone():
        archived.append((await apply_retention(services)).archived)
        return sum(archived) == count

    await eventually(all_gone)


async def test_finished_runs_go_with_every_row_and_a_waiting_one_can_still_finish(installation, tmp_path):
    async with installation() as app:
        services, waiting, approved = app.runtime.services, await app.run(GATE), await app.run(GATE, id="order-7")
        await app.approve(approved.id)
        finished = await asyncio.gather(*(run_to_end(app, PLAIN, {"n": n}) for n in range(120)))
        finished.append(await sealed_run(app, approved.id))
        earlier = await checkpoint_of(services, "default")

        await archive_all(services, len(finished))

        assert {path.read_bytes() for path in tmp_path.glob("archive/*/*/*")} == {run.trace for run in finished}
        ((left,),) = await services.database.read("SELECT key FROM runs")
        for table, columns in services.database.tables().items():
            assert "run" not in columns or not await services.database.read(
                f"SELECT 1 FROM {table} WHERE run <> {left}"
            )
        with pytest.raises(NotFound, match="in the archive, as default/"):
            await app.get("order-7")
        with pytest.raises(Conflict, match="was archived"):
            await app.start(GATE, id="order-7")
        await app.approve(waiting.id)
        assert (await sealed_run(app, waiting.id)).status == "completed"
        assert verify_archive(await exported(services), services.keys, [earlier]).traces == len(finished) + 1
        newest = await services.runs.get("default", (await app.run(PLAIN)).id)
        assert newest.key > len(finished) + 1


async def test_a_run_stays_while_it_is_young_or_damaged_or_the_archive_refuses(installation, tmp_path):
    (tmp_path / "archive").write_text("a file, where a folder should be")
    async with installation() as app:
        sound, damaged = await run_to_end(app, PLAIN), await run_to_end(app, PLAIN)
        services = app.runtime.services
        with pytest.raises(Unavailable, match="cannot write to the archive"):
            await archive_all(services, 2)
        (tmp_path / "archive").unlink()
        young = await sealflow(tmp_path / "data", "archive", "--older-than", "1", **variables_of(services.config))
        assert (young.returncode, b"removed 0 run" in young.stderr) == (0, True)
        assert await app.trace(sound.id) == sound.trace

        record = await services.runs.get("default", damaged.id)
        await services.database.execute("DELETE FROM journal WHERE run = ? AND first_seq > 0", (record.key,))
        done = await sealflow(tmp_path / "data", "archive", **variables_of(services.config))
        assert (done.returncode, b"removed 1 run" in done.stderr, damaged.id.encode() in done.stderr) == (1, True, True)
        assert [path.read_bytes() for path in tmp_path.glob("archive/*/*/*")] == [sound.trace]
        assert await services.runs.find("default", damaged.id)


async def test_the_files_that_a_run_made_are_archived_with_it_and_uploads_stay(installation, tmp_path):
    async with installation() as app:
        services = app.runtime.services
        record, files = (
            await services.runs.get("default", (await app.run(PLAIN)).id),
            Files(services.database, "default"),
        )
        made = await files.put(io.BytesIO(b"a report" * 200_000), "report.txt", "text/plain", {}, record.key)
        upload = await files.put(io.BytesIO(b"an upload"), "upload.txt", "text/plain", {})
        await archive_all(services, 1)
        (kept,) = tmp_path.glob("archive/*/*/*/*")
        assert (f"sha256:{kept.name}", kept.read_bytes()) == (made.digest, b"a report" * 200_000)
        assert await files.page(10, 0) == ([upload], 1)
        assert await services.database.read("SELECT count(*) FROM file_pieces") == [(1,)]


async def test_a_run_that_is_erased_after_it_was_read_for_the_archive_is_not_removed(app):
    services = app.runtime.services
    record = await services.runs.get("default", (await app.run(PLAIN, {"name": "Ada Lovelace"})).id)
    retention = Retention(services.database)
    read = Archived(record, "a name", await retention.size_of(record))
    await erase(services, app.caller, record, (), ())
    assert await retention.remove([read]) == 0


async def test_a_server_archives_to_s3_by_itself_and_a_wrong_key_loses_nothing(installation, tmp_path):
    (tmp_path / "s3" / "traces").mkdir(parents=True)
    async with running_s3(tmp_path / "s3") as s3:
        s3["SEALFLOW_ARCHIVE"] = "s3://traces/of/sealflow"
        async with installation(**s3 | {"AWS_SECRET_ACCESS_KEY": "a-mistyped-key"}) as app:
            run = await run_to_end(app, PLAIN, {"n": 1})
            with pytest.raises(Unavailable, match="cannot use the archive"):
                await archive_all(app.runtime.services, 1)
        async with installation(resume_all=True, **s3) as app:
            services = app.runtime.services
            name = await eventually(lambda: services.runs.archived_as("default", run.id))
            kept = (tmp_path / "s3/traces/of/sealflow" / name).read_bytes()
            assert kept == run.trace
            verify(kept, services.keys)
            assert verify_archive(await exported(services), services.keys).traces == 1
