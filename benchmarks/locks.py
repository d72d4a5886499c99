"""Four workers against one, on a PostgreSQL whose commits are slow, and the same with one lock for all writes.

    python -m benchmarks.locks [--commit-ms 5] [--slots 2] [--seconds 20] [--budget] [--store-only]

Each run is an agent of one tenant that calls a model twenty times, and the model answers in the time of one commit.
The figures need a core for each worker. With fewer cores, raise `--commit-ms` until the processors are mostly idle.
With `--store-only` a worker is only its connections, and makes a model call's commits, which needs far less processor.
"""

import argparse
import asyncio
import os
import runpy
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from itertools import count, repeat
from pathlib import Path

import uvloop

from benchmarks.production import run_many
from sealflow.service.temporal.embedded import EmbeddedTemporal
from sealflow.settings.config import Config
from sealflow.settings.kinds import Secret
from sealflow.store.db.opening import open_database
from tests.support.commits import accept, commit, release, reservation_of, reserve, usage_of
from tests.support.flows import chain, node
from tests.support.processes import Server, WorkerProcess
from tests.support.runs import eventually
from tests.support.servers.postgres import running_postgres
from tests.support.stand_ins.models import KEY, Turn, calls, model_server
from tests.support.stress.chaos import APP

_TURNS = 20
_ONE_LOCK = Path(__file__).with_name("one_lock.py")


def slow_down(postgres, options):
    """The server then sleeps before each flush of its log, as it would wait for a slow disk."""
    for setting in (f"commit_delay = {options.commit_ms * 1000}", "commit_siblings = 0"):
        postgres.sql(f"ALTER DATABASE postgres SET {setting}")


async def compare_stores(folder, options, extra):
    async def keep_calling(database):
        nonlocal made
        run = await accept(database)
        for seq in count(1, 2):
            reservation = reservation_of(run, 10)
            if options.budget:
                await reserve(database, reservation, 10**12, folder)
            await commit(database, run, seq=seq)
            await asyncio.sleep(options.commit_ms / 1000)
            await commit(database, run, usage_of(run, 10), seq=seq + 1)
            if options.budget:
                await release(database, reservation)
            made += 1
            if time.monotonic() > began + options.seconds:
                return

    if extra:
        runpy.run_path(_ONE_LOCK)
    async with running_postgres() as postgres:
        slow_down(postgres, options)
        databases, rates = [open_database(Secret(postgres.url), folder) for _ in range(4)], []
        for workers in (1, 4):
            made, began = 0, time.monotonic()
            await asyncio.gather(*map(keep_calling, databases[:workers] * options.slots))
            rates.append(made / (time.monotonic() - began))
        await asyncio.gather(*(database.close() for database in databases))
        return rates


async def calls_a_second(api, flow_id, provider, workers, options):
    """More runs are asked for than the workers have slots. Counting begins once every worker has been warmed up."""

    def is_warm():
        by_worker = Counter(request.headers["Authorization"] for request in provider.requests)
        return load.done() or (len(by_worker) == workers and min(by_worker.values()) > 5 * options.slots)

    load = asyncio.create_task(run_many(api, flow_id, repeat(0), workers * options.slots * 2))
    await eventually(is_warm, 300)
    before = len(provider.requests)
    await asyncio.wait([load], timeout=options.seconds)
    if not load.cancel():
        load.result()
    return (len(provider.requests) - before) / options.seconds


async def compare(folder, options, extra):
    async def answer(request):
        await asyncio.sleep(options.commit_ms / 1000)
        done = len(request.tool_results)
        return calls(effect={"n": done}) if done < _TURNS - 1 else Turn("Done")

    async with AsyncExitStack() as stack:
        postgres, temporal = await stack.enter_async_context(running_postgres()), EmbeddedTemporal(Config.load(folder))
        stack.push_async_callback(temporal.stop)
        slow_down(postgres, options)
        provider = await stack.enter_async_context(model_server(answer))
        settings = {"SEALFLOW_DATABASE_URL": postgres.url, "SEALFLOW_TEMPORAL_ADDRESS": await temporal.start()}
        settings |= provider.settings | {"EFFECTS_FILE": os.devnull, "SEALFLOW_WORKER_SLOTS": str(options.slots)}
        server = await stack.enter_async_context(
            Server(folder / "data", APP, options=["--no-worker", *extra], **settings)
        )
        if options.budget:
            await server.api.ok("PUT", "/api/admin/settings", {"monthlyBudget": {"maxTokens": 10**12}})
        agent = node("agent", "agent_single", task="Count", tools=["effect"], maxTurns=_TURNS)
        flow_id, rates = await server.api.save(chain(agent)), []
        for running, wanted in ((0, 1), (1, 4)):
            added = [
                WorkerProcess(
                    server.data_dir, "--app", APP, *extra, **server.settings | {"OPENAI_API_KEY": f"{KEY}-{n}"}
                )
                for n in range(running, wanted)
            ]
            await asyncio.gather(*map(stack.enter_async_context, added))
            rates.append(await calls_a_second(server.api, flow_id, provider, wanted, options))
        return rates


async def main(options):
    print("| Locks | Model calls a second, one worker | Four workers | Gain | Load |\n|---|---|---|---|---|")
    for name, extra in (("By run or row", ()), ("One for all", ("--app", _ONE_LOCK))):
        # Beside the checkout and not in /tmp, which may be memory, where an fsync costs nothing.
        with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=Path(__file__).parent) as folder:
            one, four = await (compare_stores if options.store_only else compare)(Path(folder), options, extra)
        load = f"{os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
        print(f"| {name} | {one:.1f} | {four:.1f} | {four / one:.2f}x | {load} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for option, default in (("commit-ms", 5), ("slots", 2), ("seconds", 20)):
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--budget", action="store_true", help="give the tenant a monthly budget")
    parser.add_argument("--store-only", action="store_true", help="leave out Temporal, the engine and HTTP")
    uvloop.run(main(parser.parse_args()))
