"""What a service must keep up with: many viewers, more workers, a long life, a full store, and what a node costs."""

import argparse
import asyncio
import os
import re
import resource
import statistics
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import datetime
from pathlib import Path

import psycopg
import uvloop

from benchmarks.parked import megabytes, processes
from sealflow.service.operations.copies import opened
from sealflow.service.temporal.embedded import EmbeddedTemporal
from sealflow.settings.config import Config
from tests.support.flows import call, chain, node
from tests.support.http import SERVICE_KEY
from tests.support.processes import Server, WorkerProcess
from tests.support.runs import events_in, eventually
from tests.support.servers.postgres import running_postgres
from tests.support.stress.chaos import APP

SLOTS = 4
STORE_COPIES = """
INSERT INTO runs (tenant, id, flow_name, flow_digest, workflow_id, trigger_type, started_by, started_at, queue, status,
    ended_at, seal)
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
SELECT tenant, 'run-' || n, 'flow ' || (n % 50), flow_digest, 'flow-' || (n % 50), trigger_type,
    'user-' || (n % 999),
    (2001 + n / 100000) || '-01-01T00:00:00.000Z', queue, CASE WHEN n % 9973 = 0 THEN 'failed' ELSE status END,
    ended_at, seal
FROM (SELECT * FROM runs LIMIT 1) one, numbers"""
_FILTERS = (
    *("", "status=completed", "status=failed", "status=paused", "workflow_id=flow-7", "flow_name=flow+7"),
    *("started_by=user-7", "since=2010-01-01", "until=2002-01-01", "cursor=1000", "offset=9950"),
    *("status=completed&offset=9950", "status=failed&workflow_id=flow-7", "status=completed&workflow_id=flow-7"),
    *("status=failed&since=2001-01-01", "workflow_id=flow-7&since=2001-01-01", "workflow_id=flow-7&started_by=user-7"),
    *("status=completed&started_by=user-7", "status=completed&since=2001-01-01"),
)
"""Each filter alone, the last pages that the dashboard offers, and pairs of which one may be far rarer."""


def server_in(folder, **settings):
    return Server(folder / "data", APP, EFFECTS_FILE=os.devnull, **settings)


def effects(nodes, seconds=0.0):
    return [call(f"n{index}", "effect", {"seconds": seconds}) for index in range(nodes)]


async def run_many(api, flow_id, numbers, at_once):
    async def one_after_another():
        for _ in numbers:
            run = await api.ok("POST", f"/api/workflows/{flow_id}/execute", {"input": {}})
            assert run["execution"]["status"] == "completed"

    await asyncio.gather(*(one_after_another() for _ in range(at_once)))


@asynccontextmanager
async def each_database():
    async with running_postgres() as postgres:
        yield {"SQLite": {}, "PostgreSQL": {"SEALFLOW_DATABASE_URL": postgres.url}}.items()


class Viewer(asyncio.Protocol):
    """It only notes what came and when, so that the time measured is the server's."""

    def __init__(self):
        self.pieces, self.opened, self.closed = [], asyncio.Event(), asyncio.Event()

    def data_received(self, data):
        self.pieces.append((time.time(), data))
        self.opened.set()

    def connection_lost(self, error):
        self.closed.set()

    def arrivals(self):
        """Each event's seq, and when it came."""
        rest = b""
        for at, data in self.pieces:
            whole, _, rest = (rest + data).rpartition(b"\n")
            yield from ((int(seq), at) for seq in re.findall(rb"^id: (\d+)", whole, re.MULTILINE))


async def _waiting_for(api, run_id):
    return (await api.execution(run_id))["waiting_for"]


