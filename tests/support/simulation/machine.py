"""Simulated processes: each has an event loop of its own, on one fake clock and one SQLite database in memory.

Nothing runs unless `World.run` steps it, so a seed fixes the order of everything. A process that is not stepped is
frozen, and one that is never stepped again has crashed.
"""

import asyncio
import copy
from types import SimpleNamespace

from sealflow.activities.engine.engine import Engine
from sealflow.service.temporal.dispatcher import Dispatcher
from sealflow.service.testing.database import InMemoryDatabase
from sealflow.store.db.database import Unreachable
from sealflow.store.governance.policies import Policies
from sealflow.store.journal.log import Journal
from sealflow.store.runs.records import Runs

QUEUE = "simulated"
_LEASE_SECONDS = 4


class Clock:
    """It stands in for the `time` module."""

    now = 0.0

    def monotonic(self):
        return self.now

    def time(self):
        return 1_900_000_000 + self.now


class Loop(asyncio.BaseEventLoop):
    def __init__(self, clock, errors):
        super().__init__()
        self.time = clock.monotonic
        self.frozen_from = self.frozen_until = 0.0
        self._selector = SimpleNamespace(select=lambda timeout: ())
        self.set_exception_handler(lambda _, told: errors.append(told))

    def _process_events(self, events):
        """It has no sockets."""

    def _write_to_self(self):
        """Nor threads."""

    @property
    def due(self):
        when = 0 if self._ready else self._scheduled[0].when() if self._scheduled else float("inf")
        return max(when, self.frozen_until)

    def step(self):
        self.stop()
        self.run_forever()


class Unforeseen(Exception):
    """An error that the engine has no answer to, except to drop its copy of the run."""


class Link(InMemoryDatabase):
    """One process's way to the database. Requests and replies take time, and either can be lost."""

    def __init__(self, world, process):
        self.__dict__.update(vars(world.services.database))
        self._queue, self._drained = [], asyncio.Event()
        self._drained.set()
        self._world, self._process, self._broken_until = world, process, 0

    async def read(self, sql, parameters=()):
        rows = self.query(sql, parameters)
        await asyncio.sleep(self._world.latency())
        return rows

    def _drain(self):
        batch, self._queue = self._queue, []
        world, later = self._world, self._process.loop.call_later
        lost = [(None, Unreachable("the connection was lost"))] * len(batch)

        def arrive():
            if world.happens("unforeseen error"):
                self._broken_until = world.clock.now + 0.3
            if world.clock.now < self._broken_until:
                outcomes = [(None, Unforeseen())] * len(batch)
            else:
                outcomes = lost if world.happens("lost write") else self._commit(batch)
            for other in world.processes:
                if other is not self._process and not world.happens("lost notice"):
                    other.loop.call_later(world.latency(), other.notice, [one.run for one in batch if one.run])
            later(world.latency(), self._resolve, batch, lost if world.happens("lost reply") else outcomes)

        later(world.latency(), arrive)


class Process:
    """A real engine and dispatcher. It is its own lease."""

    queue = QUEUE

    def __init__(self, world, name):
        self.worker, self._world = name, world
        self.loop = world.new_loop()
        self.services = services = copy.copy(world.services)
        services.database = Link(world, self)
        services.journal, services.runs = Journal(services.database), Runs(services.database)
        services.policies = Policies(services.database)
        self.engine = Engine(services, self, lambda run: self.dispatcher.wake(run))
        self.dispatcher = Dispatcher(world.temporal, self.engine, self, serves_all=True)

    @property
    def is_running(self):
        return self.loop.frozen_until <= self._world.clock.now

    async def alive(self):
        await asyncio.sleep(self._world.latency())
        expiry = self._world.clock.now - _LEASE_SECONDS
        living = [one for one in self._world.processes if one.is_running or one.loop.frozen_from > expiry]
        return {one.worker: QUEUE for one in (self, *living)}

    def notice(self, run_keys):
        for tell in self.services.journal.on_remote_commit:
            tell(run_keys)

    def freeze(self, seconds):
        if self.is_running:
            self.loop.frozen_from = self._world.clock.now
            self.loop.frozen_until = self.loop.frozen_from + seconds
