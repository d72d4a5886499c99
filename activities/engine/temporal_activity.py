"""The one Temporal activity. It answers to every name, so that each shows in Temporal as its node."""

import logging
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from sealflow.activities.engine.engine import Engine
from sealflow.activities.engine.frontier import Frontier, StepRequest
from sealflow.activities.engine.stalls import Stalled
from sealflow.flows.errors import NotFound, Unavailable

_log = logging.getLogger(__name__)


def step_activity(engine: Engine) -> Callable[[Sequence[RawValue]], Coroutine[Any, Any, Frontier]]:
    @activity.defn(dynamic=True)
    async def step(arguments: Sequence[RawValue]) -> Frontier:
        request: StepRequest = activity.payload_converter().from_payload(arguments[0].payload, StepRequest)
        try:
            return await engine.work(request, activity.heartbeat)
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
