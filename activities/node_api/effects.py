"""The gate that every effect passes: the tenant's policy, then people's approval, then its record in the journal.

    await request_effect(context, Target("smtp", host=host), {"to": recipients, "subject": subject})

The policy reads the real arguments. What approvers are shown, and what is recorded, is masked.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.masking.events import frozen, masked_field
from sealflow.activities.node_api import unit_keys, units
from sealflow.activities.node_api.attempt import Attempt, attempt_of
from sealflow.activities.node_api.authorization import NotApproved, policy_approvals, policy_requests
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.user_code.current import CURRENT
from sealflow.flows.errors import TooLarge
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.event_fields import split
from sealflow.flows.scheduler.events.calls import EffectRequested
from sealflow.flows.values import LARGE_BYTES, NotJson, decode, encode, encode_within
from sealflow.supervision.large_values import aside_if
from sealflow.tracing.policies.conditions import Target
from sealflow.tracing.policies.rules import Rule, plain_host
from sealflow.tracing.references import SMALL_BYTES, EarlierValues

__all__ = ["Requested", "Target", "clear_call", "cleared", "request_effect"]


@dataclass(slots=True)
class Requested:
    """An effect on its way through the gate."""

    context: NodeContext
    target: Target
    arguments: Any
    """A copy in JSON's types, or None if they are too large for that."""
    masked: Any
    size: int
    call: str
    """The call that it is, or is a part of, through all its tries. It is empty for the node's own work."""
    fields: dict[str, Any] = field(default_factory=dict)
    approvals: list[str] = field(default_factory=list)
    _is_whole: bool = False

    @classmethod
    async def of(cls, context: NodeContext, target: Target, arguments: Any, call: str) -> "Requested":
        attempt = attempt_of(context)
        attempt.host.foresee(arguments)
        target.node_type, target.host = attempt.activation.node.type, target.host and plain_host(target.host)
        try:
            is_large = encode_within(arguments, LARGE_BYTES) is None
        except (TypeError, ValueError, RecursionError):
            is_large = False
        return cls(context, target, *await aside_if(is_large, _copies, attempt, arguments), call)

    @property
    def approval_key(self) -> str:
        return self.call or (unit_keys.NODE if self.target.via == "node" else unit_keys.WHOLE_NODE)

    async def rules(self) -> list[Rule]:
        """The rules that ask for an approval. Raises NodeError if one refuses the effect."""
        attempt, asking = attempt_of(self.context), []
        version, policy = await attempt.host.services.policies.in_force(attempt.tenant)
        if version:
            self.fields["policyVersion"] = version
            for match in policy.matches(self.target, self.arguments):
                if cause := match.refusal:
                    message = f"the call of '{self.target.title}' was stopped: {cause}"
                    raise NodeError(message, permanent=True, reason=Reason.POLICY_REFUSED)
                asking.append(match.rule)
        return asking

    async def approve(self, rules: list[Rule], cannot_wait: str | None = None) -> None:
        """Wait for the approvals that the rules ask for. The effect is then ready to be announced."""
        if rules or policy_requests(self.context, self.approval_key):
            if self.masked is None:
                cannot_wait = "its arguments are too large to be shown"
            key, title = self.approval_key, self.target.title
            self.approvals += await policy_approvals(self.context, key, title, self.masked, rules, cannot_wait)
        if self.masked is not None:
            self.fields["arguments"] = self.masked
        if self.size > SMALL_BYTES:
            await self._shorten()

    async def _shorten(self) -> None:
        attempt = attempt_of(self.context)
        earlier = EarlierValues(attempt.host.recent.usable_by(attempt.activation, attempt.host.durable))
        shortened, references = await aside_if(self.size > LARGE_BYTES, earlier.shortened, self.masked)
        if references:
            self.fields |= {"arguments": shortened, "references": references}
            self._is_whole = not earlier.has_left_out

    def announce(self, unit: str) -> None:
        """Record the effect, as a part of the call `unit`. That must be on disk before it acts."""
        attempt, target = attempt_of(self.context), self.target
        event: Any = {"type": "effect_requested", "via": target.via, **self.fields}
        event["effectKey"] = attempt.idempotency_key_of(self.call or unit)
        if target.tool:
            event["tool"] = target.tool
        if target.via != "tool" or target.source:
            named = {"source": target.source, "host": target.host, "model": target.model}
            event |= attempt.masked_arguments({name: value for name, value in named.items() if value})
        if unit:
            event["call"] = unit
        if self.approvals:
            event["approvals"] = self.approvals
        if undone := attempt.activation.scope.undoes:
            event["undoes"] = undone.registered.get("effectKey")
        declared: EffectRequested = event
        recorded = attempt.host.append_parts(split(declared, attempt.activation.address), author=attempt)
        if self._is_whole:  # A later effect may refer to all of them, as an agent's next prompt does.
            attempt.host.recent.note(recorded | {"arguments": self.masked}, self.size)


def _copies(attempt: Attempt, arguments: Any) -> tuple[Any, Any, int]:
    try:
        copy, data = frozen(attempt.masker, arguments, attempt.host.limits, "the arguments")
    except (TooLarge, NotJson):
        return None, None, 0
    masked = masked_field(attempt.masker, "effect_requested", "arguments", copy, data) if attempt.masker else copy
    return copy, copy if masked is copy else decode(encode(masked)), len(data)


async def request_effect(
    context: NodeContext, target: Target, arguments: Any, *, writes: bool = True, cannot_wait: str | None = None
) -> None:
    """Pass the gate, just before acting. Raises NodeError if the effect may not be made.

    To wait for an approval, the node or its call is parked, and later begins again from the top.
    """
    attempt, call = attempt_of(context), CURRENT.get()[1]
    unit = attempt.activation.units.get(call)
    if not cannot_wait and (call in attempt.has_written or (unit and unit.opened.get("atMostOnce"))):
        cannot_wait = "it is a part of work that may not begin again. Put the rule on its tool or its node type"
    requested = await Requested.of(context, target, arguments, call)
    await requested.approve(await requested.rules(), cannot_wait)
    requested.announce(call)
    if writes:
        attempt.has_written |= {call}
    await attempt.ready_to_act()


async def clear_call(
    context: NodeContext, key: str, name: str, request: Callable[[], Awaitable[Requested]], *, final: bool
) -> Callable[[], None] | None:
    """Pass the gate before a durable call begins, where it can always wait. Returns the call's `announce`.

    A refusal is recorded as the call's failure. The policy may change, and a node that has gone on from that failure
    must meet it again when it resumes.
    """
    unit = attempt_of(context).activation.units.get(key)
    if unit and (unit.result or unit.opened.get("atMostOnce")):
        return None  # It is not made again.
    try:
        return partial((await request()).announce, key)
    except NotApproved:
        raise
    except (NodeError, TooLarge) as error:
        units.refuse_call(attempt_of(context), key, name, error, final=final)
        return None


async def cleared(context: NodeContext, target: Target, arguments: Any, call: str) -> Requested:
    requested = await Requested.of(context, target, arguments, call)
    await requested.approve(await requested.rules())
    return requested
