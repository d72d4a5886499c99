"""Checks a trace offline, in one pass and constant memory, against a key that the caller trusts."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from typing import Any, BinaryIO, NoReturn

import msgspec

from sealflow.tracing.encodings import UTF16_MARKS, as_utf8
from sealflow.tracing.keys import Trusted
from sealflow.tracing.lines import ENDING_TYPES, MAX_LINE_BYTES, REDACTED, SALTED, InvalidTrace, leaf
from sealflow.tracing.merkle import MerkleTree
from sealflow.tracing.seal import SEAL_START, SignedExecutionTrace

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


@dataclass(frozen=True)
class Verified:
    seal: SignedExecutionTrace
    flow_digest: str
    outcome: str | None
    """The type of the ending event. An open trace may have none."""
    redacted: int

    def to_json(self) -> dict[str, Any]:
        found = {"flowDigest": self.flow_digest, "outcome": self.outcome, "redacted": self.redacted}
        return self.seal.signed_fields() | found


def verify(
    trace: bytes | BinaryIO,
    trusted: Trusted,
    *,
    allow_redacted: bool = False,
    allow_open: bool = False,
    tenant: str | None = None,
    flow_digest: str | None = None,
) -> Verified:
    """Verify a trace, or raise InvalidTrace with the name of the check that failed."""
    events, seal = _read(trace)
    seal.check(trusted)
    found = events.match(seal)
    if seal.state == "open" and not allow_open:
        raise InvalidTrace("open", "the run had not ended when this was signed; --allow-open accepts that")
    if events.redacted and not allow_redacted:
        cause = f"is redacted, among {events.redacted} in all; --allow-redacted accepts that"
        raise InvalidTrace("redaction", cause, events.first_redacted)
    if tenant not in (None, seal.tenant_id):
        raise InvalidTrace("tenant", f"the trace belongs to tenant '{seal.tenant_id}', not '{tenant}'")
    if flow_digest not in (None, events.flow_digest):
        raise InvalidTrace("flow", f"the flow that ran is {events.flow_digest}, not {flow_digest}")
    return found


def check_without_key(trace: bytes | BinaryIO) -> Verified:
    """Run every check except the signatures. This detects damage but not forgery, as anyone can write a seal."""
    events, seal = _read(trace)
    return events.match(seal)


def _read(trace: bytes | BinaryIO) -> tuple["_Events", SignedExecutionTrace]:
    events = _Events()
    seal = None
    for line in read_lines(trace):
        if seal:
            raise InvalidTrace("seal", "something follows the seal")
        if b"\t" in line:
            events.add(line)
        elif line.startswith(SEAL_START):
            seal = SignedExecutionTrace.parse(line)
        else:
            events.attach(line)
    if seal is None:
        raise InvalidTrace("seal", "there is no seal: the trace is empty or was cut short")
    return events, seal


def read_lines(trace: bytes | BinaryIO) -> Iterator[bytes]:
    """Yield a trace's lines as UTF-8, without blank ones, line endings or a leading byte-order mark."""
    stream = BytesIO(trace) if isinstance(trace, bytes) else trace
    room = MAX_LINE_BYTES + len(_BYTE_ORDER_MARK) + len(b"\r\n")
    raw = stream.readline(room).removeprefix(_BYTE_ORDER_MARK)
    if raw.startswith(UTF16_MARKS):
        stream = as_utf8(raw, stream)
        raw = stream.readline(room)
    while raw:
        line = raw[:-1].removesuffix(b"\r") if raw[-1:] == b"\n" else raw
        if len(line) > MAX_LINE_BYTES:
            raise InvalidTrace("line", "a line is over 128 MiB")
        if line and not line.isspace():
            yield line
        raw = stream.readline(room)


def read_events(trace: bytes | BinaryIO) -> Iterator[dict[str, Any]]:
    """Yield the events of a trace that has been checked, each with its public and private fields together."""
    return (parse_event(line) for line in read_lines(trace) if b"\t" in line)


def parse_event(line: bytes) -> dict[str, Any]:
    try:
        return _decode(line)
    except (ValueError, RecursionError):
        return _parse(line, None)


