"""What runs that wait for an approval cost, and how soon one goes on. Linux only: it reads /proc.

python -m benchmarks.parked [RUNS]
"""

import asyncio
import os
import random
import re
import statistics
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import uvloop

from tests.support.flows import chain, node
from tests.support.processes import Server, children_of
from tests.support.runs import events_in

SETTLE_SECONDS = 40
IDLE_SECONDS = 30
APPROVALS = 50


def processes(pid):
    return [pid, *(descendant for child in children_of(pid) for descendant in processes(child))]


def cpu_seconds(pids):
    ticks = (Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13] for pid in pids)
    return sum(int(part) for parts in ticks for part in parts) / os.sysconf("SC_CLK_TCK")


def megabytes(pids):
    return sum(int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) for pid in pids) / 1000


async def parked(api):
    return (await api.ok("GET", "/api/workflows/executions?status=awaiting_approval&limit=1"))["total"]


async def report_idle(server, when):
    await asyncio.sleep(SETTLE_SECONDS)
    pids = processes(server.process.pid)
    before = [cpu_seconds(pids[:1]), cpu_seconds(pids[1:])]
    await asyncio.sleep(IDLE_SECONDS)
    own, temporal = (
        (cpu_seconds(part) - was) / IDLE_SECONDS for part, was in zip((pids[:1], pids[1:]), before, strict=True)
    )
    print(
        f"{when}: {await parked(server.api):,} parked; {own + temporal:.1%} of a core ({temporal:.1%} is Temporal's); "
        f"{megabytes(pids):,.0f} MB ({megabytes(pids[1:]):,.0f} MB is Temporal's)",
        flush=True,
    )


async def report_resuming(api, run_ids, when):
    """From sending the approval until the node after the gate starts, by the time in its event."""
    delays = []
    for run_id in run_ids:
        (request,) = (await api.execution(run_id))["waiting_for"]
        sent = time.time()
        await api.ok("POST", f"/api/workflows/approvals/{request['id']}/approve")
        assert (await api.finished(run_id))["status"] == "completed"
        started = next(event for event in events_in(await api.trace(run_id)) if event.get("nodeId") == "after")
        delays.append((datetime.fromisoformat(started["timestamp"]).timestamp() - sent) * 1000)
    print(
        f"{when}: resumes in {statistics.median(delays):.0f} ms at the median, {max(delays):.0f} ms at worst",
        flush=True,
    )


async def main(count):
    # Beside the checkout and not in /tmp, which may be memory, where an fsync costs nothing.
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=Path(__file__).parent) as folder:
        async with Server(Path(folder) / "data") as server:
            api, run_ids, numbers = server.api, [], iter(range(count))
            flow_id = await api.save(chain(node("gate", "human_approval"), node("after", "text")))

            async def start_runs():
                for _ in numbers:
                    run_ids.append(await api.start(flow_id))

            began = time.monotonic()
            await asyncio.gather(*(start_runs() for _ in range(16)))
            while await parked(api) < count:
                await asyncio.sleep(1)
            print(f"parked {count:,} runs in {time.monotonic() - began:.0f} s", flush=True)
            chosen = random.Random(0).sample(run_ids, min(2 * APPROVALS, count))
            await report_idle(server, "before a restart")
            await report_resuming(api, chosen[::2], "before a restart")
            await server.restart()
            await report_idle(server, "after kill -9")
            await report_resuming(api, chosen[1::2], "after kill -9")


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]) if sys.argv[1:] else 10_000))
