"""The connection to Temporal, and the worker that polls it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import cache, partial
from pathlib import Path

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, TLSConfig
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from sealflow.activities.engine.temporal_activity import Work, step_activity
from sealflow.activities.services import Services
from sealflow.flows.errors import SealflowError, Unavailable
from sealflow.flows.model import MAIN_QUEUE
from sealflow.service.temporal.busy_workflows import identity_of
from sealflow.service.temporal.slots import FairSlots
from sealflow.settings.config import Config
from sealflow.store.leases import Lease
from sealflow.supervision.supervisor import Healthy, Supervisor
from sealflow.supervision.tasks import spawn
from sealflow.workflows.payloads import CONVERTER
from sealflow.workflows.run_workflow import RunWorkflow

NO_QUEUE = "none"
_CONNECT_SECONDS = 10
_SHUTDOWN_SECONDS = 3
_SETTLED_SECONDS = 2
"""The SDK does not say when a worker has begun to poll. A worker that the server refuses ends sooner than this."""
_REFUSALS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)
_MIN_CACHED_WORKFLOWS = 2000
_STICKY_POLLS = 4
"""The SDK keeps this many polls open on a worker's own queue, and each holds a workflow slot while it idles."""


@cache
def _runtime() -> Runtime:
    # The SDK's warnings are about timeouts and retries, which are routine here and repeat no work.
    quiet = LoggingConfig(filter=TelemetryFilter(core_level="ERROR", other_level="ERROR"))
    return Runtime(telemetry=TelemetryConfig(logging=quiet), worker_heartbeat_interval=None)


async def connect(address: str, config: Config) -> Client:
    namespace = config.temporal_namespace
    tls, key = (_tls(config), config.temporal_api_key) if config.temporal_address else (None, None)
    api_key = key.value if key else None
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
    """Return the TLS option. With None the SDK decides, and uses TLS if there is an API key."""

    def read(path: str | None, variable: str) -> bytes | None:
        try:
            return Path(path).read_bytes() if path else None
        except OSError as error:
            raise SealflowError(f"cannot read {variable}: {error}") from None

    tls = TLSConfig(
        server_root_ca_cert=read(config.temporal_tls_ca, "SEALFLOW_TEMPORAL_TLS_CA"),
        client_cert=read(config.temporal_tls_cert, "SEALFLOW_TEMPORAL_TLS_CERT"),
        client_private_key=read(config.temporal_tls_key, "SEALFLOW_TEMPORAL_TLS_KEY"),
        domain=config.temporal_tls_server_name,
    )
    return config.temporal_tls if tls == TLSConfig() else tls


@asynccontextmanager
async def polling(client: Client, lease: Lease, work: Work, services: Services) -> AsyncIterator[None]:
    """Take work from the queues that SEALFLOW_QUEUES names. Only the main one has workflows."""
    config = services.config
    slots = config.worker_slots
    factories = {
        name: partial(
            Worker,
            client,
            identity=identity_of(lease.worker),
            task_queue=lease.queue if name == MAIN_QUEUE else config.temporal_queue(name),
            workflows=[RunWorkflow] if name == MAIN_QUEUE else [],
            activities=[step_activity(work)],
            interceptors=[FairSlots(slots, services.database)],
            max_concurrent_activities=slots,
            max_concurrent_local_activities=slots,
            max_concurrent_workflow_tasks=slots + _STICKY_POLLS,
            max_cached_workflows=max(_MIN_CACHED_WORKFLOWS, slots),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
            # The workflow does next to nothing. The deadlock detector would only catch a starved process.
            debug_mode=True,
        )
        for name in {*(config.queues or [MAIN_QUEUE])} - {NO_QUEUE}
    }
    async with _working(services.supervisor, factories):
        yield


@asynccontextmanager
async def _working(supervisor: Supervisor, factories: Mapping[str, Callable[[], Worker]]) -> AsyncIterator[None]:
    """Run the workers, and recreate any that stops. The SDK ends a worker that the server refuses for a while."""
    workers, stopping = {name: make() for name, make in factories.items()}, False

    async def poll(name: str, healthy: Healthy) -> None:
        if stopping:
            return
        if name not in workers:
            workers[name] = factories[name]()
        settling = asyncio.get_running_loop().call_later(_SETTLED_SECONDS, healthy)
        try:
            await workers[name].run()
        except RuntimeError as error:
            raise Unavailable(f"the worker on Temporal's queue {workers[name].task_queue} stopped: {error}") from None
        finally:
            settling.cancel()
            del workers[name]

    tasks = [supervisor.keep_running(f"polling:{name}", partial(poll, name), essential=True) for name in factories]
    try:
        await asyncio.sleep(0)
        yield
    finally:
        stopping = True
        if tasks := tasks + [spawn("stopping a Temporal worker", worker.shutdown()) for worker in workers.values()]:
            await asyncio.wait(tasks, timeout=_SHUTDOWN_SECONDS)
