"""Backup, restore, and the move to PostgreSQL."""

import asyncio
import json
import random
from contextlib import asynccontextmanager

import pytest

from sealflow import Sealflow, load_flow
from sealflow.flows.errors import SealflowError
from sealflow.service.access.callers import Caller
from sealflow.service.api.listening import listen
from sealflow.service.api.server import serving
from sealflow.service.audit.ledger import checkpoint_of
from sealflow.service.operations.copies import back_up, migrate, opened, restore
from sealflow.service.temporal.embedded import EmbeddedTemporal
from sealflow.settings.config import Config
from sealflow.store.audit.ledger import Ledger
from tests.support.flows import chain, node
from tests.support.http import Client, new_session
from tests.support.processes import SETTINGS, sealflow
from tests.support.runs import eventually, run_to_end, sealed_run
from tests.support.settings import variables_of
from tests.support.stand_ins.knowledge import embedding_server, upload

GATES = load_flow(chain(*(node(name, "human_approval", message=name) for name in ("first", "second"))))
GENERATED_KEYS = SETTINGS | {"SIGNING_SECRET": ""}


async def asked(app, run_id, message):
    async def is_asked():
        return [request["message"] for request in (await app.get(run_id)).waiting_for] == [message]

    await eventually(is_asked)


async def approve_both(app, run_id):
    for gate in ("first", "second"):
        await asked(app, run_id, gate)
        await app.approve(run_id)
    assert (await sealed_run(app, run_id)).status == "completed"


async def test_an_embedded_installation_moves_to_postgresql_with_all_that_it_had(tmp_path, postgres):
    url = postgres.new_database().url
    async with Sealflow(tmp_path, settings=GENERATED_KEYS) as app:
        done, waiting = await run_to_end(app, chain(), {"n": 1}), await app.run(GATES)
        services = app.runtime.services
        await services.database.write(services.vault.put("default", "secret/bank", "a value"))
        before = await checkpoint_of(services, "default")
        refused = await sealflow(tmp_path, "migrate", "--to", url)
        assert (refused.returncode, b"stop them first" in refused.stderr) == (2, True)
    assert b"moved 2 run(s)" in (await sealflow(tmp_path, "migrate", "--to", url)).stderr
    assert not (tmp_path / "sealflow.db").exists()

    async with Sealflow(tmp_path, resume_all=True, settings=GENERATED_KEYS | {"SEALFLOW_DATABASE_URL": url}) as app:
        services = app.runtime.services
        assert await app.trace(done.id) == done.trace
        assert await services.vault.get("default", "secret/bank") == "a value"
        await approve_both(app, waiting.id)
        assert (await run_to_end(app, chain(), {"n": 2})).output == {"n": 2}
        assert (await checkpoint_of(services, "default")).size == before.size + 3
        assert (await Ledger(services.database).roots("default", [(0, before.size)]))[0].hex() == before.root


async def test_a_restored_journal_that_is_shorter_than_temporal_saw_is_no_rollback(tmp_path, database):
    temporal = EmbeddedTemporal(Config.load(tmp_path))
    try:
        shared = GENERATED_KEYS | {"SEALFLOW_TEMPORAL_ADDRESS": await temporal.start()}
        async with Sealflow(tmp_path / "old", resume_all=True, settings=shared | database()) as app:
            early = await app.run(GATES)
            await back_up(app.runtime.config, tmp_path / "backup")
            await app.approve(early.id)
            await app.run(GATES, id="late")
            await app.approve("late")
            dispatcher = (await app.runtime.worker()).dispatcher
            for run_id in (early.id, "late"):
                await asked(app, run_id, "second")
                record = await app.runtime.services.runs.get("default", run_id)
                count = (await app.runtime.services.journal.extent(record))[1]

                async def seen_whole(record=record, count=count):
                    return await dispatcher.last_seen(record) == count

                await eventually(seen_whole)

        settings = shared | database()
        assert await restore(Config.load(tmp_path / "new", settings), tmp_path / "backup", resume=True) == 1
        async with Sealflow(tmp_path / "new", resume_all=True, settings=settings) as app:
            await approve_both(app, early.id)
            await app.start(GATES, id="late")
            await approve_both(app, "late")
    finally:
        await temporal.stop()


async def test_a_restored_run_repeats_nothing_until_it_is_resumed(tmp_path, database, service):
    pay = node("pay", "http_request", url=service.url, method="POST", atMostOnce=True)
    nap, settings = node("nap", "wait", duration=1, unit="ms"), GENERATED_KEYS | database()
    async with Sealflow(tmp_path / "old", settings=GENERATED_KEYS | database()) as app:
        run = await app.run(load_flow(chain(node("gate", "human_approval"), nap, pay)))
        await back_up(app.runtime.config, tmp_path / "backup")
    await restore(Config.load(tmp_path / "new", settings), tmp_path / "backup")
    async with Sealflow(tmp_path / "new", resume_all=True, settings=settings) as app:
        await app.approve(run.id)
        await run_to_end(app, chain(nap))
        assert ((await app.get(run.id)).status, service.requests) == ("paused", [])
        await app.resume(run.id)
        assert ((await sealed_run(app, run.id)).status, len(service.requests)) == ("completed", 1)


