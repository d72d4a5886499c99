"""Takes the call of a tool through the gate for effects, with the sign-off that a flow asks of mutating tools.

A mutating call that may go ahead is preceded by `tool_authorized`, which names its approval or else says `waived`.
"""

from collections.abc import Callable, Mapping
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.masking import MARK
from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.approvals import seek_approval
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.authorization import NotApproved, policy_requests, shows, subject_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.effects import Requested, Target
from sealflow.activities.node_api.units import Parked
from sealflow.activities.registry.tools import Tool
from sealflow.flows.rules import SignOff, rules_of
from sealflow.flows.scheduler.events.calls import ToolAuthorized
from sealflow.flows.values import encode

Arguments = Mapping[str, Any]


def is_mutating(context: NodeContext, tool: Tool) -> bool:
    """A tool that was mutating when the run began stays so, whatever code the run resumes on."""
    return tool.mutating or tool.name in attempt_of(context).host.state.start.get("mutatingTools", ())


def _sign_off_of(context: NodeContext) -> SignOff:
    return rules_of(attempt_of(context).activation.scope.flow).sign_off or SignOff()


def needs_approval(context: NodeContext, name: str) -> bool:
    """Whether the flow puts a call of this mutating tool to a person."""
    return name not in _sign_off_of(context).waive


async def clear_tool_call(
    context: NodeContext,
    call: str,
    target: Target,
    given: Arguments,
    as_sent: Callable[[Arguments], Arguments],
    *,
    mutating: bool,
) -> tuple[Requested, Arguments]:
    """Wait until a call may be made. Returns it, with the arguments that it may be made with."""
    requested = await Requested.of(context, target, arguments := as_sent(given), call)
    if attempt_of(context).activation.units and (approved := _approved_instead(requested, given)) is not None:
        # The node worked its arguments out again when it resumed. They came out otherwise, so the approved ones stand.
        requested = await Requested.of(context, target, arguments := as_sent(approved), call)
        if any(arguments.get(name) != value for name, value in approved.items()):
            raise _no_longer_approved(target.title)
    if any(arguments.get(name, ...) is not value for name, value in given.items()):
        requested.fields["converted"] = True
    rules = await requested.rules()
    authorized = await _sign_off(requested) if mutating else None
    await requested.approve(rules)
    if authorized:
        if attempt_of(context).host.state.held:
            raise Parked
        attempt_of(context).emit(authorized)
    return requested, arguments


def _approved_instead(requested: Requested, given: Arguments) -> Arguments | None:
    context, key, title = requested.context, requested.approval_key, requested.target.title
    asked = [attempt_of(context).activation.units.get(unit_keys.sign_off(key)), *policy_requests(context, key)]
    # A request for another title is for what the tool does inside, such as a request to a host.
    own = (unit.opened for unit in asked if unit and not unit.inherited)
    request = next((one for one in own if one["toolName"] == title or one["unit"] == unit_keys.sign_off(key)), None)
    if request is None or shows(context, request, title, requested.masked):
        return None
    if shows(context, request, title, attempt_of(context).masked_arguments(given)):
        return None  # The first release showed them as they were given.
    if request["toolName"] != title or MARK.encode() in encode(request["arguments"]):
        raise _no_longer_approved(title)
    return dict(context.resolved(request["arguments"]))


def _no_longer_approved(title: str) -> NodeError:
    return NodeError(f"the call of '{title}' is no longer the one that was approved", permanent=True)


async def _sign_off(requested: Requested) -> ToolAuthorized:
    context, key, title = requested.context, requested.approval_key, requested.target.title
    event: ToolAuthorized = {"type": "tool_authorized", "call": key, "toolName": title}
    if not needs_approval(context, title):
        return event | {"waived": True}
    if requested.masked is None:
        raise NodeError(f"the arguments of '{title}' are too large to be shown for its sign-off", permanent=True)
    who = _sign_off_of(context)
    ballot = await seek_approval(context, unit_keys.sign_off(key), who, subject_of(title, requested.masked))
    if not ballot.approved:
        raise NotApproved(ballot, title)
    requested.approvals.append(ballot.request["approvalId"])
    return event | {"approvalId": ballot.request["approvalId"]}
