"""Deleted data leaves the store while commits go on, and on SQLite no copy stays in the files."""

import asyncio
import random
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import psycopg
import pytest

from sealflow.flows.errors import Unavailable
from sealflow.settings.kinds import Secret
from sealflow.store.db import sqlite_rewriting, sqlite_scrubber
from sealflow.store.db.database import Duplicate
from sealflow.store.db.opening import SQLITE_FILE, open_database
from sealflow.store.db.scrubbing import finish_scrubs, queue_scrub
from tests.support.apps import App
from tests.support.runs import eventually

pytestmark = pytest.mark.slow
TABLES = ("journal", "events")
SCHEMA = "SELECT name, tbl_name, sql FROM sqlite_master ORDER BY name"


@pytest.fixture
async def opened(tmp_path, monkeypatch):
    """`opened()` is one more process on the store. Batches are small, so that a small table takes many."""
    monkeypatch.setattr(sqlite_rewriting, "_BATCH_BYTES", 64 * 1024)
    monkeypatch.setattr(sqlite_scrubber, "_PAUSE_SECONDS", 0.002)
    monkeypatch.setattr(sqlite_scrubber, "_BLOCKED_SECONDS", 0.01)
    databases = []

    def opened():
        databases.append(open_database(None, tmp_path))
        return databases[-1]

    yield opened
    for database in databases:
        await database.close()


def marked_in(folder):
    """The runs with a marker in the raw files. Another process reads them, as closing one would drop SQLite's locks."""
    content = subprocess.run(["cat", *folder.glob(f"{SQLITE_FILE}*")], capture_output=True, check=True).stdout
    return set(map(int, re.findall(rb"<(\d+)>", content)))


