"""How a node fails."""

from typing import Any

from sealflow.flows.errors import SealflowError, TooLarge
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.values import NotJson


class NodeError(SealflowError):
    """A failure whose message is complete. A `permanent` one is not retried, whatever the node's policy.

    `reason` goes into the public part of the event, so it is one of our own codes. `details` are private.
    """

    def __init__(self, message: str, *, permanent: bool = False, reason: Reason | None = None, **details: Any) -> None:
        super().__init__(message)
        self.permanent = permanent
        is_ours = reason is None or reason in Reason.__members__.values()
        self.reason = reason if is_ours else None
        self.details: dict[str, Any] = details if is_ours else details | {"ownReason": reason}


def as_node_error(error: BaseException) -> NodeError:
    """Any exception as the failure that is recorded."""
    if isinstance(error, NodeError):
        return NodeError(describe(error), permanent=error.permanent, reason=error.reason, **error.details)
    reason = Reason.LIMIT if isinstance(error, TooLarge) else Reason.NOT_JSON if isinstance(error, NotJson) else None
    return NodeError(describe(error), permanent=reason is not None, reason=reason)


def describe(error: BaseException) -> str:
    """The text of a failure, as users see it."""
    text = str(error) if isinstance(error, SealflowError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    return text[:100_000].encode(errors="replace").decode()