@pytest.mark.parametrize("way", ["migrate", "backup"])
async def test_knowledge_datasets_and_files_come_through_a_copy(tmp_path, postgres, way):
    scan, url = random.Random(1).randbytes(3_000_000), {"SEALFLOW_DATABASE_URL": postgres.new_database().url}
    schema = {"fields": [{"name": "id", "type": "integer"}, {"name": "part"}], "vectorFields": ["part"]}
    pairs = [{"question": f"what is number {n}", "answer": "a number"} for n in range(100)]

    @asynccontextmanager
    async def installation(name, **settings):
        settings |= SETTINGS | embedder.settings
        async with (
            Sealflow(tmp_path / name, settings=settings) as app,
            serving(app.runtime, listen("127.0.0.1", 0)) as endpoint,
            new_session() as session,
        ):
            yield Client(session, endpoint.url)

    async def found(api):
        question = {"query": "number 7", "limit": 1, "filters": {"year": {"gte": 2025}}}
        return (
            await api.ok("POST", "/api/knowledge-bases/help/search", question),
            await api.ok("POST", "/api/datasets/parts/query", {"text": "brass", "limit": 1}),
            (await api.send("GET", file["url"])).body == scan,
        )

    async with embedding_server() as embedder:
        async with installation("first") as api:
            await api.ok("POST", "/api/knowledge-bases/help/documents", {"pairs": pairs, "metadata": {"year": 2025}})
            await api.ok("PUT", "/api/datasets/parts", schema)
            records = [{"id": 1, "part": "steel nut"}, {"id": 2, "part": "brass bolt"}]
            await api.ok("POST", "/api/datasets/parts/import", {"records": records})
            file = await upload(api, "scan.bin", scan)
            before = await found(api)
        assert ("number 7" in before[0]["results"][0]["content"], before[1]["results"][0]["id"], before[2]) == (1, 2, 1)
        if way == "migrate":
            await migrate(Config.load(tmp_path / "first", url))
        else:
            await back_up(Config.load(tmp_path / "first", {}), tmp_path / "backup")
            await restore(Config.load(tmp_path / "second", SETTINGS | url), tmp_path / "backup")
        name = "first" if way == "migrate" else "second"
        async with installation(name, **url) as api:
            assert await found(api) == before
            await api.ok("POST", "/api/datasets/parts/import", {"records": [{"id": 3, "part": "oak peg"}]})
            assert (await upload(api, "more.txt", "more"))["fileId"] != file["fileId"]
        await back_up(Config.load(tmp_path / name, url), tmp_path / "again")
        await restore(Config.load(tmp_path / "third", SETTINGS), tmp_path / "again")
        async with installation("third") as api:
            assert (await found(api))[::2] == before[::2]
            assert (await api.ok("GET", "/api/datasets/parts"))["dataset"]["count"] == 3


async def test_a_backup_that_is_taken_while_runs_commit_shows_one_moment(tmp_path, database):
    flow, tenants = load_flow(chain(node("a", "text"))), ("default", "north", "south")
    async with Sealflow(tmp_path / "old", settings=SETTINGS | database()) as app:

        async def run_in(tenant):
            await app.runtime.wait(await app.runtime.start(Caller(tenant), flow, {}))

        await asyncio.gather(*map(run_in, tenants))
        config = app.runtime.config
        backing_up = asyncio.create_task(
            sealflow(config.data_dir, "backup", tmp_path / "backup", **variables_of(config))
        )
        while not backing_up.done():
            await asyncio.gather(*map(run_in, tenants))
    assert backing_up.result().returncode == 0, backing_up.result().stderr
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0
    assert (await sealflow(tmp_path / "new", "restore", tmp_path / "backup")).returncode == 0
    async with opened(None, tmp_path / "new") as copy:
        changed = await copy.read("SELECT run FROM run_changes UNION SELECT run FROM run_changes_outbox")
        assert set(changed) == set(await copy.read("SELECT key FROM runs"))
        ledger = set(await copy.read("SELECT tenant, entry FROM ledger"))
        seals = set(await copy.read("SELECT tenant, seal FROM runs WHERE seal IS NOT NULL"))
        assert seals <= ledger and {tenant for tenant, _ in seals} == set(tenants)
        others = sorted((tenant, json.loads(entry)["type"]) for tenant, entry in ledger - seals)
        assert [other for other in others if other[1] in ("seal", "restore")] == [(one, "restore") for one in tenants]


async def test_nothing_is_overwritten_and_a_damaged_backup_is_refused(app, tmp_path):
    backup = tmp_path / "backup"
    await back_up(app.runtime.config, backup)
    with pytest.raises(SealflowError, match="never overwritten"):
        await back_up(app.runtime.config, backup)
    with pytest.raises(SealflowError, match="is in use"):
        await restore(app.runtime.config, backup)
    with pytest.raises(SealflowError, match="no database"):
        await back_up(Config.load(tmp_path / "mistyped", {}), tmp_path / "other")
    with (backup / "sealflow.db").open("r+b") as file:
        file.truncate(4096)
    with pytest.raises(SealflowError, match="checksum"):
        await restore(Config.load(tmp_path / "new", {}), backup)
    assert [path.name for path in (tmp_path / "new").iterdir()] == [".gitignore"]
