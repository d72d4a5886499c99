"""How a node fails."""

import asyncio
from typing import Any, Self

from sealflow.flows.errors import SealflowError, TooLarge
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.values import NotJson

_NO_ANSWER = (Reason.TIMEOUT, Reason.NO_REPLY, Reason.MODEL_UNAVAILABLE, Reason.MODEL_CUT_OFF, Reason.NOT_JSON)
_GATEWAY_STATUSES = (502, 504)
"""The statuses by which a proxy says that it passed the request on, and got no answer."""
_REFUSING_STATUSES = (501, 503)
"""The server errors that mean a refusal. After any other, the server may have acted and then failed."""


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


class Throttled(NodeError):
    """A server turned a request away, and said in `retryAfter` when to come back. Sending it again does no harm."""


class RemoteFailure(NodeError):
    """A failure in another process. Only there could its exception tell whether the effect may have happened."""

    def __init__(
        self, message: str, permanent: bool, reason: Reason | None, details: dict[str, Any], may_have_acted: bool
    ) -> None:
        super().__init__(message, permanent=permanent, reason=reason, **details)
        self.may_have_acted = may_have_acted


class ControlFlow(BaseException):
    """One of our own ways out of a node's function. It is no failure, so `except Exception` must not catch it."""


class Escaped(Exception):
    """Stands for an exception that asyncio cannot carry, such as SystemExit or StopIteration. That is its cause."""

    @classmethod
    def of(cls, error: BaseException) -> Self:
        return cls().with_traceback(error.__traceback__)


def is_failure(error: BaseException) -> bool:
    """Whether a node's own code raised what the caller has just caught, and nobody is stopping the node."""
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return not (task and task.cancelling())
    if isinstance(error, GeneratorExit):
        # When Python closes a coroutine, it raises this anew in each frame.
        return bool(error.__traceback__ and error.__traceback__.tb_next)
    return not isinstance(error, ControlFlow)


def may_have_acted(error: BaseException, semantics: int) -> bool:
    """Whether a failure leaves it open that the effect happened. Only a clear refusal says that it did not."""
    if isinstance(error, RemoteFailure):
        return error.may_have_acted
    if isinstance(error, NodeError):
        if (status := error.details.get("status")) is None:
            return error.reason in _NO_ANSWER
        # A mail server's 5xx is a refusal, and is permanent.
        broke_off = status in range(500, 600) and status not in _REFUSING_STATUSES and not error.permanent
        return status in _GATEWAY_STATUSES or (broke_off and semantics > 1)
    cause = error.__cause__ or error.__context__
    if type(error) in (Exception, RuntimeError, ValueError):
        return cause is not None and may_have_acted(cause, semantics)
    return not isinstance(error, ConnectionRefusedError)


def as_node_error(error: BaseException) -> NodeError:
    """Any exception as the failure that is recorded."""
    if isinstance(error, NodeError):
        return NodeError(describe(error), permanent=error.permanent, reason=error.reason, **error.details)
    reason = Reason.LIMIT if isinstance(error, TooLarge) else Reason.NOT_JSON if isinstance(error, NotJson) else None
    return NodeError(describe(error), permanent=reason is not None, reason=reason)


def describe(error: BaseException) -> str:
    """The text of a failure, as users see it."""
    error = error.__cause__ or error if isinstance(error, Escaped) else error
    text = str(error) if isinstance(error, SealflowError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    return text[:100_000].encode(errors="replace").decode()
