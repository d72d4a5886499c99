import asyncio
import resource
import sqlite3
import stat
from contextlib import closing, suppress

import pytest

from sealflow.activities.services import Services
from sealflow.flows.errors import SealflowError, Unavailable
from sealflow.settings.config import Config
from sealflow.store.db.database import Database, Duplicate
from sealflow.store.db.locks import SHARED
from sealflow.store.db.opening import SQLITE_FILE, open_database
from sealflow.store.journal.feed import Chunk
from sealflow.store.journal.log import WriteConflict
from sealflow.store.runs.records import RunRecord
from sealflow.tracing import SigningKeys, verify
from tests.support.flows import call, chain
from tests.support.processes import SIGNING_SECRET
from tests.support.runs import eventually
from tests.support.stress.chaos import crash_server, effects_in


@pytest.fixture
async def services(tmp_path, database):
    services = Services(Config.load(tmp_path / "data", database()))
    yield services
    await services.close()


async def begin(services, run_id):
    run = RunRecord(
        0, "acme", run_id, "flow", "digest", None, None, "manual", None, "2027-01-01T00:00:00.000Z", "queue"
    )
    await services.journal.begin(run, Chunk(0, 1, b"first", b"zero"), ())
    return run


async def test_of_writers_that_expect_the_same_seq_exactly_one_commits(services):
    run = await begin(services, "raced")
    appends = [services.journal.append(run, Chunk(1, 2, b"%d" % n, b"from %d" % n), None, ()) for n in range(8)]
    results = await asyncio.gather(*appends, return_exceptions=True)
    assert sorted(type(result).__name__ for result in results) == ["NoneType", *[WriteConflict.__name__] * 7]
    assert [chunk.lines for chunk in await services.journal.read(run, 1)] == [b"from %d" % results.index(None)]


async def test_repeating_a_commit_whose_reply_was_lost_is_no_conflict(services):
    run = await begin(services, "repeated")
    for _ in range(2):
        await services.journal.append(run, Chunk(1, 3, b"mac", b"one\ntwo"), None, ())
    assert [chunk.lines for chunk in await services.journal.read(run, 0)] == [b"zero", b"one\ntwo"]


async def test_waiting_writes_share_a_transaction_and_one_that_fails_harms_no_other(services):
    numbers = await asyncio.gather(*(begin(services, f"run-{n % 20}") for n in range(21)), return_exceptions=True)
    assert [isinstance(result, Duplicate) for result in numbers] == [False] * 20 + [True]
    for size in (1, 10_000):
        writes = (services.database.write(lambda transaction: transaction, locks=SHARED, size=size) for _ in range(20))
        assert len(set(await asyncio.gather(*writes))) == 1


async def test_a_lone_append_is_refused_or_outlasts_a_lost_connection(services, database_server):
    run = await begin(services, "lone")
    for seq in range(1, 5):
        if database_server and seq == 3:
            database_server.sql(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s",
                (await services.database.read("SELECT current_database()"))[0],
            )
        chunk = Chunk(seq, seq + 1, b"\0mac", b"it's \\ %d" % seq)
        with suppress(Unavailable):
            await services.journal.append(run, chunk, None, ())
        await services.journal.append(run, chunk, None, ())
        with pytest.raises(WriteConflict):
            await services.journal.append(run, chunk._replace(mac=b"another"), None, ())
    assert [chunk.lines for chunk in await services.journal.read(run, 1)] == [
        b"it's \\ %d" % seq for seq in range(1, 5)
    ]


async def test_a_write_that_belongs_to_an_event_commits_with_it_or_not_at_all(services):
    run = await begin(services, "whole")
    with pytest.raises(ZeroDivisionError):
        await services.journal.append(run, Chunk(1, 2, b"mac", b"one"), None, [lambda transaction: 1 / 0])
    assert await services.journal.read(run, 1) == []


async def test_commits_are_synced_and_only_the_owner_can_read_the_folder(services):
    asked = {"sqlite": "SELECT * FROM pragma_synchronous", "postgresql": "SELECT current_setting('synchronous_commit')"}
    assert await services.database.execute(asked[services.database.dialect]) in ([(2,)], [("on",)])
    assert stat.S_IMODE(services.config.data_dir.stat().st_mode) == 0o700


async def test_a_database_from_a_newer_release_is_left_alone(services):
    await services.database.execute("INSERT INTO migrations VALUES (9999)")
    with pytest.raises(SealflowError, match="newer sealflow"):
        services.database.migrate()


async def test_a_full_disk_fails_the_request_that_hit_it_and_loses_no_finished_work(tmp_path):
    async with crash_server(tmp_path) as server:
        api, pid = server.api, server.process.pid
        flow_id = await api.save(
            chain(call("gate", "gated"), call("big", "large", {"size": 6_000_000}), call("last", "effect", {}))
        )
        under_way = await api.start(flow_id)
        await eventually(lambda: effects_in(tmp_path))
        # To this process alone, the disk is now full beyond 4 MB a file.
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (4_000_000, resource.RLIM_INFINITY))
        refused = await api.send("POST", f"/api/workflows/{flow_id}/execute", {"input": {"text": "x" * 900_000 * 6}})
        assert (refused.status, "database cannot be used" in refused.json["error"]) == (503, True)
        (tmp_path / "effects.go").touch()
        await eventually(lambda: "is waiting to commit" in server.log.read_text())
        assert [effect[1] for effect in effects_in(tmp_path)] == ["gate", "big"]
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        assert (await api.finished(under_way))["status"] == "completed"
        verify(await api.trace(under_way), SigningKeys(SIGNING_SECRET))
        assert (await api.ok("GET", f"/api/workflows/{flow_id}/executions"))["total"] == 1
    assert [effect[1] for effect in effects_in(tmp_path)] == ["gate", "big", "last"]
    with closing(sqlite3.connect(tmp_path / "data" / "sealflow.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


async def test_a_lone_append_waits_for_another_process_without_holding_the_event_loop(tmp_path):
    database = open_database(None, tmp_path)
    await database.append((1, 0, 1, b"mac", b"first"))
    with closing(sqlite3.connect(tmp_path / SQLITE_FILE)) as other:
        other.execute("BEGIN IMMEDIATE")
        second = asyncio.ensure_future(database.append((1, 1, 2, b"mac", b"second")))
        assert await database.read("SELECT count(*) FROM journal") == [(1,)]
        assert not (await asyncio.wait([second], timeout=0.1))[0]
    await second
    with pytest.raises(Duplicate):
        await database.append((1, 1, 2, b"mac", b"a rival"))
    assert await database.read("SELECT lines FROM journal ORDER BY first_seq") == [(b"first",), (b"second",)]
    await database.close()


async def test_a_group_commit_is_bounded_in_bytes_and_small_writes_overtake_large_ones(services, monkeypatch):
    database, batches = services.database, []
    commit = Database._commit
    monkeypatch.setattr(Database, "_commit", lambda self, batch: batches.append(batch) or commit(self, batch))
    rows = [(run, 0, 1, b"mac", b"x" * size) for run, size in enumerate([200_000] * 30 + [10])]
    await asyncio.gather(*map(database.append, rows))

    runs = [[queued.run for queued in batch if queued.row] for batch in batches]
    assert max(map(len, runs)) <= 12 and 30 in next(filter(None, runs))
    assert await database.read("SELECT * FROM journal ORDER BY run") == rows
