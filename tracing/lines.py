"""One event as one line: a public part, a TAB, and a salted private part.

The private part enters the hash only through its commitment, so it can be replaced by that commitment
(redacted) while the seal stays valid. `docs/reference/trace-format.md` gives the format to the byte.
"""

import re
import time
from functools import lru_cache
from hashlib import sha256

from sealflow.tracing.clock import now

FORMAT = "sealflow-trace/1"
MAX_LINE_BYTES = 128 * 1024 * 1024
ENDING_TYPES = frozenset(("execution_complete", "execution_error", "execution_cancelled"))
SALTED = re.compile(rb'"salt":"[0-9a-f]{32}"[,}]')
REDACTED = re.compile(rb'"redacted":"([0-9a-f]{64})"\}')


class InvalidTrace(Exception):
    """A trace failed one of the verifier's checks."""

    def __init__(self, check: str, cause: str, event: int | None = None) -> None:
        super().__init__(f"{check}: {cause}" if event is None else f"{check}: event {event} {cause}")
        self.check = check
        self.event = event


def commitment(private: bytes) -> bytes:
    """Return the hash that represents a private part in its leaf, whether the part is salted or already redacted."""
    redacted = REDACTED.fullmatch(private)
    return redacted[1] if redacted else sha256(private).hexdigest().encode()


def leaf(public: bytes, committed: bytes) -> bytes:
    return sha256(b"\x00%b\t%b" % (public, committed)).digest()


def leaf_of(line: bytes) -> bytes:
    public, _, private = line.partition(b"\t")
    return leaf(public, commitment(private))


def timestamp(offset_seconds: float = 0) -> str:
    """RFC 3339 in UTC with milliseconds. The width is fixed, so text order is time order."""
    return _to_the_millisecond(int((now() + offset_seconds) * 1000))


@lru_cache(maxsize=8)
def _to_the_millisecond(milliseconds: int) -> str:
    return f"{_to_the_second(milliseconds // 1000)}.{milliseconds % 1000:03}Z"


@lru_cache(maxsize=8)
def _to_the_second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
