"""Plain Temporal on sealflow's own tuned server: an activity for each node, with eager starts and no sandbox."""

import asyncio
import uuid
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.worker import Worker

from benchmarks.contenders import Contender
from sealflow.service.temporal.embedded import EmbeddedTemporal
from sealflow.service.temporal.polling import connect
from sealflow.settings.config import Config


@activity.defn
async def increment(n: int) -> int:
    return n + 1


def _step(n):
    return workflow.execute_activity(increment, n, start_to_close_timeout=timedelta(minutes=10))


@workflow.defn(sandboxed=False)
class Plain:
    @workflow.run
    async def run(self, shape: str, nodes: int) -> int:
        if shape == "fan-out":
            return sum(await asyncio.gather(*(_step(0) for _ in range(nodes))))
        n = 0
        for _ in range(nodes):
            n = await _step(n)
        return n


@asynccontextmanager
async def tuned_server(folder):
    config = Config.load(folder)
    config.make_data_dir()
    server = EmbeddedTemporal(config)
    try:
        yield await server.start(), config
    finally:
        await server.stop()


@asynccontextmanager
async def start(work, folder, variant):
    arguments = [work.shape, work.nodes]

    def run():
        return client.execute_workflow(
            Plain.run, args=arguments, id=uuid.uuid4().hex, task_queue="plain", request_eager_start=True
        )

    async with tuned_server(folder) as (address, config):
        client = await connect(address, config)
        async with Worker(client, task_queue="plain", workflows=[Plain], activities=[increment], debug_mode=True):
            yield Contender(run)