class _Events:
    """Checks attachments and events as they are read, and accumulates what the seal is then compared with."""

    def __init__(self) -> None:
        self.tree = MerkleTree()
        self.run_id = ""
        self.flow_digest = ""
        self.outcome: str | None = None
        self.redacted = 0
        self.first_redacted: int | None = None
        self._unnamed: set[str] = set()

    def attach(self, line: bytes) -> None:
        is_event = not line.startswith(b'{"type":"flow"') and b'"seq"' in line
        if is_event or line.strip() in (b"{", b"["):
            cause = "has no TAB: the file was reformatted, and a trace must be kept byte for byte"
            raise InvalidTrace("line", cause, self.tree.count)
        if self.tree.count:
            raise InvalidTrace("seal", "a line among or after the events has no TAB, and is no seal in its exact form")
        if _parse(line, None).get("type") != "flow":
            raise InvalidTrace("attachment", "a line before the first event is not a flow")
        digest = sha256(line).hexdigest()
        if digest in self._unnamed:
            raise InvalidTrace("attachment", f"the flow {digest} is attached twice")
        self._unnamed.add(digest)

    def add(self, line: bytes) -> None:
        seq = self.tree.count
        public, _, private = line.partition(b"\t")
        if b"\t" in private or public[-1:] != b"," or public[:1] != b"{" or private[-1:] != b"}":
            raise InvalidTrace("line", "is not one object with one TAB, after a comma", seq)
        # The two parts are parsed separately, so the TAB cannot hide inside a value, nor a public field in the private
        # part.
        fields = _parse(public[:-1] + b"}", seq)
        if "salt" in fields or "redacted" in fields:
            raise InvalidTrace("line", "has `salt` or `redacted` in its public part", seq)
        self.tree.add(leaf(public, self._commitment(private, fields, seq)))
        if fields.get("seq") != seq or type(fields["seq"]) is not int:
            raise InvalidTrace("sequence", f"is missing, and seq {fields.get('seq')!r} stands in its place", seq)
        self._check_place(fields, seq)

    def _commitment(self, private: bytes, fields: dict[str, Any], seq: int) -> bytes:
        if salted := SALTED.match(private):
            if salted.end() < len(private):
                hidden = _parse(b"{" + private, seq)
                if "redacted" in hidden or not fields.keys().isdisjoint(hidden):
                    raise InvalidTrace("line", "repeats a key, or is both salted and redacted", seq)
            return sha256(private).hexdigest().encode()
        redacted = REDACTED.fullmatch(private)
        if redacted is None:
            raise InvalidTrace("line", "has a private part that is neither salted nor redacted", seq)
        self.redacted += 1
        if self.first_redacted is None:
            self.first_redacted = seq
        return redacted[1]

    def _check_place(self, fields: dict[str, Any], seq: int) -> None:
        kind, digest = fields.get("type"), fields.get("flowDigest")
        if not isinstance(kind, str) or kind in ("seal", "flow"):
            raise InvalidTrace("type", f"cannot have the type {kind!r}", seq)
        if seq == 0:
            if kind != "execution_start" or not isinstance(digest, str):
                raise InvalidTrace("start", "is not an execution_start with a flowDigest", seq)
            self.run_id, self.flow_digest = fields.get("executionId", ""), digest
        if fields.get("executionId") != self.run_id:
            raise InvalidTrace("run", f"belongs to run {fields.get('executionId')!r}, not {self.run_id!r}", seq)
        if self.outcome:
            raise InvalidTrace("ending", "comes after the run's ending", seq)
        if kind in ENDING_TYPES:
            self.outcome = kind
        if isinstance(digest, str):
            self._unnamed.discard(digest)

    def match(self, seal: SignedExecutionTrace) -> Verified:
        if self.tree.count != seal.event_count:
            raise InvalidTrace("count", f"the seal covers {seal.event_count} events, and there are {self.tree.count}")
        if self.run_id != seal.execution_id:
            raise InvalidTrace("run", f"the seal is for run {seal.execution_id!r}, and the events for {self.run_id!r}")
        if self.tree.root().hex() != seal.content_hash:
            raise InvalidTrace("hash", "the events do not give the sealed contentHash: one was altered")
        if seal.state == "final" and not self.outcome:
            raise InvalidTrace("ending", "the seal is final, and the last event does not end the run")
        if self._unnamed:
            raise InvalidTrace("attachment", f"no event names the attached flow {min(self._unnamed)}")
        return Verified(seal, self.flow_digest, self.outcome, self.redacted)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise ValueError("a key is repeated")
    return members


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_constant=_refuse)
_decode, _encode = msgspec.json.Decoder(dict[str, Any]).decode, msgspec.json.Encoder().encode


def _parse(data: bytes, seq: int | None) -> dict[str, Any]:
    try:
        # Fast path: msgspec drops repeated keys, so data that round-trips unchanged has none.
        if _encode(members := _decode(data)) == data:
            return members
    except (ValueError, RecursionError):
        pass
    try:
        text = data.decode()
        value, end = _DECODER.raw_decode(text)
        if end != len(text) or not isinstance(value, dict):
            raise ValueError("it is not one object")
    except (ValueError, RecursionError) as error:
        subject = "an attachment " if seq is None else ""
        raise InvalidTrace("json", f"{subject}is not valid UTF-8 JSON: {error}", seq) from None
    return value
