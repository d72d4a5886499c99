"""One tenant's steady load on an API and two workers, while another tenant does all of `misdeeds.py`.

The steady runs start at a fixed rate, however slow the earlier ones are, so a stall shows in every run that meets it.
"""

import asyncio
import re
import signal
import time
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

from sealflow.flows.limits import MIB
from sealflow.tracing import SigningKeys, verify
from tests.support.flows import call, chain, node
from tests.support.processes import SIGNING_SECRET, Server, WorkerProcess
from tests.support.runs import events_in, eventually
from tests.support.stress.backends import start_backends
from tests.support.stress.chaos import check_effects, effects_in

_APP = "tests.support.stress.soak_app"
_PATIENCE_SECONDS = 120
"""After this long, a run counts as lost, and a case as hung."""


@dataclass(frozen=True)
class Size:
    runs_a_second: float
    most_open_runs: int
    """With this many steady runs open, the next one waits. It keeps a slow machine from falling ever further behind."""
    seconds_alone: float
    runs_while_saturated: int
    """How many steady runs must start and finish while the other tenant holds all that it can of a pool."""
    value_mib: int
    slots: int
    script_runs: int
    lease_seconds: int
    memory_mib: int
    """The cap on the resident memory of the API, and of each worker."""


class Span(NamedTuple):
    name: str
    began: float
    ended: float

    def overlaps(self, other):
        return self.began < other.ended and other.began < self.ended


def steady_flow(fuse):
    """It needs a slot, the event loop, a thread and a sandbox. For `n` it gives `20 * (n + 1) + 1`."""
    return chain(
        call("add", "effect", {"seconds": 0.02, "n": "{{input.n}}"}),
        call("double", "double_on_a_thread", {"n": "{{input.n}}"}),
        node("script", "code", code="return {n: input.n * 10}"),
        call("pay", "effect", {"seconds": 0.02, "n": "{{input.n}}"}),
        settings={"fuse": fuse},
    )


