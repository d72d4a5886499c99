import asyncio
import sqlite3
from contextlib import closing

import pytest

from sealflow.store.db.opening import SQLITE_FILE, open_database
from sealflow.store.keys.key_agreement import KeyRing, KeyRings
from sealflow.store.leases import Lease
from sealflow.supervision.supervisor import Supervisor
from sealflow.tracing.lines import timestamp
from tests.support.runs import eventually

KEYS = KeyRings(KeyRing("a", ["a"]), KeyRing("b", ["b"]))


@pytest.mark.slow
async def test_a_database_that_takes_no_writes_for_a_while_costs_nobody_their_lease(tmp_path):
    databases = [open_database(None, tmp_path) for _ in range(2)]
    one, other = leases = [Lease(database, tmp_path / "workers", "main", 1.5, KEYS) for database in databases]
    for lease in leases:
        await lease.take(Supervisor())

    async def all_have_lapsed():
        return not await databases[0].read("SELECT 1 FROM workers WHERE expires_at > ?", (timestamp(),))

    with closing(sqlite3.connect(tmp_path / SQLITE_FILE)) as rewriting:
        rewriting.execute("BEGIN IMMEDIATE")
        await eventually(all_have_lapsed)
        assert other.worker in await one.alive()
    assert other.worker in await one.alive()
    await asyncio.gather(*(lease.release() for lease in leases))
    await asyncio.gather(*(database.close() for database in databases))
