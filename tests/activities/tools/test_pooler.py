"""Procedures and queries through a real PgBouncer."""

import asyncio

import pytest

from tests.support.servers.pgbouncer import pgbouncer

pytestmark = pytest.mark.timeout(900)
SCHEMA = """
CREATE SCHEMA bank;
CREATE TABLE bank.payments (key text);
CREATE PROCEDURE bank.key(seconds float, OUT key text) LANGUAGE sql
AS $$ SELECT current_setting('sealflow.idempotency_key') FROM pg_sleep(seconds) $$;
CREATE PROCEDURE bank.pay() LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO bank.payments VALUES (current_setting('sealflow.idempotency_key'));
    COMMIT;
END $$;
"""


@pytest.fixture(scope="module")
async def pools(postgres):
    database = postgres.new_database()
    database.sql(SCHEMA)
    async with pgbouncer(database) as pools:
        yield pools


@pytest.mark.parametrize("mode", ["session", "transaction"])
async def test_each_call_reads_its_own_key_and_leaves_no_setting_behind(tenant, pools, mode):
    await tenant.connect("db", **pools[mode].connection, procedures=["bank"], poolSize=2)
    calls = (tenant.run_node("procedure", procedure="bank.key", arguments={"seconds": 0.02}) for _ in range(8))
    for run in await asyncio.gather(*calls):
        assert run.output == {"key": run.of("effect_requested")[0]["effectKey"]}, run.error
    left = (
        "SELECT current_setting('statement_timeout'), coalesce(current_setting('sealflow.idempotency_key', true), '')"
    )
    assert {pools[mode].sql(left)[0] for _ in range(3)} == {("0", "")}
    query = "SELECT current_setting('statement_timeout') AS most"
    assert (await tenant.output_of("data_source_query", dataSourceId="db", query=query))["rows"] == [{"most": "30s"}]


async def test_a_procedure_that_commits_needs_a_pool_of_sessions(tenant, pools):
    await tenant.connect("db", **pools["transaction"].connection, procedures=["bank"])
    assert "poolMode" in await tenant.error_of("procedure", procedure="bank.pay")
    await tenant.connect("db", **pools["session"].connection, procedures=["bank"], poolMode="session")
    await tenant.output_of("procedure", procedure="bank.pay")
    assert pools["session"].sql("SELECT length(key) FROM bank.payments") == [(32,)]
