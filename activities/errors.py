"""How a node fails."""

from typing import Any

from sealflow.flows.errors import SealflowError, TooLarge
from sealflow.flows.values import NotJson


class NodeError(SealflowError):
    """A failure whose message is complete. A `permanent` one is not retried, whatever the node's policy.

    `reason` goes into the public part of the event, so it is one of our own words. `details` are private.
    """

    def __init__(self, message: str, *, permanent: bool = False, reason: str | None = None, **details: Any) -> None:
        super().__init__(message)
        self.permanent = permanent
        self.reason = reason
        self.details = details


def as_node_error(error: BaseException) -> NodeError:
    """Any exception as the failure that is recorded."""
    if isinstance(error, NodeError):
        return NodeError(describe(error), permanent=error.permanent, reason=error.reason, **error.details)
    reason = "limit" if isinstance(error, TooLarge) else "not_json" if isinstance(error, NotJson) else None
    return NodeError(describe(error), permanent=reason is not None, reason=reason)


def describe(error: BaseException) -> str:
    """The text of a failure, as users see it."""
    text = str(error) if isinstance(error, SealflowError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    return text[:100_000].encode(errors="replace").decode()
