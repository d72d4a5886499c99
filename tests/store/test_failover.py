"""Two processes' journals on a PostgreSQL that cuts their connections, or comes back as a standby."""

import asyncio
from contextlib import suppress

import psycopg
import pytest

from sealflow.activities.services import Services
from sealflow.flows.errors import Unavailable
from sealflow.settings.config import Config
from sealflow.store.journal import log
from sealflow.store.journal.feed import Chunk
from sealflow.store.runs.records import RunRecord
from tests.support.runs import eventually
from tests.support.servers.postgres import running_postgres

LISTENING = "SELECT pid FROM pg_stat_activity WHERE query LIKE 'LISTEN%'"


class Pair:
    """One process appends to a run, and another has a viewer of it."""

    def __init__(self, postgres, writer, reader):
        self.postgres, self.writer, self.reader = postgres, writer, reader
        self.run = RunRecord(0, "acme", "run", "flow", "digest", None, None, "manual", None, "2027-01-01", "queue")
        self.written, self.seen = [b"first"], []

    async def view(self):
        async for _, lines in self.reader.journal.follow(self.run):
            self.seen += lines

    def chunk(self, line):
        self.written.append(line)
        return Chunk(len(self.written) - 1, len(self.written), line, line)

    async def all_is_seen(self):
        await eventually(lambda: self.seen == self.written, 20)

    async def a_commit_is_notified(self, line):
        chunk = self.chunk(line)
        # A writer finds that its connection has broken by using it.
        with suppress(Unavailable):
            await self.writer.journal.append(self.run, chunk, None, ())
        await self.writer.journal.append(self.run, chunk, None, ())
        await self.all_is_seen()


@pytest.fixture
async def pair(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "POLL_SECONDS", 3600)  # So that only the relay can wake the viewer.
    async with running_postgres() as postgres:
        config = Config.load(tmp_path / "data", {"SEALFLOW_DATABASE_URL": postgres.url})
        pair = Pair(postgres, Services(config), Services(config))
        await pair.writer.journal.begin(pair.run, Chunk(0, 1, b"mac", b"first"), ())
        relay = pair.reader.supervisor.keep_running("journal_relay", pair.reader.journal.relay)
        viewer = asyncio.create_task(pair.view())
        await eventually(lambda: postgres.sql(LISTENING))
        await pair.a_commit_is_notified(b"before")
        yield pair
        relay.cancel()
        viewer.cancel()
        await asyncio.wait([relay, viewer])
        await asyncio.gather(pair.writer.close(), pair.reader.close())


async def test_what_was_committed_while_nobody_listened_is_found_and_notices_arrive_again(pair):
    # None of this yields to the event loop, so the relay cannot be back before the commit.
    pair.postgres.cut_connections()
    pair.postgres.sql("INSERT INTO journal VALUES (%s, %s, %s, %s, %s)", (pair.run.key, *pair.chunk(b"unannounced")))
    await pair.all_is_seen()
    assert pair.reader.supervisor.failures["journal_relay"] >= 1
    await pair.a_commit_is_notified(b"after")
    assert pair.reader.supervisor.failing() == []


async def test_listening_resumes_after_a_failover_in_which_the_server_is_a_standby_at_first(pair):
    postgres, supervisor = pair.postgres, pair.reader.supervisor
    ((folder,),) = postgres.sql("SHOW data_directory")
    postgres.sql(f"COPY (SELECT 1) TO '{folder}/standby.signal'")
    postgres.kill()

    def is_standby():
        with suppress(psycopg.OperationalError):
            return postgres.sql("SELECT pg_is_in_recovery()") == [(True,)]
        return False

    await eventually(is_standby)
    before = supervisor.failures["journal_relay"]
    await eventually(lambda: supervisor.failures["journal_relay"] > before + 1)  # A standby refuses LISTEN.
    assert supervisor.failing() == ["journal_relay"]

    postgres.sql("SELECT pg_promote()")
    await eventually(lambda: not supervisor.failing())
    for line in (b"after", b"and again"):
        await pair.a_commit_is_notified(line)
