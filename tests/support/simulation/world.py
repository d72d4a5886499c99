"""One schedule: a run on two or three processes, with people who decide about it, and faults."""

import asyncio
from collections import Counter
from itertools import count
from random import Random

from sealflow.flows.errors import Conflict, Unavailable
from sealflow.flows.values import decode
from sealflow.store.runs.records import RunRecord
from tests.support.simulation.machine import QUEUE, Loop, Process, Unforeseen
from tests.support.simulation.temporal import Temporal

TENANT = "default"
_FAULTS_END_SECONDS = 12
_LONGEST_SECONDS = 150
_CHANCES = {"unforeseen error": 0.02, "lost write": 0.03, "lost reply": 0.03, "lost notice": 0.3, "lost wake": 0.3}
_RUN_NUMBERS = count()


class World:
    """In a `calm` one processes only race: nothing is lost, and so no reconciler may be needed."""

    def __init__(self, seed, services, connection, clock, *, calm):
        self.random, self.calm = Random(seed), calm
        self.services, self.connection, self.clock = services, connection, clock
        self.run_id = f"run-{next(_RUN_NUMBERS)}"
        self.errors, self.effects, self.acknowledged = [], [], []
        self.paid, self.refunds, self.refunded = {}, {}, set()
        self.seen = Counter()
        self._began = clock.now = float(int(clock.now) + 1)
        self._loops = []
        self._names = (f"worker-{number}" for number in count())
        self._slowness = self.random.choice((0.002, 0.02, 0.1))
        self.temporal = Temporal(self)
        self.processes, self.everyone = [], []
        for _ in range(self.random.choice((2, 3))):
            self._start_process()

    def new_loop(self):
        self._loops.append(loop := Loop(self.clock, self.errors))
        return loop

    def latency(self):
        return self.random.random() ** 3 * self._slowness

    @property
    def _is_stormy(self):
        return not self.calm and self.clock.now - self._began < _FAULTS_END_SECONDS

    def happens(self, fault):
        happens = self._is_stormy and self.random.random() < _CHANCES[fault]
        self.seen[fault] += happens
        return happens

    def note_error(self, error):
        if not isinstance(error, Unavailable | Unforeseen):
            self.errors.append(error)

    async def some_process(self):
        while not (running := [process for process in self.processes if process.is_running]):
            await asyncio.sleep(0.5)
        return self.random.choice(running)

    async def wait_for(self, task, seconds):
        """Whether a task of another loop ends in time."""
        ended = asyncio.get_running_loop().create_future()
        task.add_done_callback(lambda _: ended.done() or ended.set_result(None))
        await asyncio.wait([ended], timeout=seconds)
        return task.done() and not task.cancelled()

    # Faults

    def _start_process(self):
        self.processes.append(process := Process(self, next(self._names)))
        self.everyone.append(process)
        if not self.calm:
            process.reconciler = process.loop.create_task(self._reconcile(process))

    async def _reconcile(self, process):
        while True:
            await asyncio.sleep(2)
            await process.dispatcher.reconcile()

    async def _storm(self):
        while self._is_stormy:
            await asyncio.sleep(self.random.expovariate(self.random.choice((0.3, 3))))
            victim, fault = self.random.choice(self.processes), self.random.choice(("crash", "freeze"))
            self.seen[fault] += 1
            if fault == "freeze":
                victim.freeze(self.random.choice((0.3, 2, 3.5, 6)))
            else:
                victim.freeze(0)
                victim.loop.frozen_until = float("inf")
                # On one machine its lock file tells of its death at once. Elsewhere its lease has to run out.
                if self.random.random() < 0.5:
                    self.processes.remove(victim)
                self._start_process()

    # People

    async def _accept(self, flow):
        async def accept(process):
            record = RunRecord(0, TENANT, self.run_id, flow.name, flow.digest, None, None, "manual", None, "", QUEUE)
            frontier = await process.engine.accept(record, flow, {"type": "execution_start", "input": {}}, ())
            if self.random.random() < 0.5:
                process.dispatcher.start(record, frontier)
                return
            # The activity of an earlier run is open, and may return at any moment.
            with process.dispatcher.shared.hosting(record):
                process.dispatcher.start(record, frontier)
                await asyncio.sleep(self.random.choice((0, 0.05, 0.5, 2)))

        while not self.row:
            await self._ask(accept)

    async def _ask(self, request):
        """Its reply; None if it is refused, or the process does not answer."""
        process = await self.some_process()
        task = process.loop.create_task(request(process))
        if await self.wait_for(task, 10) and not isinstance(task.exception(), Conflict | Unavailable | Unforeseen):
            return task.result()
        return None

    async def _decide(self, decision):
        if event := await self._ask(lambda process: process.engine.decide(TENANT, self.run_id, decision)):
            self.acknowledged.append(event)
        return event

    async def _vote(self, user):
        def vote(run):
            for approval_id, unit in run.state.waits.requests.items():
                given = {"approved": True, "by": {"userId": user}, "comment": None, "digest": unit.opened["digest"]}
                event = {"type": "approval_received", "unit": unit.key, "approvalId": approval_id, **given}
                return run.append(event, unit.activation.address)
            return None

        while True:
            await asyncio.sleep(0.7)
            if self.row[1] == "awaiting_approval":
                await self._decide(vote)

    async def _pause_and_resume(self):
        await asyncio.sleep(self.random.random() * 2)
        await self._decide(lambda run: run.append({"type": "execution_paused", "reason": "requested"}))
        while True:
            await asyncio.sleep(self.random.random() * 2)
            if self.row[1] == "paused":
                await self._decide(lambda run: run.append({"type": "execution_resumed", "reason": "requested"}))

    async def _cancel(self):
        await asyncio.sleep(self.random.random() * 3)
        await self._decide(lambda run: run.append({"type": "execution_stopping", "reason": "cancelled"}))

    async def _live(self, flow):
        async with asyncio.TaskGroup() as others:
            others.create_task(self._storm())
            await self._accept(flow)
            others.create_task(self._vote("ada"))
            others.create_task(self._vote("bob"))
            if self.random.random() < 0.4:
                others.create_task(self._pause_and_resume())
            if self.random.random() < 0.15:
                others.create_task(self._cancel())

    # Running

    @property
    def row(self):
        sql = "SELECT key, status, seal, fault FROM runs WHERE tenant = ? AND id = ?"
        return self.connection.execute(sql, (TENANT, self.run_id)).fetchone()

    @property
    def is_over(self):
        """A run can be cancelled, and so end, although the start of its workflow was lost."""
        task = self.temporal.task
        return task.done() if task and not task.cancelled() else bool(self.row and self.row[2])

    def lines(self):
        rows = self.connection.execute("SELECT lines FROM journal WHERE run = ? ORDER BY first_seq", self.row[:1])
        return [line for (lines,) in rows for line in lines.split(b"\n")]

    def committed(self, seq):
        sql = "SELECT first_seq, lines FROM journal WHERE run = ? AND first_seq <= ? AND end_seq > ?"
        found = self.connection.execute(sql, (self.row[0], seq, seq)).fetchone()
        return decode(found[1].split(b"\n")[seq - found[0]]) if found else None

    def run(self, flow):
        """Until the workflow has ended, or far too long has passed."""
        temporal, clock = self.temporal, self.clock
        people = temporal.loop.create_task(self._live(flow))
        while not self.is_over and clock.now - self._began < _LONGEST_SECONDS:
            due = [(loop.due, loop) for loop in self._loops]
            clock.now = max(clock.now, min(min(when for when, _ in due), self._began + _LONGEST_SECONDS))
            if ready := [loop for when, loop in due if when <= clock.now]:
                self.random.choice(ready).step()
                temporal.check_conditions()
        if people.done():
            people.result()
        if temporal.task and temporal.task.done() and not temporal.task.cancelled():
            temporal.task.exception()  # A run that fails also fails its workflow.

    def close(self):
        """End every task, so that none is left to the next schedule."""
        for process in self.everyone:
            for run in list(process.engine._runs.values()):
                process.loop.call_soon(run.close, "the schedule is over")
            process.loop.step()
        for loop in self._loops:
            loop.set_exception_handler(lambda *_: None)
        while tasks := [(loop, task) for loop in self._loops for task in asyncio.all_tasks(loop)]:
            for _, task in tasks:
                task.cancel()
            for loop in {loop for loop, _ in tasks}:
                loop.step()
        for loop in self._loops:
            loop.close()
        self.connection.execute("UPDATE runs SET due_at = NULL WHERE due_at IS NOT NULL")
