"""A worker that holds the GIL is alive. One that is frozen or dead is not."""

import asyncio
import os
import signal
from contextlib import asynccontextmanager

from sealflow.tracing.lines import timestamp
from tests.support.flows import call, chain
from tests.support.processes import Server, WorkerProcess, is_running, lease_keepers_of
from tests.support.runs import events_in, eventually
from tests.support.stress.chaos import effects_in

APP = "tests.support.stress.hogging_app"
LEASE_SECONDS = 4


@asynccontextmanager
async def holding_the_gil(folder, **settings):
    """Gives a server that runs no nodes, a run, and the worker that is stuck in its tool."""
    (folder / "effects").touch()
    os.mkfifo(folder / "effects.fifo")
    settings |= {"EFFECTS_FILE": str(folder / "effects"), "SEALFLOW_LEASE_SECONDS": str(LEASE_SECONDS)}
    async with (
        Server(folder / "data", APP, options=["--no-worker"], **settings) as front,
        WorkerProcess(front.data_dir, "--app", APP, **settings) as stuck,
    ):
        # The keeper that does the work is one that replaced another.
        (first,) = lease_keepers_of(stuck.process.pid)
        os.kill(first, signal.SIGKILL)
        await eventually(lambda: b"keeps the lease ended" in stuck.log.read_bytes())
        run_id = await front.api.start(
            await front.api.save(chain(call("it", "hold_the_gil"), settings={"fuse": False}))
        )
        await eventually(lambda: effects_in(folder))
        yield front, run_id, stuck


async def test_a_worker_that_holds_the_gil_keeps_its_node(tmp_path, database):
    async with holding_the_gil(tmp_path, **database()) as (front, run_id, stuck):
        async with WorkerProcess(front.data_dir, "--app", APP, **stuck.settings):
            await asyncio.sleep(2 * LEASE_SECONDS)
            assert len(effects_in(tmp_path)) == 1
            (tmp_path / "effects.fifo").write_text("")
            assert (await front.api.finished(run_id))["output"] == "through"
        assert "node_retry" not in {event.get("type") for event in events_in(await front.api.trace(run_id))}


async def test_its_lease_lapses_while_it_is_frozen_and_its_keeper_dies_with_it(tmp_path, postgres):
    store = postgres.new_database()
    async with holding_the_gil(tmp_path, SEALFLOW_DATABASE_URL=store.url) as (_, _, stuck):

        def is_valid_beyond(time):
            return store.sql("SELECT 1 FROM workers WHERE id = %s AND expires_at > %s", (stuck.id, time))

        unaided = timestamp(LEASE_SECONDS)
        await eventually(lambda: is_valid_beyond(unaided))
        stuck.process.send_signal(signal.SIGSTOP)
        await eventually(lambda: not is_valid_beyond(timestamp()))
        (keeper,) = lease_keepers_of(stuck.process.pid)
        stuck.kill()
        await eventually(lambda: not is_running(keeper))
