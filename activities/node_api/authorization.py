"""Gets an effect the approvals that it needs: those of the tenant's policy, and the sign-off that its flow asks for.

Each is an ordinary request that shows the effect's arguments, so every vote is bound to them.
"""

from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from typing import Any, cast

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.approvals import refusal, seek_approval
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.units import ask
from sealflow.flows.rules import Approvers
from sealflow.flows.scheduler.approvals import Ballot, digest_of
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.people import Request
from sealflow.flows.scheduler.state import Event, Unit
from sealflow.tracing.policies.rules import Requirement, Rule


class NotApproved(NodeError):
    """People have refused an effect, or stayed silent. The journal has that, so it holds on every attempt."""

    def __init__(self, ballot: Ballot, title: str) -> None:
        error = refusal(ballot, f"the call of '{title}'")
        super().__init__(str(error), permanent=True, reason=error.reason)


def subject_of(title: str, arguments: Any, rules: Sequence[str] = ()) -> dict[str, Any]:
    why = f" The policy asks for that: {', '.join(rules)}." if rules else ""
    return {"message": f"Allow this call of '{title}'?{why}", "toolName": title, "arguments": arguments}


def shows(context: NodeContext, request: Event, title: str, arguments: Any) -> bool:
    """Whether a request was made for exactly this effect. `arguments` are masked."""
    subject = subject_of(title, arguments) | {"message": request.get("message")}
    return digest_of(context.masked(subject)) == request.get("digest")


def policy_requests(context: NodeContext, call: str) -> list[Unit]:
    units = attempt_of(context).activation.units
    return [units[key] for key in takewhile(units.__contains__, _keys(call))] if units else []


def _keys(call: str) -> Iterator[str]:
    return (unit_keys.policy_approval(call, number) for number in count(1))


async def policy_approvals(
    context: NodeContext, call: str, title: str, arguments: Any, rules: Sequence[Rule], cannot_wait: str | None
) -> list[str]:
    """Wait until each rule has its approval, and return the ids of the requests."""
    granted: list[Ballot] = []
    # A request stands, even if its rule has been changed since: a rejection is not undone by that.
    for unit in policy_requests(context, call):
        if shows(context, unit.opened, title, arguments):
            asked = await ask(attempt_of(context), unit.key, cast(Request, unit.opened))
            granted.append(_granted(Ballot.of(asked), title))
    for required in dict.fromkeys(rule.require for rule in rules if rule.require):
        if any(_asks(ballot.request, required) for ballot in granted):
            continue
        names = [rule.name for rule in rules if rule.require == required]
        if cannot_wait:
            message = f"the rule '{names[0]}' asks for an approval of the call of '{title}', which cannot wait"
            raise NodeError(f"{message}: {cannot_wait}", permanent=True, reason=Reason.POLICY_REFUSED)
        key = next(key for key in _keys(call) if key not in attempt_of(context).activation.units)
        ballot = await seek_approval(context, key, _approvers(required), subject_of(title, arguments, names))
        granted.append(_granted(ballot, title))
    return [ballot.request["approvalId"] for ballot in granted]


def _granted(ballot: Ballot, title: str) -> Ballot:
    if not ballot.approved:
        raise NotApproved(ballot, title)
    return ballot


def _approvers(required: Requirement) -> Approvers:
    """Nobody can be brought in, as an auditor would find their vote to be outside the rule."""
    named = {name: getattr(required, name) for name in required.__struct_fields__}
    return Approvers.model_validate(named | {"allow_self_approval": False, "allow_delegation": False})


def _asks(request: Event, required: Requirement) -> bool:
    people = tuple(request["approvers"]), tuple(request["approverGroups"])
    return Requirement(*people, request["requiredCount"], bool(request.get("signed"))) == required
