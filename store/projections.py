"""Tables that are derived from events, and written in the same transaction as their event."""

from collections.abc import Callable

from sealflow.flows.scheduler.approvals import CHASES
from sealflow.flows.scheduler.state import Event
from sealflow.store.audit.ledger import note_seal
from sealflow.store.db.database import Transaction
from sealflow.store.db.locks import SHARED, needs
from sealflow.store.models.usage import note_usage
from sealflow.store.removal.derived_runs import note_fork
from sealflow.store.runs.queue import note_queued_run_ended
from sealflow.store.runs.records import RunRecord
from sealflow.store.runs.requests import note_reply, note_request_closed, note_request_opened
from sealflow.store.runs.terms import FAILURE_TYPES, note_effects, note_failure, note_labels
from sealflow.store.runs.words import note_words
from sealflow.store.triggers.callbacks import note_inherited_callbacks
from sealflow.store.triggers.events import note_inherited_waits, note_wait, note_wait_closed
from sealflow.store.triggers.firings import note_finished_run

Projection = Callable[[RunRecord, Event, Transaction], None]


@needs(SHARED)
def _note_flow(run: RunRecord, event: Event, transaction: Transaction) -> None:
    if "flowDigest" in event:
        transaction.execute(
            "INSERT INTO run_flows VALUES (?, ?) ON CONFLICT DO NOTHING", (run.key, event["flowDigest"])
        )


_ALL: list[tuple[tuple[str, ...], Projection]] = [
    (("execution_start", "scope_start", "undo_inherited"), _note_flow),
    (("seal",), note_seal),
    (("seal",), note_finished_run),
    (("seal",), note_queued_run_ended),
    (("execution_start", "execution_labelled"), note_labels),
    (("execution_start", "execution_labelled"), note_words),
    (FAILURE_TYPES, note_failure),
    (("execution_error", "execution_cancelled"), note_effects),
    (("event_wait",), note_wait),
    (("wait_end", "unit_withdrawn", "node_error", "node_fallback"), note_wait_closed),
    (("execution_forked",), note_inherited_callbacks),
    (("execution_forked",), note_inherited_waits),
    (("approval_required", "needs_input"), note_request_opened),
    (("approval_received", "input_received", *CHASES), note_reply),
    (("wait_end", "unit_withdrawn", "node_error", "node_fallback"), note_request_closed),
    (("model_usage",), note_usage),
    (("execution_forked",), note_fork),
]
"""Each projection, with the event types that it follows. The type `seal` stands for the final seal, as `line`."""

PROJECTIONS = {kind: [project for kinds, project in _ALL if kind in kinds] for kinds, _ in _ALL for kind in kinds}