class Soak:
    def __init__(self, folder, size):
        self.folder, self.size = folder, size
        self.started, self.runs, self.cases, self.expected = [], [], [], {}
        self.crashed, self.terminated, self.restarting = set(), set(), set()
        self.peak_mib = defaultdict(int)
        self.repeats = 0

    async def start(self, stack):
        *_, settings = await start_backends(stack, self.folder)
        settings |= {
            "SEALFLOW_LEASE_SECONDS": str(self.size.lease_seconds),
            "SEALFLOW_DRAIN_SECONDS": "3",
            "SEALFLOW_WORKER_SLOTS": str(self.size.slots),
            "SEALFLOW_MAX_JOURNAL_BYTES": str(10 * self.size.value_mib * MIB),
        }
        self.server = Server(self.folder / "api", _APP, options=["--no-worker"], **settings)
        self.workers = [WorkerProcess(self.folder / f"worker{n}", "--app", _APP, **settings) for n in range(2)]
        await asyncio.gather(*map(stack.enter_async_context, [self.server, *self.workers]))
        self.steady, self.unruly = (self.server.api.acting(tenant=name) for name in ("steady", "unruly"))
        self.flows = [await self.steady.save(steady_flow(fuse), f"steady {fuse}") for fuse in (True, False)]

    async def supervise(self, worker):
        """Restarts a worker that has ended for one of the two reasons that the scenario gives it."""
        while True:
            await asyncio.sleep(0.05)
            if (status := worker.process.poll()) is None:
                continue
            if worker.process.pid not in self.terminated:
                assert status == -signal.SIGSEGV, (status, worker.log.read_text()[-3000:])
                self.crashed.add(worker.id)
            self.restarting.add(worker)
            await worker.start()
            self.restarting.remove(worker)

    async def cap_memory(self):
        """The kernel keeps each process's peak, so one between two looks is not missed."""
        while True:
            await asyncio.sleep(0.1)
            assert self.server.process.poll() is None, self.server.log.read_text()[-3000:]
            for name, one in (("API", self.server), *(("worker", worker) for worker in self.workers)):
                with suppress(OSError):
                    if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{one.process.pid}/status").read_text()):
                        self.peak_mib[name] = max(self.peak_mib[name], int(peak[1]) // 1024)
            assert max(self.peak_mib.values()) <= self.size.memory_mib, dict(self.peak_mib)

    async def until(self, probe):
        while not await asyncio.to_thread(probe):
            await asyncio.sleep(0.25)

    async def workers_are_up(self):
        await eventually(lambda: not self.restarting and all(one.process.poll() is None for one in self.workers))

    def calls_of(self, runs):
        return sum(effect[0] in runs for effect in effects_in(self.folder))

    async def steady_runs_finish(self):
        """Waits for the next runs to start, and for each of them to finish."""
        wanted = len(self.started) + self.size.runs_while_saturated
        await eventually(lambda: len(self.started) >= wanted)
        await asyncio.wait(self.started[:wanted])

    async def steady_run(self, number):
        began = time.monotonic()
        run_id = await self.steady.start(self.flows[number % 2], {"n": number})
        try:
            run = await asyncio.wait_for(self.steady.finished(run_id), _PATIENCE_SECONDS)
        except TimeoutError:
            raise AssertionError(f"run {number} is lost after {events_in(await self.steady.trace(run_id))}") from None
        assert run["status"] == "completed", run["error"]
        self.expected[run_id] = {"n": 20 * (number + 1) + 1}
        self.runs.append(Span(run_id, began, time.monotonic()))

    async def keep_starting(self, group):
        due, room = time.monotonic(), asyncio.Semaphore(self.size.most_open_runs)
        for number in count():
            due = max(due + 1 / self.size.runs_a_second, time.monotonic())
            await asyncio.sleep(due - time.monotonic())
            await room.acquire()
            self.started.append(group.create_task(self.steady_run(number)))
            self.started[-1].add_done_callback(lambda _: room.release())

    async def perform(self, case):
        began = time.monotonic()
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await case(self)
        except TimeoutError:
            raise AssertionError(f"{case.__name__} did not end") from None
        self.cases.append(Span(case.__name__, began, time.monotonic()))

    async def check(self):
        """Each trace verifies and has the right output, and a call is repeated only if its worker crashed."""
        effects = defaultdict(list)
        for effect in effects_in(self.folder):
            effects[effect[0]].append(effect)
        assert len(self.expected) == len(self.started)
        for run_id, expected in self.expected.items():
            trace = await self.steady.trace(run_id)
            verify(trace, SigningKeys(SIGNING_SECRET))
            events = events_in(trace)
            assert events[-1].get("output") == expected, events[-1]
            self.repeats += check_effects(events, effects[run_id])
            for node_id in ("add", "double", "pay"):
                claims = [event for event in events if event["type"] in ("node_start", "node_resume")]
                *lost, _ = (claim["worker"] for claim in claims if claim["nodeId"] == node_id)
                assert len(set(lost)) == len(lost) and set(lost) <= self.crashed, (run_id, node_id, lost)


async def run_soak(folder, size, stages):
    """Each stage is a list of cases, which happen at once. A failed check ends the soak with its error."""
    soak = Soak(folder, size)
    async with AsyncExitStack() as stack:
        await soak.start(stack)
        async with asyncio.TaskGroup() as group:
            watches = [group.create_task(work) for work in (soak.cap_memory(), *map(soak.supervise, soak.workers))]
            load = group.create_task(soak.keep_starting(group))
            await asyncio.sleep(size.seconds_alone)
            for stage in stages:
                await asyncio.gather(*(group.create_task(soak.perform(case)) for case in stage))
            load.cancel()
            await asyncio.wait(soak.started)
            await soak.check()
            for watch in watches:
                watch.cancel()
    return soak
