"""Checks effects against an auditor's own policy."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from sealflow.tracing.effects import UNRECORDED, Approval, Effect, Event
from sealflow.tracing.policies.rules import Match, Policy, Requirement


class Voter(NamedTuple):
    name: str
    groups: Collection[str]


Prover = Callable[[Effect, Event, Event], Voter | str]
"""Given an effect, a request and a vote, returns who has provably signed the vote, or else why nobody has."""


class Breach(NamedTuple):
    rule: str
    effect: Effect
    cause: str

    def __str__(self) -> str:
        effect = self.effect
        what = "it" if effect.target.via == UNRECORDED else f"'{effect.target.title}' at node '{effect.node}'"
        return f"{what} (event {effect.seq}) does not pass the rule '{self.rule}': {self.cause}"


class PolicyCheck:
    """One check serves all the runs of an export, so that it notices an approval that is used twice."""

    def __init__(self, policy: Policy, prove: Prover | None = None) -> None:
        self.policy, self._prove = policy, prove
        self._used_for: dict[str, object] = {}

    def breaches(self, effects: Iterable[Effect]) -> Iterator[Breach]:
        for effect in effects:
            if effect.target.via == UNRECORDED:
                unrecorded = "the release that began the run kept no record of its effects"
                yield from (Breach(rule.name, effect, unrecorded) for rule in self.policy.rules)
            elif self.policy.rules_for(effect.target, is_erased=effect.is_erased):
                for match in self.policy.matches(effect.target, effect.readable_arguments, is_erased=effect.is_erased):
                    if cause := self._fault(effect, match):
                        yield Breach(match.rule.name, effect, cause)

    def _fault(self, effect: Effect, match: Match) -> str | None:
        required = match.rule.require
        if effect.is_erased:
            return "it is erased, and so cannot be read"
        # An effect that has its approval passes whether the condition holds or not.
        cause = self._lack(effect, required) if required else "it is denied"
        return f"`{match.rule.when}` cannot be evaluated, as {match.undecided}" if cause and match.undecided else cause

    def _lack(self, effect: Effect, required: Requirement) -> str | None:
        voters: set[str] = set()
        objections: list[str] = []
        for approval in effect.approvals:
            if objection := self._objection_to(approval, effect):
                objections.append(objection)
                continue
            for vote in approval.votes:
                voter = self._voter(effect, approval.request, vote, required)
                if objection := voter if isinstance(voter, str) else _objection_to_voter(voter, effect, required):
                    objections.append(objection)
                elif isinstance(voter, Voter):
                    voters.add(voter.name)
        if len(voters) >= required.required_count:
            return None
        if not effect.approvals:
            return "it has no approval that is bound to its arguments"
        counted = f"it has {len(voters)} of {required.required_count} approvals"
        return ": ".join(filter(None, (counted, "; ".join(dict.fromkeys(objections)))))

    def _objection_to(self, approval: Approval, effect: Effect) -> str | None:
        request = approval.request
        if any("redacted" in event for event in (request, *approval.votes)) or effect.starters is None:
            return "its approval, or who started the run, is erased"
        if not approval.is_granted:
            return "its request was not approved"
        if (request.get("toolName"), request.get("arguments")) != (effect.target.title, effect.arguments):
            return "the approvers were shown other arguments"
        identity = effect.key or (effect.run_id, effect.seq)
        if self._used_for.setdefault(request["approvalId"], identity) != identity:
            return "its approval was already used for another effect"
        return None

    def _voter(self, effect: Effect, request: Event, vote: Event, required: Requirement) -> Voter | str:
        if required.signed and self._prove:
            return self._prove(effect, request, vote)
        if required.signed:
            return "a signature can be checked only with the approvers' keys"
        by = vote.get("by", {})
        return Voter(by["userId"], by.get("groups", ())) if by.get("userId") else "a vote has no name"


def _objection_to_voter(voter: Voter, effect: Effect, required: Requirement) -> str | None:
    if voter.name in (effect.starters or ()):
        return f"'{voter.name}' started the run"
    is_named = voter.name in required.approvers or not set(required.approver_groups).isdisjoint(voter.groups)
    if (required.approvers or required.approver_groups) and not is_named:
        objection = f"'{voter.name}' is not among those whom the rule names"
        if required.signed and required.approver_groups and not voter.groups:
            return f"{objection}, as your list of approvers' keys has no `groups=` after that name"
        return objection
    return None
