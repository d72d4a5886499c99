"""The index by which runs are found: their labels, failed nodes and error codes, and what became of their effects."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256

from sealflow.flows.labels import label_value
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.state import Event
from sealflow.flows.triggers.config import TRIAL
from sealflow.flows.values import encode
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import SHARED, needs
from sealflow.store.runs.records import SELECT_RUNS, RunRecord

FAILED_NODE, ERROR_CODE, EFFECTS, CAUSE, WORD = ":node", ":code", ":effects", ":cause", ":word"
FAILURE_TYPES = ("node_error", "execution_error")

INSERT_TERM = "INSERT INTO run_terms VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"

_PARTICULARS = re.compile(r"""(node '[^']*'|(?:HTTP|status|answered) \d{3}\b)|(?<!\w)'[^']*'|"[^"]*"|\S*[\d@/]\S*""")
"""What differs between errors of one cause: quoted values, numbers and addresses. The first group is kept."""


@needs(SHARED)
def note_labels(run: RunRecord, event: Event, transaction: Transaction) -> None:
    for name, value in event.get("labels", {}).items():
        transaction.execute("DELETE FROM run_terms WHERE run = ? AND name = ?", (run.key, name))
        transaction.execute(INSERT_TERM, (run.tenant, name, value, run.key, event["seq"]))


@needs(SHARED)
def note_failure(run: RunRecord, event: Event, transaction: Transaction) -> None:
    for name, value, seq in _terms_of_failure(event):
        transaction.execute(INSERT_TERM, (run.tenant, name, value, run.key, seq))
    if event["type"] == "execution_error" and "error" in event and run.trigger_type != TRIAL:
        cause = cause_of(run.workflow_id or run.flow_name, event)
        transaction.execute(INSERT_TERM, (run.tenant, CAUSE, cause, run.key, event["seq"]))


def cause_of(flow: str, ending: Event) -> str:
    """A digest that is equal for runs of one flow which failed at the same node, with much the same words."""
    gist = _PARTICULARS.sub(lambda found: found[1] or "#", str(ending["error"])[:300].partition("\n")[0])
    return sha256(encode([flow, ending.get("errorNodeId"), ending.get("reason"), gist[:160]])).hexdigest()[:16]


@needs(SHARED)
def note_effects(run: RunRecord, event: Event, transaction: Transaction) -> None:
    if effects := event.get("effects"):
        transaction.execute(INSERT_TERM, (run.tenant, EFFECTS, effects, run.key, None))


def _terms_of_failure(event: Event) -> Iterator[tuple[str, str, int | None]]:
    if event.get("reason") == Reason.STOPPED:
        return  # Something else failed, or the run was cancelled.
    if node_id := event.get("nodeId") or event.get("errorNodeId"):
        yield FAILED_NODE, node_id, None
    if reason := event.get("reason"):
        yield ERROR_CODE, str(reason), None
    details = event.get("details")
    for code in (
        event.get("code"),
        event.get("status"),
        details.get("ownReason") if isinstance(details, dict) else None,
    ):
        with suppress(ValueError):  # A service's code may be anything, and must not hold up the commit.
            yield ERROR_CODE, label_value(code), event["seq"]


async def labels_of(database: Database, runs: Sequence[RunRecord]) -> list[dict[str, str]]:
    labels: dict[int, dict[str, str]] = {run.key: {} for run in runs}
    among = ", ".join("?" * len(labels))
    sql = f"SELECT run, name, value FROM run_terms WHERE run IN ({among}) AND name NOT LIKE ':%' ORDER BY run, name"
    for key, name, value in await database.read(sql, [*labels]) if labels else ():
        labels[key][name] = value
    return [labels[run.key] for run in runs]


async def unindexed_runs(database: Database, tenant: str, limit: int) -> list[RunRecord]:
    """Return some of the runs that were stored before failures were indexed."""
    sql = f"{SELECT_RUNS} WHERE key IN (SELECT run FROM unindexed_runs WHERE tenant = ? ORDER BY run DESC LIMIT ?)"
    return [RunRecord(*row) for row in await database.read(sql, (tenant, limit))]


def note_indexed(run: RunRecord, failures: Sequence[Event], transaction: Transaction) -> None:
    for event in failures:
        note_failure(run, event, transaction)
    transaction.execute("DELETE FROM unindexed_runs WHERE run = ?", (run.key,))
