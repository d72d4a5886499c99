"""Sets a tenant's policy, and tries one on an effect."""

import asyncio
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from sealflow.activities.registry import Registry
from sealflow.activities.services import Services
from sealflow.flows.errors import Conflict, SealflowError, did_you_mean
from sealflow.service.access.administration import administer, retry_on_conflict
from sealflow.service.access.callers import Caller
from sealflow.service.replies.policies import PolicyVerdict, RuleOutcome
from sealflow.store.db.database import Write
from sealflow.store.governance.policies import FRESH_SECONDS, PolicyVersion, save_policy
from sealflow.tracing.lines import timestamp
from sealflow.tracing.policies.conditions import InvalidPolicy, Target
from sealflow.tracing.policies.rules import Match, Policy, all_of, read_policy


async def checked_policy(text: str, registry: Registry) -> Policy:
    """Read a policy, and refuse a rule that would seem to guard what never passes the gate for effects."""
    try:
        policy = await asyncio.to_thread(read_policy, text)
    except InvalidPolicy as error:
        raise SealflowError(str(error)) from None
    for rule in policy.rules:
        for pattern in all_of(rule.node_type) if rule.is_for_nodes else ():
            for name, kind in registry.node_types.items():
                if fnmatchcase(name, pattern) and not kind.may_act:
                    raise SealflowError(
                        f"the rule '{rule.name}' covers the node type '{name}', which has no effect of its own: "
                        "name only types that act, or a tool, host or model"
                    )
    return policy


def misspellings(policy: Policy, registry: Registry) -> Iterator[str]:
    """A misspelt name would guard nothing. It cannot be refused, as another process may have that very name."""
    for rule in policy.rules:
        named = ("tool", rule.tool, registry.tools), ("node type", rule.node_type, registry.node_types)
        for noun, names, known in named:
            for name in all_of(names):
                if not any(fnmatchcase(one, name) for one in known) and (fix := did_you_mean(name, known, "")):
                    yield f"the rule '{rule.name}' names the {noun} '{name}', which is not registered: {fix}"


async def set_policy(services: Services, caller: Caller, text: str, policy: Policy, base: int | None) -> PolicyVersion:
    """Save a new version. Once this returns, every process goes by it."""

    async def save(guard: Write) -> PolicyVersion:
        latest = next(iter(await services.policies.versions(caller.tenant, limit=1)), None)
        if latest and latest.text == text:
            return latest
        number = latest.version if latest else 0
        if base not in (None, number):
            raise Conflict(f"the policy has been changed meanwhile, and is now at version {number}: load it again")
        new = PolicyVersion(number + 1, text, policy.digest, caller.user_id, timestamp())
        details = {"version": new.version, "digest": new.digest}
        await administer(services, caller, "policy.set", details, guard, partial(save_policy, caller.tenant, new))
        return new

    saved = await retry_on_conflict(services, caller.tenant, save)
    await asyncio.sleep(FRESH_SECONDS)
    return saved


def verdict_on(policy: Policy, target: Target, arguments: Any, registry: Registry) -> PolicyVerdict:
    outcomes = list(map(_outcome, policy.matches(target, arguments)))
    is_refused = any(one["verdict"] == "refused" for one in outcomes)
    return {
        "verdict": "refused" if is_refused else "approval" if outcomes else "allowed",
        "rules": outcomes,
        "warnings": list(misspellings(policy, registry)),
    }


def _outcome(match: Match) -> RuleOutcome:
    name, required = match.rule.name, match.rule.require
    if match.refusal or not required:
        return {"rule": name, "verdict": "refused", "reason": match.refusal or ""}
    who = ", ".join([*required.approvers, *(f"the group {group}" for group in required.approver_groups)])
    count = required.required_count
    approvals = f"{count} {'signed ' * required.signed}approval{'s' * (count > 1)}"
    reason = f"the rule '{name}' asks for {approvals} from {who or 'any approver'}"
    return {"rule": name, "verdict": "approval", "reason": reason}
