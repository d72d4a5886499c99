"""Turns a run's events into lines, hashes them as they pass, and signs the whole."""

import os
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from sealflow.tracing.keys import SigningKeys
from sealflow.tracing.lines import leaf, leaf_of, timestamp
from sealflow.tracing.merkle import MerkleTree
from sealflow.tracing.seal import SignedExecutionTrace

_SALT_BYTES = 16
_salts: list[str] = []
os.register_at_fork(after_in_child=_salts.clear)


class TraceCollector:
    """Serialises and hashes one run's events.

    The collector keeps no events, only the hashes that the next root needs.
    """

    __slots__ = ("_run_id", "_tenant", "_tree")

    def __init__(self, tenant: str, run_id: str) -> None:
        self._tenant = tenant
        self._run_id = run_id
        self._tree = MerkleTree()

    @property
    def count(self) -> int:
        return self._tree.count

    def heading(self, kind: str, public: Mapping[str, Any]) -> dict[str, Any]:
        """Return the public fields of the next event."""
        return {"seq": self._tree.count, "type": kind, "executionId": self._run_id, "timestamp": timestamp(), **public}

    def add(self, heading: bytes, salt: str, body: bytes) -> bytes:
        """Add the next event, given its public and its private fields as JSON objects. Returns its line."""
        public = heading[:-1] + b","
        private = b'"salt":"%b"%b%b' % (salt.encode(), b"," if len(body) > len(b"{}") else b"", body[1:])
        self._tree.add(leaf(public, sha256(private).hexdigest().encode()))
        return b"%b\t%b" % (public, private)

    def add_line(self, line: bytes) -> None:
        """Add an event that was written earlier."""
        self._tree.add(leaf_of(line))

    def root(self) -> bytes:
        return self._tree.root()

    def mac(self, keys: SigningKeys) -> bytes:
        return keys.journal_mac(self._tenant, self._run_id, self._tree.count, self._tree.root())

    def is_sealed_by(self, seal: SignedExecutionTrace) -> bool:
        return seal[:5] == (self._tenant, self._run_id, self._tree.count, self._tree.root().hex(), "final")

    def seal(self, keys: SigningKeys, *, final: bool) -> SignedExecutionTrace:
        return SignedExecutionTrace(
            self._tenant,
            self._run_id,
            self._tree.count,
            self._tree.root().hex(),
            "final" if final else "open",
            timestamp(),
            keys.public.key_id,
        ).signed(keys)


def new_salt() -> str:
    """Return a random salt. Salts are generated in batches, as each system call releases the GIL."""
    while True:
        try:
            return _salts.pop()
        except IndexError:
            _salts.extend(os.urandom(_SALT_BYTES * 256).hex(" ", _SALT_BYTES).split())
