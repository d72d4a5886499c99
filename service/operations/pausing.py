"""Pauses the open runs of a restored copy. What they did after the backup must not be done again unasked."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

from sealflow.activities.engine.engine import Engine
from sealflow.activities.engine.writer import RunWriter
from sealflow.activities.services import Services
from sealflow.flows.scheduler.codes import Reason
from sealflow.settings.config import Config
from sealflow.store.errors import IntegrityError
from sealflow.store.leases import Lease
from sealflow.store.runs.records import RunRecord


async def pause_runs(config: Config, runs: Sequence[RunRecord]) -> None:
    """Pause runs without a worker or Temporal, so that no node can start first."""
    async with AsyncExitStack() as stack:
        services = Services(config)
        stack.push_async_callback(services.close)
        engine = Engine(services, Lease(services.database, config.workers_dir, None, 0, services.key_rings), _no_wake)
        stack.push_async_callback(engine.close)
        for run in runs:
            with suppress(IntegrityError):  # The engine has already failed such a run.
                await engine.decide(run.tenant, run.id, _pause)


def _no_wake(run: RunRecord) -> None:
    """No-op: the run is woken when it is resumed."""


def _pause(run: RunWriter) -> None:
    if not run.state.stopping and run.state.status != "paused":
        run.append({"type": "execution_paused", "reason": Reason.RESTORED})
