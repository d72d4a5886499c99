"""Removes a sealed run's private data from the store."""

from collections.abc import Callable, Collection, Sequence

from sealflow.flows.errors import Conflict
from sealflow.flows.scheduler.approvals import CHASES
from sealflow.flows.scheduler.state import Event
from sealflow.flows.scheduler.waits import REQUESTS
from sealflow.flows.values import decode, encode
from sealflow.store.db.database import Bulk, Database, Transaction
from sealflow.store.db.locks import Locks, combined, lock_on
from sealflow.store.files.contents import remove_file
from sealflow.store.journal.feed import Chunk
from sealflow.store.removal.derived_runs import copying_lock
from sealflow.store.removal.retention import SealedRun
from sealflow.store.runs.queue import leave_queue, queue_lock
from sealflow.store.runs.records import RunRecord
from sealflow.store.triggers.callbacks import forget_calls
from sealflow.tracing.lines import ENDING_TYPES


def _forget_starter(run: SealedRun, start: Event, transaction: Transaction) -> None:
    transaction.execute("UPDATE runs SET started_by = NULL WHERE key = ?", (run.key,))


def _forget_published_event(run: SealedRun, event: Event, transaction: Transaction) -> None:
    """Clear an event's data, so that it starts and wakes nothing more. The row stays to detect duplicates."""
    heading = event.get("triggerData") if event.get("trigger") == "event" else event.get("event")
    if heading and "source" in heading:
        sql = (
            "UPDATE events SET data = ?, address = NULL, published_by = NULL "
            "WHERE tenant = ? AND source = ? AND id = ? RETURNING receipt"
        )
        for (receipt,) in transaction.execute(sql, (b"null", run.tenant, heading["source"], heading["id"])):
            _refuse_firings(run, receipt, transaction)


def _forget_outcome(run: SealedRun, ending: Event, transaction: Transaction) -> None:
    _refuse_firings(run, run.id, transaction)


def _refuse_firings(run: SealedRun, cause: str, transaction: Transaction) -> None:
    """Refuse pending firings, whose input is gone, and overwrite earlier refusals, which may quote that input."""
    sql = "UPDATE firings SET error = 'its cause was erased' WHERE tenant = ? AND cause = ?"
    transaction.execute(sql, (run.tenant, cause))


def _forget_wait(run: SealedRun, event: Event, transaction: Transaction) -> None:
    transaction.execute("DELETE FROM event_waits WHERE run = ? AND seq = ?", (run.key, event["seq"]))


def _forget_callbacks(run: SealedRun, event: Event, transaction: Transaction) -> None:
    forget_calls(run.key, transaction)


def _forget_parties(run: SealedRun, event: Event, transaction: Transaction) -> None:
    request = event.get("approvalId") or event.get("requestId")
    transaction.execute("DELETE FROM request_parties WHERE run = ? AND request = ?", (run.key, request))


def _forget_terms(run: SealedRun, event: Event, transaction: Transaction) -> None:
    transaction.execute("DELETE FROM run_terms WHERE run = ? AND seq = ?", (run.key, event["seq"]))


def _forget_concurrency_key(run: SealedRun, start: Event, transaction: Transaction) -> None:
    leave_queue(run.key, transaction)


def _forget_refusals(run: SealedRun, event: Event, transaction: Transaction) -> None:
    """A bulk job's reason for not acting on a run may quote the run's input or its failure."""
    transaction.execute("UPDATE bulk_items SET message = NULL WHERE run = ?", (run.key,))


def _forget_memory(run: SealedRun, event: Event, transaction: Transaction) -> None:
    if event["nodeType"] == "conversation_memory":
        transaction.execute("DELETE FROM memory_messages WHERE run = ? AND node = ?", (run.key, event["nodeId"]))


def _forget_transcript(run: SealedRun, start: Event, transaction: Transaction) -> None:
    transaction.execute("UPDATE turns SET transcript = NULL WHERE run = ?", (run.key,))


