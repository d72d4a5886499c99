"""The entries of a ledger, and which of them are in force.

An entry with a `subject` is in force until a later one of the same type and subject replaces it or is `withdrawn`, or
its `until` has passed. A run's `open` entry is in force until the next one about that run. Now and then a `standing`
entry lists all that were in force at some size of the ledger. An export begins at such a size and carries those
entries, so it needs no earlier ones to show that nothing in force is left out.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import msgspec

from sealflow.tracing.lines import InvalidTrace

OPEN, SEAL, ABANDONED, STANDING, TIMESTAMP = "open", "seal", "abandoned", "standing", "timestamp"
POLICY = "policy"
RUN_TYPES = frozenset((OPEN, SEAL, ABANDONED))
_RUN_STARTS = tuple(b'{"type":"%b",' % kind.encode() for kind in RUN_TYPES)
_decode = msgspec.json.Decoder(dict[str, Any]).decode


class Entry(NamedTuple):
    index: int  # type: ignore[assignment]
    type: str
    at: str
    fields: dict[str, Any]
    line: bytes

    @classmethod
    def parse(cls, index: int, line: bytes) -> Self:
        try:
            fields = _decode(line)
        except (ValueError, RecursionError):
            raise InvalidTrace("ledger", f"entry {index} is not a JSON object") from None
        kind = fields.get("type")
        at = fields.get("signedAt" if kind == SEAL else "at")
        if not (isinstance(kind, str) and isinstance(at, str) and line.startswith(b'{"type":"%b",' % kind.encode())):
            raise InvalidTrace("ledger", f"entry {index} does not begin with its type, or has no time")
        return cls(index, kind, at, fields, line)

    def field(self, name: str, kind: Any) -> Any:
        """Return a field that must be there, and be of this type."""
        try:
            return msgspec.convert(self.fields.get(name), kind)
        except msgspec.ValidationError as error:
            raise InvalidTrace("ledger", f"entry {self.index} has no valid '{name}': {error}") from None


def other_entries(lines: Iterable[tuple[int, bytes]]) -> Iterable[Entry]:
    """Parse the entries that are not a run's, which are few."""
    return (Entry.parse(index, line) for index, line in lines if not line.startswith(_RUN_STARTS))


class InForce:
    """Folds entries, in order, into the indexes of those that are in force."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, str], tuple[int, str | None]] = {}

    def add(self, entry: Entry) -> None:
        fields = entry.fields
        if entry.type in RUN_TYPES:
            key, ends = (OPEN, str(fields.get("executionId"))), entry.type != OPEN
        elif "subject" in fields:
            key, ends = (entry.type, str(fields["subject"])), fields.get("withdrawn") is True
        else:
            return
        if ends:
            self._entries.pop(key, None)
        else:
            self._entries[key] = entry.index, until if isinstance(until := fields.get("until"), str) else None

    def indexes(self, at: str) -> list[int]:
        """Forget the entries that have expired by a time, and list the others."""
        self._entries = {key: one for key, one in self._entries.items() if one[1] is None or one[1] >= at}
        return sorted(index for index, _ in self._entries.values())
