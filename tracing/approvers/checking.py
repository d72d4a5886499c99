"""Checks every vote of a run that is signed, or had to be, whether or not a policy relies on it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sealflow.tracing.approvers.key_list import ApproverKeys
from sealflow.tracing.effects import Event


@dataclass
class SignatureCheck:
    keys: ApproverKeys
    proven: int = 0
    unsigned: int = 0
    """Votes without a signature, where the trace says that none was asked for."""
    erased: int = 0

    def faults(self, tenant: str, events: Iterable[Event]) -> Iterator[str]:
        """What a retry has inherited is not checked here. It is checked in the run for which it was signed."""
        requests: dict[str, Event] = {}
        seen: set[tuple[str, str]] = set()
        for event in events:
            if event["type"] == "approval_required":
                requests[str(event.get("approvalId"))] = event
            elif event["type"] == "approval_received":
                request = requests.get(str(event.get("approvalId")), {})
                if fault := self._fault(tenant, request, event, seen):
                    yield f"event {event['seq']}: {fault}"

    def _fault(self, tenant: str, request: Event, vote: Event, seen: set[tuple[str, str]]) -> str | None:
        if "redacted" in vote or "redacted" in request:
            self.erased += 1
        elif "signature" in vote or (request.get("signed") and vote.get("approved")):
            signer = self.keys.signer(tenant, vote["executionId"], request, vote)
            if isinstance(signer, str):
                return signer
            if (use := (str(request["approvalId"]), signer.name)) in seen:
                return f"the signature of '{signer.name}' is used a second time"
            seen.add(use)
            self.proven += 1
        else:
            self.unsigned += 1
        return None

    @property
    def counts(self) -> dict[str, int]:
        return {"proven": self.proven, "unsigned": self.unsigned, "erased": self.erased}


def summary(counts: dict[str, int]) -> str:
    return "votes: {proven} signed by their approvers, {unsigned} unsigned, {erased} erased".format_map(counts)