class Store:
    """Writes runs whose rows and index entries carry a marker, and remembers what the tables should hold."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.erased = {}, set()

    def add(self, transaction, count=1):
        for _ in range(count):
            run = len(self.lines) + 1
            self.lines[run] = f"<{run}>".encode() * self.random.choice([5, 20, 40, 80, 120, 800])
            transaction.execute("INSERT INTO journal VALUES (?, 0, 1, x'00', ?)", (run, self.lines[run]))
            transaction.execute(
                "INSERT INTO events VALUES (?, ?, 't', 's', ?, 'n', ?, x'00', '', '', 0, NULL)",
                (run, f"r{run}", f"i{run}", f"{self.random.random()}<{run}>"),
            )

    def erase(self, transaction, count=1):
        for run in self.random.sample(sorted(self.lines.keys() - self.erased), count):
            self.erased.add(run)
            self.lines[run] = b"-" * self.random.randrange(1, 900)
            transaction.execute("UPDATE journal SET lines = ? WHERE run = ?", (self.lines[run], run))
            transaction.execute("DELETE FROM events WHERE key = ?", (run,))

    async def assert_whole(self, database):
        assert await database.read("PRAGMA integrity_check") == [("ok",)]
        rows = await database.read("SELECT rowid, run, lines FROM journal ORDER BY rowid")
        assert rows == [(run, run, lines) for run, lines in self.lines.items()]
        kept = await database.read("SELECT key FROM events ORDER BY key")
        assert kept == [(run,) for run in self.lines if run not in self.erased]


async def erased_store(database, seed=0, runs=400):
    store = Store(seed)
    await database.write(partial(store.add, count=runs))
    await database.write(partial(store.erase, count=runs // 2))
    return store


async def step_until(database, stage):
    while await database.read("SELECT stage FROM scrubs ORDER BY key LIMIT 1") != [(stage,)]:
        assert await database.read("SELECT 1 FROM scrubs")
        await database.scrub_step()


@pytest.mark.parametrize("seed", range(2))
async def test_no_erased_run_is_left_in_the_files_after_many_erasures_among_other_writes(opened, tmp_path, seed):
    eraser, other = opened(), opened()
    schema = await eraser.read(SCHEMA)
    store = await erased_store(eraser, seed, runs=3000)
    assert await eraser.read("PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)]
    assert marked_in(tmp_path) & store.erased, "secure_delete alone leaves the copies that rebalancing made"
    for _ in range(2):
        await eraser.write(partial(queue_scrub, TABLES))
        promised, commits = set(store.erased), 0
        scrubbing = asyncio.gather(finish_scrubs(eraser), finish_scrubs(other))
        while not scrubbing.done():
            commits += 1
            await store.random.choice([eraser, other]).write(store.random.choice([store.add, store.erase]))
            await asyncio.sleep(0.003)
        await scrubbing
        assert commits > 10
        found = marked_in(tmp_path)
        assert not found & promised and found >= store.lines.keys() - store.erased
        await store.assert_whole(other)
    assert await other.read(SCHEMA) == schema
    with pytest.raises(Duplicate):
        await other.append((1, 0, 1, b"mac", b"a rival"))


async def test_an_erasure_during_a_scrub_gets_a_scrub_of_its_own(opened, tmp_path):
    database = opened()
    store = await erased_store(database, runs=2000)
    await database.write(partial(queue_scrub, TABLES))
    await step_until(database, "copying")
    for _ in range(15):
        await database.scrub_step()
        await database.write(partial(store.erase, count=60))
        await database.write(partial(queue_scrub, TABLES))
    await finish_scrubs(database)
    assert not marked_in(tmp_path) & store.erased
    await store.assert_whole(database)


@pytest.mark.parametrize("stage", ["copying", "emptying"])
async def test_a_scrub_goes_on_after_a_restart_and_a_migration(opened, tmp_path, stage):
    first = opened()
    tables, store = first.tables(), await erased_store(first)
    await first.write(partial(queue_scrub, TABLES))
    await step_until(first, stage)
    assert first.tables() == tables, "a backup and retention do not see the copy"
    await first.close()
    second = opened()
    script = "ALTER TABLE journal DROP COLUMN mac;\nALTER TABLE journal ADD COLUMN note TEXT DEFAULT 'new';\n"
    await second.write(lambda transaction: transaction.run_script(script))
    await finish_scrubs(second)
    assert not marked_in(tmp_path) & store.erased
    await store.assert_whole(second)
    assert await second.read("SELECT DISTINCT note FROM journal") == [("new",)]


async def test_the_key_of_a_deleted_row_is_not_given_out_again_after_a_scrub(opened):
    database = opened()
    await database.write(partial(Store(0).add, count=3))
    await database.execute("DELETE FROM events WHERE key = 3")
    await database.write(partial(queue_scrub, TABLES))
    await finish_scrubs(database)
    sql = "INSERT INTO events VALUES (NULL, 'r', 't', 's', 'i', 'n', NULL, x'00', '', '', 0, NULL) RETURNING key"
    assert await database.execute(sql) == [(4,)]


async def test_the_first_scrub_clears_what_an_earlier_release_left_in_free_pages_and_other_tables(opened, tmp_path):
    await opened().close()
    store = Store(0)
    with closing(sqlite3.connect(tmp_path / SQLITE_FILE, isolation_level=None)) as old:
        old.executescript(
            "PRAGMA secure_delete=OFF; PRAGMA synchronous=OFF;"
            "INSERT INTO signing_keys VALUES ('k', '', '', NULL, 1, 1);"
            "DROP TABLE scrubs; DELETE FROM migrations WHERE number IN (35, 36); BEGIN"
        )
        store.add(old, 600)
        store.erase(old, 600)
        old.executemany("INSERT INTO tenants VALUES (?, ?)", [(str(n), "x" * 2100) for n in range(30)])
        old.executescript("DELETE FROM journal")
        store.lines.clear()
    database = opened()
    await finish_scrubs(database)
    assert len(marked_in(tmp_path)) > 50, "nothing is rewritten until someone erases"
    await database.write(partial(queue_scrub, TABLES))
    await finish_scrubs(database)
    assert marked_in(tmp_path) == set()
    await store.assert_whole(database)
    assert await database.read("SELECT count(*) FROM tenants") == [(30,)]


async def test_a_long_reader_holds_up_the_scrub_and_no_commit(opened, tmp_path):
    database = opened()
    store = await erased_store(database, runs=50)
    with database.snapshot() as rows_of:
        before = list(rows_of("SELECT * FROM journal"))
        await database.write(partial(queue_scrub, TABLES))
        while await database.read("SELECT 1 FROM scrubs WHERE target <> '(log)'"):
            await database.scrub_step()
        for _ in range(3):
            await asyncio.gather(database.scrub_step(), database.write(store.add))
        assert await database.read("SELECT target FROM scrubs") == [("(log)",)]
        assert list(rows_of("SELECT * FROM journal")) == before
    await finish_scrubs(database)
    assert not marked_in(tmp_path) & store.erased


async def test_a_scrub_gives_its_pages_back_when_the_disk_fills_and_says_what_it_needs(opened, tmp_path, monkeypatch):
    database = opened()
    store = await erased_store(database)
    await database.write(partial(queue_scrub, TABLES))
    await step_until(database, "copying")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
        with pytest.raises(Unavailable, match=r"needs \d+ MiB more"):
            await finish_scrubs(database)
    assert not await database.read("SELECT name FROM sqlite_master WHERE name LIKE 'scrub_copy%'")
    await finish_scrubs(database)
    assert not marked_in(tmp_path) & store.erased
    await store.assert_whole(database)


async def test_on_postgresql_a_scrub_vacuums_and_waits_for_no_reader_or_writer(postgres, tmp_path):
    database = open_database(Secret(postgres.new_database().url), tmp_path)
    await database.append((1, 0, 1, b"mac", b"private"))
    await database.execute("UPDATE journal SET lines = ''")
    await database.write(partial(queue_scrub, (*TABLES, "since_dropped")))
    with psycopg.connect(**database._options) as writer:
        # Any lock that stops commits conflicts with this one, so the scrub would wait for ever to take it.
        writer.execute("LOCK journal, events IN ROW EXCLUSIVE MODE")
        await asyncio.wait_for(finish_scrubs(database), 60)
    sql = "SELECT vacuum_count FROM pg_stat_user_tables WHERE relname = 'journal'"
    assert await database.read(sql) == [(1,)]
    assert await database.read("SELECT * FROM scrubs") == []
    await database.close()


async def test_a_server_finishes_the_scrub_of_an_interrupted_erasure(tmp_path, temporal):
    (folder := tmp_path / "data").mkdir()
    database = open_database(None, folder)
    await database.execute("INSERT INTO journal VALUES (0, 0, 1, x'00', '<1>')")
    await database.execute("DELETE FROM journal")
    await database.write(partial(queue_scrub, TABLES))
    assert marked_in(folder) == {1}

    async def is_done():
        return not await database.read("SELECT 1 FROM scrubs")

    async with App(folder, {}, temporal):
        await eventually(is_done)
        assert marked_in(folder) == set()
    await database.close()
