import asyncio
from dataclasses import replace

import pytest
import uvloop

from sealflow import NodeContext, Sealflow, Settings, load_flow
from sealflow import node as node_type
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.flows.errors import Invalid, SealflowError, Unavailable
from sealflow.settings.kinds import Secret
from sealflow.store.db.opening import open_database
from tests.support.flows import chain, node
from tests.support.runs import audited

reached, go_on = asyncio.Event(), asyncio.Event()


@node_type("test_read_store")
async def read_store(settings: Settings, context: NodeContext):
    reached.set()
    await go_on.wait()
    return (await attempt_of(context).host.services.database.read("SELECT 41 + 1"))[0][0]


async def test_processes_that_read_and_then_write_lose_no_update(postgres, tmp_path):
    url = postgres.new_database().url
    databases = await asyncio.gather(*(asyncio.to_thread(open_database, Secret(url), tmp_path) for _ in range(3)))
    await databases[0].execute("CREATE TABLE tally AS SELECT 0 AS n")

    def add_one(transaction):
        ((n,),) = transaction.execute("SELECT n FROM tally")
        transaction.execute("UPDATE tally SET n = ?", (n + 1,))

    async def count(database):
        for _ in range(30):
            await database.write(add_one)

    await asyncio.gather(*map(count, databases))
    assert await databases[0].read("SELECT sum(n), '100%' FROM tally WHERE 1 = ?", (True,)) == [(90, "100%")]
    with pytest.raises(Invalid, match="NUL"):
        await databases[0].read("SELECT ?", ("a\0b",))
    await asyncio.gather(*(database.close() for database in databases))


async def test_a_node_outlasts_an_outage_that_fails_a_request(postgres, tmp_path):
    database = postgres.new_database()
    async with Sealflow(tmp_path, settings={"SEALFLOW_DATABASE_URL": database.url}) as app:
        run_id = await app.start(load_flow(chain(node("read", "test_read_store"))))
        await reached.wait()
        postgres.sql(f"ALTER DATABASE {database.database} ALLOW_CONNECTIONS false")
        postgres.sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", (database.database,)
        )
        go_on.set()
        for _ in range(5):
            with pytest.raises(Unavailable):
                await app.get(run_id)
        postgres.sql(f"ALTER DATABASE {database.database} ALLOW_CONNECTIONS true")
        assert (await audited(app, await app.wait(run_id))).output == 42


def test_a_malformed_url_is_refused_without_quoting_its_password(tmp_path):
    with pytest.raises(SealflowError, match="not a valid postgresql") as refusal:
        open_database(Secret("postgres:/user:hunter2@host"), tmp_path)
    assert "hunter2" not in str(refusal.value)


async def test_text_sorts_as_on_sqlite_whatever_the_locale_and_a_narrow_encoding_is_refused(postgres, tmp_path):
    postgres.sql("CREATE DATABASE english TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'")
    database = open_database(Secret(replace(postgres, database="english").url), tmp_path)
    await database.execute("INSERT INTO run_flows VALUES (1, 'a'), (1, 'B'), (1, 'é'), (1, 'z')")
    assert await database.read("SELECT digest FROM run_flows ORDER BY digest") == [("B",), ("a",), ("z",), ("é",)]
    await database.close()
    postgres.sql("CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'")
    with pytest.raises(SealflowError, match="LATIN1"):
        open_database(Secret(replace(postgres, database="latin").url), tmp_path)


async def test_an_append_on_a_connection_that_the_server_has_ended_is_answered_under_uvloop(postgres, tmp_path):
    """uvloop calls a reader only once for a socket that was reset, however much is left to read."""
    created = postgres.new_database()
    ending = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s"

    async def append_twice():
        database = open_database(Secret(created.url), tmp_path)
        await database.append((1, 0, 1, b"mac", b"one"))
        postgres.sql(ending, (created.database,))
        await asyncio.wait_for(database.append((1, 1, 2, b"mac", b"two")), 20)
        assert await database.read("SELECT count(*) FROM journal") == [(2,)]
        await database.close()

    await asyncio.to_thread(uvloop.run, append_twice())
