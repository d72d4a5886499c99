"""A sealflow of a test's own, with its own store and task queue."""

import asyncio
import secrets
import uuid
from contextlib import AsyncExitStack, suppress

from temporalio.service import RPCError

from sealflow import Sealflow
from sealflow.service.api.listening import listen
from sealflow.service.api.server import serving
from sealflow.service.temporal.driver import Driver
from tests.support.processes import SETTINGS


class App:
    """Is used as a `Sealflow` is, and passes each call to the one that is running now.

    Given the shared `temporal` it is a server, which also fires triggers. Otherwise the driver moves its runs.
    """

    def __init__(self, data_dir, settings, temporal=None):
        self.data_dir, self.settings, self._temporal = data_dir, SETTINGS | settings, temporal
        self.settings["SEALFLOW_TASK_QUEUE"] = f"test-{secrets.token_hex(6)}"
        self.settings["SEALFLOW_TEMPORAL_ADDRESS"] = temporal.address if temporal else "127.0.0.1:0"
        self._exits, self._listener = AsyncExitStack(), None
        if temporal:
            # Whatever searches the data folder for a leak then searches Temporal's files too.
            (data_dir / "temporal").symlink_to(temporal.folder)

    def __getattr__(self, name):
        return getattr(vars(self)["_sealflow"], name)

    async def __aenter__(self):
        self._sealflow = Sealflow(self.data_dir, resume_all=bool(self._temporal), settings=self.settings)
        if not self._temporal:
            self.runtime.driver = Driver()
        await self._exits.enter_async_context(self._sealflow)
        if self._listener:
            await self.serve()
        return self

    async def __aexit__(self, *_):
        async with self._exits:
            if self._listener:
                self._listener.close()
            if self._temporal:
                await self._free_chosen_ids()

    async def serve(self):
        """Serves the HTTP API, and gives its URL, which a restart keeps."""
        self._listener = self._listener or listen("127.0.0.1", 0)
        return (await self._exits.enter_async_context(serving(self.runtime, self._listener.dup()))).url

    async def restart(self, **settings):
        """Stops, and starts again on the same store with these settings added. An empty value unsets one."""
        await self._exits.aclose()
        self.settings = self.settings | settings
        await self.__aenter__()

    async def _free_chosen_ids(self):
        """Workflow ids are common to all task queues, and the next test may choose the same id for a run."""
        client = (await self.runtime.worker()).client

        async def terminate(tenant, run_id):
            with suppress(RPCError):
                await client.get_workflow_handle(f"{tenant}/{run_id}").terminate()

        runs = await self.runtime.services.database.read("SELECT tenant, id FROM runs")
        await asyncio.gather(*(terminate(tenant, run_id) for tenant, run_id in runs if not _is_uuid(run_id)))


def _is_uuid(text):
    with suppress(ValueError):
        return uuid.UUID(text).version == 4
    return False
