"""The part of a process that executes runs: its lease, its engine, and its Temporal worker."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, cast

from sealflow.activities.engine.engine import Engine
from sealflow.activities.services import Services
from sealflow.service.temporal.embedded import EmbeddedTemporal
from sealflow.service.worker.admission import Admission
from sealflow.service.worker.notices import Announcer
from sealflow.service.worker.outboxes import keep_outboxes_empty
from sealflow.store.lease_keeper import LeaseKeeper
from sealflow.store.leases import Lease

if TYPE_CHECKING:
    from temporalio.client import Client

    from sealflow.service.temporal.dispatcher import Dispatcher
    from sealflow.service.temporal.driver import Driver


@dataclass
class Worker:
    """The running parts of a process that executes runs."""

    lease: Lease
    engine: Engine
    client: "Client"
    dispatcher: "Dispatcher"
    admission: Admission
    drain_seconds: float = 0
    """How long running nodes may take to finish when the worker shuts down."""


@asynccontextmanager
async def run_worker(services: Services, driver: "Driver | None" = None, *, serves_all: bool) -> AsyncIterator[Worker]:
    """Run a worker. With `serves_all` it continues every open run, and otherwise it has a private task queue."""
    config, supervisor = services.config, services.supervisor
    async with AsyncExitStack() as stack:
        address = config.temporal_address
        # The SDK takes about as long to import as the server does to start.
        importing = asyncio.create_task(asyncio.to_thread(__import__, "sealflow.service.temporal.polling"))
        if address is None and driver is None:
            embedded = EmbeddedTemporal(config, supervisor)
            stack.push_async_callback(embedded.stop)
            address = await embedded.start()
        await importing
        services.registry.check()
        from sealflow.service.temporal.dispatcher import Dispatcher
        from sealflow.service.temporal.polling import connect, polling

        client = await connect(address, config) if address and not driver else cast("Client", driver)
        queue = config.temporal_queue() if serves_all else None
        seconds = config.lease_seconds
        lease = Lease(services.database, config.workers_dir, queue, seconds, services.key_rings)
        stack.push_async_callback(lease.release)
        await lease.take(supervisor)
        if driver is None:
            stack.callback(LeaseKeeper(config, lease.worker, supervisor).stop)
        engine = Engine(services, lease, lambda run: dispatcher.wake(run))
        dispatcher: Dispatcher = Dispatcher(client, engine, lease, serves_all=serves_all)
        worker = Worker(lease, engine, client, dispatcher, Admission(engine, lease, serves_all=serves_all))
        stack.push_async_callback(engine.close)
        stack.push_async_callback(lambda: engine.drain(worker.drain_seconds))
        await stack.enter_async_context(
            driver.working(engine) if driver else polling(client, lease, dispatcher.work, services)
        )
        stack.callback(engine.stop_starting)
        stack.push_async_callback(dispatcher.close)
        for loop in dispatcher.start_loops(supervisor):
            stack.callback(loop.cancel)
        stack.callback(supervisor.keep_running("admission", worker.admission.keep_admitting).cancel)
        stack.callback(supervisor.keep_running("outboxes", partial(keep_outboxes_empty, services.database)).cancel)
        announcer = Announcer(services)
        stack.push_async_callback(announcer.close)
        stack.callback(announcer.start_loop(supervisor).cancel)
        yield worker
