"""The connection to Temporal, and the worker that polls it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import cache, partial
from pathlib import Path

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, TLSConfig
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from sealflow.activities.engine.engine import Engine
from sealflow.activities.engine.frontier import named_queue
from sealflow.activities.engine.temporal_activity import step_activity
from sealflow.flows.errors import SealflowError, Unavailable
from sealflow.flows.model import MAIN_QUEUE
from sealflow.settings.config import Config
from sealflow.workflows.payloads import CONVERTER
from sealflow.workflows.run_workflow import RunWorkflow

_log = logging.getLogger(__name__)
NO_QUEUE = "none"
_CONNECT_SECONDS = 10
_SHUTDOWN_SECONDS = 3
_RESTART_SECONDS = 1
_REFUSALS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)
_SLOTS = 2000
"""An activity only waits for nodes, so a slot is cheap, and a run that is short of one would stall."""
_STICKY_POLLS = 4
"""The SDK keeps this many polls open on a worker's own queue, and each holds a workflow slot while it idles."""


@cache
def _runtime() -> Runtime:
    # Its warnings are about time-outs and retries, which are routine here and repeat no work.
    quiet = LoggingConfig(filter=TelemetryFilter(core_level="ERROR", other_level="ERROR"))
    return Runtime(telemetry=TelemetryConfig(logging=quiet), worker_heartbeat_interval=None)


async def connect(address: str, config: Config) -> Client:
    namespace = config.env.get("SEALFLOW_TEMPORAL_NAMESPACE", "default")
    outside = "SEALFLOW_TEMPORAL_ADDRESS" in config.env
    tls, api_key = (_tls(config), config.env.get("SEALFLOW_TEMPORAL_API_KEY")) if outside else (None, None)
    deadline = time.monotonic() + _CONNECT_SECONDS
    while True:
        try:
            client = await Client.connect(
                address, namespace=namespace, tls=tls, api_key=api_key, runtime=_runtime(), data_converter=CONVERTER
            )
            await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=namespace))
        except (RuntimeError, RPCError) as error:
            refused = isinstance(error, RPCError) and error.status in _REFUSALS
            if refused or time.monotonic() > deadline:
                raise Unavailable(f"cannot use Temporal at {address}, namespace '{namespace}': {error}") from None
            await asyncio.sleep(0.02)
        else:
            return client


def _tls(config: Config) -> TLSConfig | bool | None:
    """None leaves it to the SDK, which uses TLS if there is an API key."""

    def read(part: str) -> bytes | None:
        variable = f"SEALFLOW_TEMPORAL_TLS_{part}"
        try:
            return Path(config.env[variable]).read_bytes() if variable in config.env else None
        except OSError as error:
            raise SealflowError(f"cannot read {variable}: {error}") from None

    tls = TLSConfig(
        server_root_ca_cert=read("CA"),
        client_cert=read("CERT"),
        client_private_key=read("KEY"),
        domain=config.env.get("SEALFLOW_TEMPORAL_TLS_SERVER_NAME"),
    )
    if (tls.client_cert is None) != (tls.client_private_key is None):
        raise SealflowError("set both SEALFLOW_TEMPORAL_TLS_CERT and SEALFLOW_TEMPORAL_TLS_KEY, or neither")
    if tls != TLSConfig():
        return tls
    switch = config.env.get("SEALFLOW_TEMPORAL_TLS")
    if switch not in (None, "true", "false"):
        raise SealflowError(f"SEALFLOW_TEMPORAL_TLS must be true or false, not '{switch}'")
    return None if switch is None else switch == "true"


@asynccontextmanager
async def polling(client: Client, own_queue: str, engine: Engine, config: Config) -> AsyncIterator[None]:
    """Take work from the queues that SEALFLOW_QUEUES names. Only the main one has workflows."""
    slots = config.env.get("SEALFLOW_WORKER_SLOTS", str(_SLOTS))
    if not slots.isdecimal() or int(slots) < 2:
        raise SealflowError(f"SEALFLOW_WORKER_SLOTS must be a whole number from 2 up, not '{slots}'")
    workers = [
        partial(
            Worker,
            client,
            task_queue=own_queue if name == MAIN_QUEUE else named_queue(config.env, name),
            workflows=[RunWorkflow] if name == MAIN_QUEUE else [],
            activities=[step_activity(engine)],
            max_concurrent_activities=int(slots),
            max_concurrent_local_activities=int(slots),
            max_concurrent_workflow_tasks=int(slots) + _STICKY_POLLS,
            max_cached_workflows=max(_SLOTS, int(slots)),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
            # The workflow does next to nothing. The deadlock detector would only catch a starved process.
            debug_mode=True,
        )
        for name in {*(config.listed("SEALFLOW_QUEUES") or [MAIN_QUEUE])} - {NO_QUEUE}
    ]
    async with working(*workers):
        yield


@asynccontextmanager
async def working(*makers: Callable[[], Worker]) -> AsyncIterator[None]:
    """The SDK ends a worker for good when the server refuses it for a while, so one that ends is made again."""
    workers, stopping = [make() for make in makers], asyncio.Event()

    async def keep_working(index: int) -> None:
        while True:
            try:
                return await workers[index].run()
            except Exception as error:
                _log.warning("the worker on Temporal's queue %s has stopped: %s", workers[index].task_queue, error)
            await asyncio.sleep(_RESTART_SECONDS)
            if stopping.is_set():
                return None
            workers[index] = makers[index]()

    tasks = [asyncio.create_task(keep_working(index)) for index in range(len(workers))]
    try:
        await asyncio.sleep(0)
        yield
    finally:
        stopping.set()
        if tasks := tasks + [asyncio.create_task(worker.shutdown()) for worker in workers]:
            await asyncio.wait(tasks, timeout=_SHUTDOWN_SECONDS)
