"""The values that one run's placeholders stand for.

Each is encrypted in the vault, in the same commit as the event that first names it, and is read back with that
event. Its name there holds the run's id, so a placeholder means nothing in any other run.
"""

import hmac
import re
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any, Literal, NamedTuple

from sealflow.activities.errors import NodeError
from sealflow.activities.masking.needles import LEARNING, SHORTEST, Needles
from sealflow.activities.masking.replacing import LONG, text_of
from sealflow.flows.errors import Conflict
from sealflow.flows.placeholders import COINCIDENCE_DIGIT, OPENING, coincidence_in, placeholders_in
from sealflow.flows.values import decode, encode
from sealflow.store.db.database import Write
from sealflow.store.keys.vault import Undecryptable, Vault
from sealflow.store.runs.records import RunRecord

Kind = Literal["credential", "coincidence", "result"]
"""A `coincidence` is data that equals a short secret. A `result` is that of a call, which only its own node reads."""


class Entry(NamedTuple):
    kind: Kind
    name: str
    value: Any


class RunSecrets:
    """Makes one run's placeholders, and loads and saves the values that they stand for."""

    def __init__(self, vault: Vault, record: RunRecord) -> None:
        self._vault, self._record = vault, record
        self.entries: dict[str, Entry | Undecryptable] = {}
        """The values by placeholder."""
        self._placeholders: dict[tuple[Kind, bytes], str] = {}
        self._unsaved: set[str] = set()
        self.has_coincidences = False
        self.names: dict[str, str] = {}
        """The names of the credentials, by their text."""
        self.short: set[str] = set()
        self.long_needles, self.short_needles = Needles(), Needles()

    @cached_property
    def _key(self) -> bytes:
        return self._vault.fingerprint(self._record.tenant, f"run {self._record.id}").encode()

    def placeholder(self, kind: Kind, name: str, value: Any) -> str:
        """The placeholder for a value. It is the same on every worker of a run, so that a sign-off's digest holds."""
        spelt = encode(value)
        if (known := self._placeholders.get((kind, spelt))) is None:
            digest = hmac.digest(self._key, kind.encode() + spelt, "sha256")[:16].hex()
            digest = (COINCIDENCE_DIGIT if kind == "coincidence" else "0") + digest[1:]
            known = f"{OPENING}{re.sub(r'[^A-Za-z0-9_.-]', '_', name)[-64:] or 'value'}:{digest}]"
            known = self._adopt(known, Entry(kind, name, value), spelt)
        return known

    def _adopt(self, placeholder: str, entry: Entry, spelt: bytes) -> str:
        """Keep a new placeholder, unless another thread has just made one for the same value."""
        with LEARNING:
            if (entry.kind, spelt) not in self._placeholders:
                self._unsaved.add(placeholder)
                self._learn(placeholder, entry)
            return self._placeholders[entry.kind, spelt]

    def _learn(self, placeholder: str, entry: Entry | Undecryptable) -> None:
        self.entries[placeholder] = entry
        self.has_coincidences |= coincidence_in(placeholder.encode()) is not None
        if isinstance(entry, Undecryptable):
            return  # The node that needs it will say so.
        if entry.kind == "credential":
            self.names.setdefault(text := text_of(entry.value), entry.name)
            if len(text) >= LONG:
                self.long_needles.add(text)
            elif len(text) >= SHORTEST:
                self.short.add(text)
                self.short_needles.add(text)
        self._placeholders.setdefault((entry.kind, encode(entry.value)), placeholder)

    def find(self, placeholder: str) -> Entry | None:
        entry = self.entries.get(placeholder)
        if isinstance(entry, Undecryptable):
            raise NodeError(f"a credential that the run was given is lost: {entry}", permanent=True)
        return entry

    def result_of(self, recorded: Any) -> Any:
        """The result of a call, if it was recorded as one placeholder."""
        entry = self.find(recorded) if isinstance(recorded, str) else None
        return entry.value if entry and entry.kind == "result" else recorded

    # The store

    async def _read(self, run_id: str, placeholders: Collection[str]) -> None:
        found = await self._vault.get_for_run(self._record.tenant, run_id, placeholders)
        for placeholder, stored in found.items():
            with LEARNING:
                self._learn(placeholder, stored if isinstance(stored, Undecryptable) else Entry(*decode(stored)))

    async def load(self, lines: bytes) -> None:
        """Read the values that committed events name."""
        if unknown := {name for name in placeholders_in(lines) if name not in self.entries}:
            await self._read(self._record.id, unknown)

    async def holding(self, is_in: Callable[[Any], bool]) -> list[str]:
        """The placeholders of those stored values that pass a test."""
        await self._read(self._record.id, await self._vault.names_for_run(self._record))
        return [name for name, entry in self.entries.items() if isinstance(entry, Entry) and is_in(entry.value)]

    async def inherit(self, parent_id: str, start: bytes, lines: bytes) -> None:
        """For a fork: take over those of its parent's values that its first events name, of which `start` is one."""
        await self._read(parent_id, placeholders_in(lines))
        if not placeholders_in(start).isdisjoint(self.entries):
            raise Conflict("the input holds a placeholder of the run that is forked: give a value in its place")
        for placeholder in self.entries:
            self.find(placeholder)  # Raises for a lost value, whose placeholder would be mere text in the fork.
        self._unsaved = set(self.entries)

    def unsaved_in(self, lines: bytes) -> set[str]:
        return placeholders_in(lines) & self._unsaved if self._unsaved else set()

    def saving(self, placeholders: Collection[str]) -> list[Write]:
        values = {placeholder: encode(self.entries[placeholder]).decode() for placeholder in placeholders}
        return [self._vault.put_for_run(self._record, values)] if values else []

    def note_saved(self, placeholders: Collection[str]) -> None:
        self._unsaved.difference_update(placeholders)
