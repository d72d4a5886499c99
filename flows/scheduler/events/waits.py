"""Events about waiting for the clock, or for a published event."""

from typing import Literal, NotRequired

from sealflow.flows.scheduler.events.base import Members, OfUnit, Private, Timed


class WaitStart(OfUnit, Timed):
    """A delay has begun."""

    type: Literal["wait_start"]


class WaitEnd(OfUnit):
    """A unit's deadline has come."""

    type: Literal["wait_end"]


class EventWait(OfUnit, Timed):
    """The node waits for a published event, or for a callback."""

    type: Literal["event_wait"]
    event: Private[str]
    correlationKey: Private[str]
    lookBackSeconds: Private[float]
    callback: NotRequired[bool]
    """Only a call to a callback address ends the wait. The key is the placeholder of that address's token."""


class EventReceived(OfUnit):
    """The published event or the callback has arrived."""

    type: Literal["event_received"]
    event: Private[Members]


WaitEvent = WaitStart | WaitEnd | EventWait | EventReceived
