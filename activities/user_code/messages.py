"""What goes to the process of an isolated call, and what comes back. Both ends are ours, so they use pickle."""

from typing import Any, NamedTuple

from sealflow.activities.user_code.current import CallContext

LENGTH_BYTES = 8
LOADED = b"."
"""The first byte of every answer. It is sent when the function is about to be called, or the process has ended."""


class Request(NamedTuple):
    search_path: list[str]
    module: str
    file: str | None
    caller: CallContext
    call: bytes
    """The function and its arguments, which can be unpickled only once the module is loaded."""


class Returned(NamedTuple):
    value: Any


class Raised(NamedTuple):
    message: str
    permanent: bool
    reason: Any
    details: dict[str, Any]
    may_have_acted: bool


class NotLoaded(NamedTuple):
    """The function was not called."""

    cause: str


class Ending(NamedTuple):
    exit_code: int
    """Negative for a signal."""
    outcome: bytes
    """A pickle of one of the three above. It is empty or cut short if the process died."""
