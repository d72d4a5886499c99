"""A worker is killed, and the database goes away while the next one takes its runs over."""

import asyncio

from sealflow.tracing import SigningKeys, verify
from tests.support.flows import call, chain
from tests.support.processes import SIGNING_SECRET
from tests.support.runs import events_in, eventually
from tests.support.stress.chaos import check_effects, crash_server, effects_in

RUNS = 200


async def test_every_run_ends_and_verifies_with_no_manual_step(tmp_path, postgres):
    database = postgres.new_database()
    async with crash_server(tmp_path, SEALFLOW_DATABASE_URL=database.url) as server:
        flow_id = await server.api.save(chain(call("a", "gated"), call("b", "effect", {})))
        run_ids = await asyncio.gather(*(server.api.start(flow_id) for _ in range(RUNS)))
        await eventually(lambda: len(effects_in(tmp_path)) == RUNS)
        await server.restart()
        await eventually(lambda: len(effects_in(tmp_path)) > RUNS)

        postgres.sql(f"ALTER DATABASE {database.database} ALLOW_CONNECTIONS false")
        postgres.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [database.database])
        (tmp_path / "effects.go").touch()
        assert (await server.api.send("GET", "/health/ready")).status == 503
        await asyncio.sleep(3)  # The length of the outage.
        postgres.sql(f"ALTER DATABASE {database.database} ALLOW_CONNECTIONS true")

        for run_id in run_ids:
            assert (await server.api.finished(run_id))["status"] == "completed"
        effects = effects_in(tmp_path)
        for run_id in run_ids:
            trace = await server.api.trace(run_id)
            verify(trace, SigningKeys(SIGNING_SECRET))
            check_effects(events_in(trace), [effect for effect in effects if effect[0] == run_id])
