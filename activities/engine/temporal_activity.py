"""The one Temporal activity. It answers to every name, so that each shows in Temporal as its node."""

import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from sealflow.activities.engine.frontier import Frontier, StepRequest
from sealflow.activities.engine.stalls import Stalled
from sealflow.flows.errors import NotFound, Unavailable

_log = logging.getLogger(__name__)


Work = Callable[[StepRequest, Callable[[], None]], Awaitable[Frontier]]


def _heartbeat_when_due(began: float) -> None:
    """The SDK spaces heartbeats out, but would send the first at once. Most steps end before they need any."""
    if time.monotonic() - began > (activity.info().heartbeat_timeout or timedelta()).total_seconds() / 2:
        activity.heartbeat()


def step_activity(work: Work) -> Callable[[Sequence[RawValue]], Coroutine[Any, Any, Frontier]]:
    @activity.defn(dynamic=True)
    async def step(arguments: Sequence[RawValue]) -> Frontier:
        request: StepRequest = activity.payload_converter().from_payload(arguments[0].payload, StepRequest)
        try:
            return await work(request, partial(_heartbeat_when_due, time.monotonic()))
        except NotFound:
            return Frontier(request.seq, outcome="failed")
        except Stalled:
            raise ApplicationError(
                "this worker lacks the node's code", type="Stalled", category=ApplicationErrorCategory.BENIGN
            ) from None
        except Exception as error:
            if not isinstance(error, Unavailable):
                _log.exception("a step of run %s failed, and will be tried again", request.run_id)
            kind = type(error).__name__
        # Raised out here, with neither the message nor the cause: either could hold the run's data.
        raise ApplicationError("the worker could not go on: see its log", type=kind)

    return step
