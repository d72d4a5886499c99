"""Pydantic AI's own suite for durable engines. A recovery is a real one: the worker dies, and another replays."""

import itertools

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun, Support

from sealflow import approval, flow
from sealflow.pydantic_ai import SealflowDurability
from tests.support.runs import audited, events_in

numbers = itertools.count()
DurableEngineSuite.pytestmark = []  # Its mark would give each test another event loop than `app` has.


class Engine:
    name = "sealflow"

    def __init__(self, app):
        self.app = app

    def durability(self):
        return SealflowDurability()

    async def run(self, agent, prompt):
        @flow(name=f"conformance_{next(numbers)}", register=False)
        async def converse() -> None:
            try:
                self.output = (await agent.run(prompt)).output
            except Exception as error:
                self.output = error
            await approval("Stay open, so that a restart replays the agent")

        return await self._recorded(await self.app.run(converse), self.output)

    async def recover(self, run, *, after=None):
        self.output = None
        await self.app.restart()
        await self.app.approve(run.id)
        ended = await self.app.wait(run.id)
        assert ended.status == "completed", ended
        output = self.output
        await audited(self.app, ended)
        return await self._recorded(ended, output)

    async def _recorded(self, run, output):
        events = events_in(await self.app.trace(run.id))
        ends = [one for one in events if one["type"] in ("call_complete", "tool.execution")]
        units, failed = ([one["unit"] for one in ends if one.get("failed", False) is kind] for kind in (False, True))
        return EngineRun(run.id, output, units, failed=failed)


class TestSealflow(DurableEngineSuite):
    support = {
        "Timers": Support(
            "refused", "Pydantic AI refuses it under every engine", match="`Timers` does not support durable execution"
        )
    }

    @pytest.fixture
    def engine(self, app):
        return Engine(app)

    @pytest.fixture
    def can_fork_mid_run(self):
        """A signed journal cannot be cut short. `test_crashes.py` recovers runs that really stopped halfway."""
        return False
