"""The events that no node and no person writes: they follow from the state, the clock and the limits."""

from sealflow.activities.engine.writer import RunWriter
from sealflow.flows.errors import TooLarge
from sealflow.flows.labelling import due_labels
from sealflow.flows.scheduler.approvals import Ballot
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.event_fields import split
from sealflow.flows.scheduler.state import address_of
from sealflow.flows.scheduler.withdrawals import needless_timers
from sealflow.flows.values import encode_within
from sealflow.tracing.lines import MAX_LINE_BYTES, timestamp


def append_time_outs(writer: RunWriter) -> None:
    state = writer.state
    if state.deadline and state.deadline <= timestamp() and state.progress.root.active:
        error = f"the run passed its deadline, {state.deadline}"
        writer.append({"type": "execution_stopping", "reason": Reason.TIMEOUT, "error": error})
    while (chase := state.waits.next_chase()) and chase[0] <= (now := timestamp()):
        asked = chase[1]
        due = Ballot.of(asked).due_chase(now)
        writer.append(due or {"type": "wait_end", "unit": asked.key}, asked.activation.address)
    while (unit := state.waits.next_timer()) and unit.opened["wakeAt"] <= timestamp():
        writer.append({"type": "wait_end", "unit": unit.key}, unit.activation.address)


def stop_past_limits(writer: RunWriter) -> None:
    state, limits = writer.state, writer.limits
    if state.stopping:
        return
    if writer.is_full:
        # Nothing starts any more, and the nodes that are running may finish first.
        is_due = not state.progress.running and (state.progress.ready or state.progress.root.failures)
    else:
        is_due = state.executions >= limits.node_executions and state.progress.ready
    if is_due:
        try:
            limits.check("journal_bytes", writer.size, "the size in bytes of the run's journal")
            limits.check("node_executions", state.executions + 1, "the number of node executions in the run")
        except TooLarge as error:
            writer.append({"type": "execution_stopping", "reason": Reason.LIMIT, "error": str(error)})


def append_skips(writer: RunWriter) -> None:
    for (path, _), node in list(writer.state.progress.skips.items()):
        writer.append({"type": "node_skipped"}, address_of(path, node))


def append_labels(writer: RunWriter) -> None:
    if labelled := due_labels(writer.state):
        writer.append(labelled)


def append_withdrawals(writer: RunWriter) -> None:
    for unit in list(needless_timers(writer.state.progress)):
        writer.append({"type": "unit_withdrawn", "unit": unit.key}, unit.activation.address)


def append_ending(writer: RunWriter) -> None:
    if ending := writer.state.due_ending():
        parts = split(ending)
        body = encode_within(parts.private, MAX_LINE_BYTES - 1024 * 1024)
        if body is None:
            error = "the run's output is too large, as a line of a trace holds 128 MiB"
            writer.append({"type": "execution_error", "reason": Reason.LIMIT, "error": error})
        else:
            writer.append_parts(parts, body=body)
        writer.flush()


def append_code_changes(writer: RunWriter) -> None:
    state = writer.state
    changed = {
        name: digest
        for name, before in state.code.items()
        if (digest := writer.registry.digest(name)) and digest != before
    }
    if changed and not state.ending:
        writer.append({"type": "code_changed", "code": changed})