def _forget_seen_keys(run: SealedRun, event: Event, transaction: Transaction) -> None:
    """Delete the run's own dedup keys. Tenant-wide keys stay, or a duplicate would pass."""
    if event["nodeType"] == "dedup":
        transaction.execute("DELETE FROM dedup_keys WHERE run = ?", (run.key,))


def _forget_files(run: SealedRun, event: Event, transaction: Transaction) -> None:
    """Delete all the run's saved files if its input is erased, or else the file that an erased output names."""
    if event["type"] == "execution_start":
        saved = transaction.execute("SELECT id FROM files WHERE run = ?", (run.key,))
    elif isinstance(output := event.get("output"), dict) and str(output.get("artifactId", "")).isalnum():
        saved = transaction.execute(
            "SELECT id FROM files WHERE run = ? AND id = ?", (run.key, str(output["artifactId"]))
        )
    else:
        return
    for (file_id,) in saved:
        remove_file(run.tenant, file_id, transaction)


_COPIES: list[tuple[str, Collection[str], Callable[[SealedRun, Event, Transaction], None]]] = [
    ("runs", ("execution_start",), _forget_starter),
    ("events", ("execution_start", "event_received"), _forget_published_event),
    ("firings", ENDING_TYPES, _forget_outcome),
    ("event_waits", ("event_wait",), _forget_wait),
    ("callbacks", ("execution_start", "event_received"), _forget_callbacks),
    ("memory_messages", ("node_complete",), _forget_memory),
    ("run_terms", ("execution_start", "execution_labelled", "node_error", "execution_error"), _forget_terms),
    ("run_queue", ("execution_start",), _forget_concurrency_key),
    ("bulk_items", ("execution_start", "node_error"), _forget_refusals),
    ("turns", ("execution_start",), _forget_transcript),
    ("dedup_keys", ("node_complete",), _forget_seen_keys),
    ("files", ("execution_start", "node_complete"), _forget_files),
    ("request_parties", (*REQUESTS, *CHASES, "approval_received"), _forget_parties),
]
"""The tables that hold a copy or an unsalted hash of private data.

Each entry has the table, the event types that the data comes from, and the function that removes the data. That
function gets the event as it was before the erasure.
"""

COPIED_TYPES = frozenset(kind for _, kinds, _ in _COPIES for kind in kinds)
ERASED_TABLES = ("journal", "file_pieces", "vault", *(table for table, _, _ in _COPIES))


def erasure_locks(run: SealedRun) -> Locks:
    """Keep out new copies of the run, and writes to files that may share pieces with its own. Other commits go on."""
    return combined([copying_lock(run), lock_on("files", run.tenant), queue_lock(run.tenant)])


def rewrite_journal(run: RunRecord, changes: Sequence[tuple[Chunk, bytes]], transaction: Transaction) -> None:
    """Replace commits' lines with their redacted form. Redaction keeps every hash, so the MACs stay valid."""
    # A blind update could bring back what another erasure has just removed.
    sql = Bulk("UPDATE journal SET lines = ? WHERE run = ? AND first_seq = ? AND lines = ? RETURNING first_seq")
    for chunk, lines in changes:
        if not transaction.execute(sql, (lines, run.key, chunk.first_seq, chunk.lines)):
            raise Conflict(f"run '{run.id}' is being erased by someone else: try again")


def remove_copies(run: SealedRun, erased: Sequence[Event], transaction: Transaction) -> None:
    for event in erased:
        for _, kinds, forget in _COPIES:
            if event["type"] in kinds:
                forget(run, event, transaction)


def note_erased_seqs(run: SealedRun, seqs: Collection[int], transaction: Transaction) -> None:
    row = (run.tenant, run.id, encode(sorted(seqs)).decode())
    transaction.execute("INSERT INTO erased_events VALUES (?, ?, ?)", row)


async def erased_seqs(database: Database, tenant: str, run_id: str) -> set[int]:
    rows = await database.read("SELECT seqs FROM erased_events WHERE tenant = ? AND run_id = ?", (tenant, run_id))
    return {seq for (seqs,) in rows for seq in decode(seqs)}
