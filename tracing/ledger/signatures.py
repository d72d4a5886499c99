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
        self._enrolled: dict[str, list[list[str]]] = {str(key): [] for _, key in keys.holders}
        """By public key, the time of each enrolment, followed by that of its removal if there is one."""

    def begin(self, anchors: Anchors) -> None:
        self._tolerance = anchors.tolerance

    def entry(self, entry: Entry) -> Iterator[Finding]:
        if entry.type != ENROLMENT:
            return
        if (fingerprint := entry.field("subject", str)) not in self._listed:
            self._unlisted.add(fingerprint)
            return
        name, key = self._listed[fingerprint]
        spans, at = self._enrolled[key], entry.field("at", datetime)
        # Clocks differ, and a vote that was checked just before a removal may be recorded just after it.
        if entry.fields.get("withdrawn") is True:
            for span in spans:
                span.append(instant(at + self._tolerance))
            return
        spans.append([instant(at - self._tolerance)])
        if entry.field("holder", str) != holder_digest(key, name):
            yield Finding(_CHECK, f"entry {entry.index} enrols a key of '{name}' under another name")

    def run(self, run: ExportedRun) -> Iterator[Finding]:
        events = [event for event in run.events() if event["type"] in ("approval_required", "approval_received")]
        for fault in self._check.faults(run.seal.tenant_id, events):
            yield Finding(_CHECK, fault, run.id)
        for vote in events:
            if self._lacks_enrolment(vote, run):
                cause = "it is signed with a key that had been removed, or was not enrolled"
                yield Finding(_CHECK, f"event {vote['seq']}: {cause}", run.id)

    def _lacks_enrolment(self, vote: Event, run: ExportedRun) -> bool:
        """An export carries every enrolment in force at its start, so a key that has none there was not enrolled."""
        signature, at = vote.get("signature"), run.within(vote.get("timestamp"))
        if not isinstance(signature, dict) or (spans := self._enrolled.get(str(signature.get("key")))) is None:
            return False
        # A long run may have been approved before the export's start, with a key that has been removed since.
        if run.entries_since and at <= instant(run.entries_since + self._tolerance):
            return False
        return not any(start <= at and all(at <= end for end in ends) for start, *ends in spans)

    def summary(self) -> str:
        unlisted = f". The ledger has {len(self._unlisted)} key(s) that your list lacks" if self._unlisted else ""
        return summary(self._check.counts) + unlisted
