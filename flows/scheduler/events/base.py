"""The fields that events share."""

from typing import Annotated, Any, TypeVar

from typing_extensions import TypedDict

T = TypeVar("T")
PRIVATE = "private"
Private = Annotated[T, PRIVATE]
Members = dict[str, Any]


class Stamped(TypedDict, total=False):
    """What the journal adds to every event."""

    seq: int
    """Counts from 0 with no gap."""
    executionId: str
    timestamp: str
    salt: Private[str]


class Addressed(Stamped, total=False):
    """The fields that say which execution of which node an event is about."""

    nodeId: str
    nodeType: str
    path: str
    """The loop item or sub-flow, as in `each:3/lookup:0`. It is absent at the top."""


class Timed(TypedDict, total=False):
    wakeAt: str
    """The deadline."""


class Result(TypedDict, total=False):
    inherited: bool
    """Nothing was called: the result is that of a fork's parent, or of an earlier round."""
    inputs: list[int]
    """The `seq` of the event that it was copied from."""


class OfUnit(Addressed, total=False):
    unit: str
    """The key of the call, wait, request or scopes, within its node."""
