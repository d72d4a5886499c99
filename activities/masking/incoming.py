"""What people and other systems add to a run: answers, comments and published events."""

from typing import Any

from sealflow.activities.masking.masker import Masker
from sealflow.activities.masking.needles import Needles
from sealflow.activities.masking.replacing import Rules, replaced
from sealflow.activities.masking.run_secrets import RunSecrets
from sealflow.flows.checks.answers import secret_fields
from sealflow.flows.placeholders import PLACEHOLDER, without_ids
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.scheduler.state import Event
from sealflow.flows.values import decode, encode

INCOMING = frozenset(
    ("input_received", "approval_received", "approval_escalated", "request_delegated", "event_received")
)


def masked_incoming(run: RunSecrets, state: RunState, public: Event, private: dict[str, Any]) -> dict[str, Any]:
    """Mask the private fields of an incoming event. An answer's passwords and credentials become placeholders."""
    if run.entries:
        private = _without_own_ids(run, private)
    if "values" not in private:
        return private
    masker, values = Masker(run), private["values"]
    request = state.activation(public).units[public["unit"]].opened
    masker.hold((name, values[name]) for name in secret_fields(request) if name in values)
    masker.notice(values)
    return private | {"values": masker.data(values)}


def _without_own_ids(run: RunSecrets, private: dict[str, Any]) -> Any:
    """Remove the ids of the run's placeholders, in any encoding.

    A viewer who sent one back could otherwise have an effect deliver its value to them.
    """
    ids = Needles()
    for placeholder in run.entries.copy():
        ids.add(PLACEHOLDER.sub(r"\2", placeholder))
    return replaced(decode(without_ids(encode(private))), Rules([ids], lambda value, spelling: ""))