async def viewers(folder, options):
    """All on one run. The delay is from an event's own time, so it includes the commit."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    async with server_in(folder) as server:
        api, watching = server.api, []
        run_id = await api.start(await api.save(chain(node("gate", "human_approval"), *effects(20, 0.5))))
        request = f"GET /api/workflows/executions/{run_id}/stream HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
        request += f"Authorization: Bearer {SERVICE_KEY}\r\nX-Tenant-Id: default\r\nAccept: text/event-stream\r\n\r\n"
        for _ in range(options.viewers):
            transport, viewer = await asyncio.get_running_loop().create_connection(Viewer, "127.0.0.1", server.port)
            transport.write(request.encode())
            watching.append(viewer)
        await asyncio.gather(*(viewer.opened.wait() for viewer in watching))
        (approval,) = await eventually(lambda: _waiting_for(api, run_id))
        await asyncio.sleep(1)  # For the events so far to reach everyone.
        began = time.time()
        await api.ok("POST", f"/api/workflows/approvals/{approval['id']}/approve")
        await asyncio.gather(*(viewer.closed.wait() for viewer in watching))
        times = [datetime.fromisoformat(event["timestamp"]).timestamp() for event in events_in(await api.trace(run_id))]
    delays = []
    for viewer in watching:
        arrivals = list(viewer.arrivals())
        assert [seq for seq, _ in arrivals] == list(range(len(times) + 1))
        delays += [(at - times[seq]) * 1000 for seq, at in arrivals[:-1] if times[seq] >= began]
    cuts = statistics.quantiles(delays, n=100)
    print(
        f"{options.viewers:,} viewers each got all {len(times)} events: {cuts[49]:.0f} ms median, {cuts[98]:.0f} ms p99"
    )


async def _rate(api, flow_id, seconds):
    began, started = time.monotonic(), 0

    def in_time():
        nonlocal started
        while time.monotonic() < began + seconds:
            started += 1
            yield

    await run_many(api, flow_id, in_time(), 6 * SLOTS)
    return started / (time.monotonic() - began)


async def workers(folder, options):
    """Each run waits on I/O for 0.6 s, and more are asked for than the workers have slots."""
    async with AsyncExitStack() as stack:
        postgres, temporal = await stack.enter_async_context(running_postgres()), EmbeddedTemporal(Config.load(folder))
        stack.push_async_callback(temporal.stop)
        settings = {"SEALFLOW_DATABASE_URL": postgres.url, "SEALFLOW_TEMPORAL_ADDRESS": await temporal.start()}
        server = await stack.enter_async_context(server_in(folder, options=["--no-worker"], **settings))
        flow_id, rates = await server.api.save(chain(*effects(3, 0.2))), []
        for added in (1, 2):
            for _ in range(added):
                worker = WorkerProcess(
                    server.data_dir, "--app", APP, SEALFLOW_WORKER_SLOTS=str(SLOTS), **server.settings
                )
                await stack.enter_async_context(worker)
            rates.append(await _rate(server.api, flow_id, options.seconds))
    print(f"runs a second with {SLOTS} slots: {rates[0]:.1f} on one worker, {rates[1]:.1f} on three", end="")
    print(f" ({rates[1] / rates[0]:.2f}x)")


async def memory(folder, options):
    """The least and the most in each tenth, as memory rises and falls between collections of garbage."""
    async with server_in(folder) as server:
        flow_id, step = await server.api.save(chain(*effects(3))), options.runs // 10
        print("| Runs | sealflow, MB | Temporal, MB |\n|---|---|---|")
        for done in range(step, options.runs + 1, step):
            running, samples = asyncio.create_task(run_many(server.api, flow_id, iter(range(step)), 32)), []
            while not running.done():
                await asyncio.wait([running], timeout=1)
                own, *children = processes(server.process.pid)
                samples.append((megabytes([own]), megabytes(children)))
            running.result()
            spans = (f"{min(sizes):.0f} to {max(sizes):.0f}" for sizes in zip(*samples, strict=True))
            print(f"| {done:,} | {' | '.join(spans)} |", flush=True)


async def listing(folder, options):
    """Through the API, the median of nine. The stored runs are copies of a real one's row."""
    async with each_database() as databases:
        for name, settings in databases:
            async with server_in(folder, **settings) as server:
                await run_many(server.api, await server.api.save(chain()), iter([0]), 1)
            async with opened(settings.get("SEALFLOW_DATABASE_URL"), server.data_dir) as database:
                began = time.perf_counter()
                await database.execute(STORE_COPIES, (options.stored,))
                print(f"{name}: filled in {time.perf_counter() - began:.0f} s", flush=True)
            if settings:
                with psycopg.connect(settings["SEALFLOW_DATABASE_URL"], autocommit=True) as connection:
                    connection.execute("VACUUM ANALYZE runs")  # As autovacuum would have, long before.
            async with server_in(folder, **settings) as server:
                for query in _FILTERS:
                    taken = []
                    for _ in range(9):
                        began = time.perf_counter()
                        total = (await server.api.ok("GET", f"/api/workflows/executions?{query}"))["total"]
                        taken.append((time.perf_counter() - began) * 1000)
                    print(
                        f"{name}, {options.stored:,} runs, ?{query}: {statistics.median(taken):.1f} ms, total {total:,}"
                    )


async def _stored(database):
    """Journal commits, the bytes of their lines, and the bytes of all tables and indexes."""
    sizes = {
        "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
        "postgresql": "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables",
    }
    sql = f"SELECT count(*), coalesce(sum(length(lines)), 0), ({sizes[database.dialect]}) FROM journal"
    return (await database.read(sql))[0]


async def footprint(folder, options):
    """Counts, which do not depend on the machine's load. A run's own rows are shared among its nodes."""
    shapes = {
        "10 tools": (effects(10), 200),
        "100 tools": (effects(100), 30),
        "100 pure nodes": ([node(f"n{index}", "text") for index in range(100)], 30),
    }
    print("| Database | Flow | Commits a node | Journal bytes a node | Stored bytes a node |\n|---|---|---|---|---|")
    async with each_database() as databases:
        for name, settings in databases:
            url = settings.get("SEALFLOW_DATABASE_URL")
            async with server_in(folder, **settings) as server, opened(url, server.data_dir) as database:
                for shape, (nodes, runs) in shapes.items():
                    flow_id = await server.api.save(chain(*nodes))
                    await run_many(server.api, flow_id, iter([0]), 1)
                    before = await _stored(database)
                    await run_many(server.api, flow_id, iter(range(runs)), 8)
                    grown = zip(await _stored(database), before, strict=True)
                    commits, lines, size = ((after - was) / runs / len(nodes) for after, was in grown)
                    print(f"| {name} | {shape} | {commits:.2f} | {lines:.0f} | {size:.0f} |", flush=True)


PARTS = {part.__name__: part for part in (viewers, workers, memory, listing, footprint)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    for option, default in (("viewers", 2000), ("seconds", 30), ("runs", 100_000), ("stored", 1_000_000)):
        parser.add_argument(f"--{option}", type=int, default=default)
    chosen = parser.parse_args()
    for part in chosen.parts or PARTS:
        # Beside the checkout and not in /tmp, which may be memory, where an fsync costs nothing.
        with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=Path(__file__).parent) as scratch:
            uvloop.run(PARTS[part](Path(scratch), chosen))
