"""Checks in replay that each call of a mutating tool had its sign-off."""

from collections.abc import Collection

from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.authorization import subject_of
from sealflow.activities.registry import Registry
from sealflow.flows.rules import SignOff, rules_of
from sealflow.flows.scheduler.approvals import Ballot, digest_of, starters_of
from sealflow.flows.scheduler.run_state import InvalidTransition, RunState
from sealflow.flows.scheduler.state import Activation, Event

_WIDENING = ("ladder", "escalatesAfter", "escalateTo", "allowDelegation")
"""The fields of a request that let further people decide."""


class SignOffCheck:
    """Give it each event before the scheduler folds it."""

    def __init__(self, state: RunState, registry: Registry) -> None:
        self._state, self._tools = state, registry.tools
        self._authorized: dict[Activation, set[str]] = {}

    @property
    def _mutating(self) -> Collection[str]:
        """What the trace says is mutating, and what the verifier's own `--app` does."""
        return {
            *self._state.start.get("mutatingTools", ()),
            *(name for name, tool in self._tools.items() if tool.mutating),
        }

    def take(self, event: Event) -> None:
        kind = event["type"]
        if kind not in ("tool_authorized", "call_start", "tool.execution", "node_complete", "node_error"):
            return
        activation = self._state.activation(event)
        tools, calls = activation.node.tools, self._authorized.get(activation, set())
        if kind == "tool_authorized":
            # A retry's copy of its parent's approval is gone once it has been erased.
            is_inherited = self._state.continuation and unit_keys.sign_off(event["call"]) not in activation.units
            if not (is_inherited and "redacted" in event):
                _check_grounds(activation, event, starters_of(self._state.start))
            self._authorized[activation] = calls | {event["call"]}
        elif kind == "call_start":
            if event["unit"] not in calls and event["name"] in tools and event["name"] in self._mutating:
                raise InvalidTransition(f"the mutating tool '{event['name']}' is called without its sign-off")
        elif kind == "tool.execution":
            _check_arguments(activation, event, authorized=event["unit"] in calls)
        else:
            self._authorized.pop(activation, None)
            # A node that makes its calls as units, as an agent does, need not call a tool that it has.
            called = (
                kind == "node_complete" and len(tools) == 1 and not ("inherited" in event or _made_calls(activation))
            )
            if called and not calls and tools[0] in self._mutating:
                raise InvalidTransition(f"the mutating tool '{tools[0]}' is called without its sign-off")


def _made_calls(activation: Activation) -> bool:
    return any(unit.opened["type"] in ("call_start", "scope_start") for unit in activation.units.values())


def _check_grounds(activation: Activation, event: Event, starters: list[str]) -> None:
    policy, name = rules_of(activation.scope.flow).sign_off or SignOff(), event.get("toolName")
    if event.get("waived"):
        if not (policy.waive if "redacted" in event else name in policy.waive):
            raise InvalidTransition("the flow does not waive the sign-off of this tool")
        return
    unit = activation.units.get(unit_keys.sign_off(event["call"]))
    if unit is None or not Ballot.of(unit).approved or unit.opened["requiredCount"] != policy.required_count:
        raise InvalidTransition("the call lacks the approval that it names")
    request = unit.opened
    if bool(request.get("signed")) != policy.signed:
        raise InvalidTransition("its approval did not ask for the signature that the flow does")
    if "redacted" not in request and "redacted" not in event:
        asked = tuple(request["approvers"]), tuple(request["approverGroups"]), "notBy" in request
        if asked != (policy.approvers, policy.approver_groups, policy.forbids_self_approval):
            raise InvalidTransition("its approval was not asked of the people that the flow names")
        if any(request.get(name) != policy.as_request_fields().get(name) for name in _WIDENING):
            raise InvalidTransition("its approval could pass to other people than the flow allows")
        if policy.forbids_self_approval and any(
            vote.get("by", {}).get("userId") in starters for vote in Ballot.of(unit).votes
        ):
            raise InvalidTransition("it was approved by someone who started the run")
        if digest_of(subject_of(event["toolName"], request["arguments"])) != request["digest"]:
            raise InvalidTransition("its approval is for another call")


def _check_arguments(activation: Activation, event: Event, *, authorized: bool) -> None:
    metadata, unit = event.get("metadata", {}), activation.units.get(unit_keys.sign_off(event["unit"]))
    if metadata.get("mutating") and not authorized:
        raise InvalidTransition(f"the mutating tool '{metadata['toolName']}' is called without its sign-off")
    approved = unit.opened.get("digest") if unit and metadata else None
    if approved and digest_of(subject_of(metadata["toolName"], metadata["arguments"])) != approved:
        raise InvalidTransition("the tool is called with other arguments than were approved")
