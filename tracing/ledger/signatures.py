"""Checks the votes of an export with the auditor's own list of approvers' keys, and those keys' enrolments."""

from collections.abc import Iterator
from datetime import datetime

from sealflow.tracing.approvers.checking import SignatureCheck, summary
from sealflow.tracing.approvers.enrolments import ENROLMENT, holder_digest
from sealflow.tracing.approvers.key_list import ApproverKeys
from sealflow.tracing.effects import Event
from sealflow.tracing.ledger.anchors import DEFAULT_TOLERANCE, Anchors
from sealflow.tracing.ledger.checks import Check, ExportedRun, Finding
from sealflow.tracing.ledger.entries import Entry
from sealflow.tracing.ledger.timestamps import instant

_CHECK = "signatures"


class Signatures(Check):
    def __init__(self, keys: ApproverKeys) -> None:
        self._check, self._tolerance = SignatureCheck(keys), DEFAULT_TOLERANCE
        self._listed = {key.fingerprint: (name, str(key)) for name, key in keys.holders}
        self._unlisted: set[str] = set()
        self._removals: dict[str, list[list[str]]] = {}
        """By public key, the time of each removal, followed by that of the next enrolment if there is one."""

    def begin(self, anchors: Anchors) -> None:
        self._tolerance = anchors.tolerance

    def entry(self, entry: Entry) -> Iterator[Finding]:
        if entry.type != ENROLMENT:
            return
        if (fingerprint := entry.field("subject", str)) not in self._listed:
            self._unlisted.add(fingerprint)
            return
        name, key = self._listed[fingerprint]
        removals = self._removals.setdefault(key, [])
        if entry.fields.get("withdrawn") is True:
            # A vote that was checked just before the removal may be recorded just after it.
            removals.append([instant(entry.field("at", datetime) + self._tolerance)])
            return
        if removals:
            removals[-1].append(entry.at)
        if entry.field("holder", str) != holder_digest(key, name):
            yield Finding(_CHECK, f"entry {entry.index} enrols a key of '{name}' under another name")

    def run(self, run: ExportedRun) -> Iterator[Finding]:
        events = [event for event in run.events() if event["type"] in ("approval_required", "approval_received")]
        for fault in self._check.faults(run.seal.tenant_id, events):
            yield Finding(_CHECK, fault, run.id)
        for vote in filter(self._is_after_removal, events):
            yield Finding(_CHECK, f"event {vote['seq']}: it is signed with a key that had been removed", run.id)

    def _is_after_removal(self, vote: Event) -> bool:
        signature, at = vote.get("signature"), str(vote.get("timestamp"))
        removals = self._removals.get(str(signature.get("key")), ()) if isinstance(signature, dict) else ()
        return any(removed < at and all(at < one for one in enrolled) for removed, *enrolled in removals)

    def summary(self) -> str:
        unlisted = f". The ledger has {len(self._unlisted)} key(s) that your list lacks" if self._unlisted else ""
        return summary(self._check.counts) + unlisted
