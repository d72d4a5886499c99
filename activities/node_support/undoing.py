"""Undoes a run's effects, the last first, and asks a person about one that keeps failing."""

from itertools import count

from sealflow.activities.node_api.approvals import seek_approval
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.units import run_scopes
from sealflow.flows.rules import Approvers

_ANY_APPROVER = Approvers.model_validate({"dueAfter": 1})
"""Nobody is named or reminded, so the request is put on the list of what is overdue at once."""


async def undo_effects(context: NodeContext) -> int:
    """Returns how many effects a person has left standing."""
    attempt = attempt_of(context)
    effects, first, left = attempt.host.state.progress.undos.order or [], 0, 0
    for number in count():
        if first == len(effects):
            break
        unit = await run_scopes(attempt, f"undo {number}", count=len(effects) - first, facts={"firstUndo": first})
        if not unit.failed:
            break
        first += len(unit.scopes) - 1
        failure = next((failure.error for failure in unit.scopes[-1].failures), "")
        message = (
            f"The undo of '{effects[first].place}' has failed: {str(failure)[:2000]}. "
            "Approve to try it again. Reject to leave its effect standing, and undo the rest."
        )
        if not (await seek_approval(context, f"request {number}", _ANY_APPROVER, {"message": message})).approved:
            first, left = first + 1, left + 1
    return left
