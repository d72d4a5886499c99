"""How a model call fails."""

from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.flows.scheduler.codes import Reason

TRANSIENT = (Reason.MODEL_RATE_LIMITED, Reason.MODEL_UNAVAILABLE)
"""The faults that are worth another try."""


class ModelError(NodeError):
    def __init__(self, reason: Reason, message: str, **details: Any) -> None:
        known = {name: value for name, value in details.items() if value is not None}
        super().__init__(message, permanent=reason not in TRANSIENT, reason=reason, **known)


class WindowFull(ModelError):
    """The request and its reply do not fit the model's context window."""


def not_configured(message: str) -> ModelError:
    return ModelError(Reason.MODEL_NOT_CONFIGURED, message)
