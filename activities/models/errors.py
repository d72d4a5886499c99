"""How a model call fails."""

from typing import Any, Literal

from sealflow.activities.errors import NodeError

Reason = Literal[
    "model_bad_key",
    "model_rejected",
    "model_no_quota",
    "model_refused",
    "model_cut_off",
    "model_rate_limited",
    "model_unavailable",
    "model_not_configured",
]
PASSING = ("model_rate_limited", "model_unavailable")
"""The faults that are worth another try."""


class ModelError(NodeError):
    def __init__(self, reason: Reason, message: str, **details: Any) -> None:
        known = {name: value for name, value in details.items() if value is not None}
        super().__init__(message, permanent=reason not in PASSING, reason=reason, **known)


def not_configured(message: str) -> ModelError:
    return ModelError("model_not_configured", message)
