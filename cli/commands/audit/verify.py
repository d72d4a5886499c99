from argparse import SUPPRESS
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sealflow.cli.arguments import DONE, FAILED, Arguments, Commands
from sealflow.cli.trust import (
    add_approvers_option,
    add_key_option,
    add_policy_option,
    chosen_approvers,
    chosen_policy,
    reading,
    trusted_keys,
)

if TYPE_CHECKING:
    from typing import BinaryIO

    from sealflow.tracing.approvers.key_list import ApproverKeys
    from sealflow.tracing.keys import Trusted
    from sealflow.tracing.policy_check import PolicyCheck
    from sealflow.tracing.verifier import Verified

Check = Callable[["BinaryIO", str], dict[str, Any]]
"""Given a verified trace and its tenant, returns what it adds to the verdict."""


def register(commands: Commands) -> None:
    parser = commands.add("verify", verify_traces, app=True, tenant=False)
    parser.add_argument("traces", nargs="+", type=Path, metavar="TRACE")
    add_key_option(parser)
    add_policy_option(parser)
    add_approvers_option(parser)
    about = "also check that the run followed its flow"
    parser.add_argument("--replay", action="store_true", help=SUPPRESS if commands.standalone else about)
    parser.add_argument("--allow-redacted", action="store_true", help="accept a trace with redacted events")
    parser.add_argument("--allow-open", action="store_true", help="accept the trace of a run that had not ended")
    about = "accept a replay that could not confirm a node's time-out, or does not know its type"
    parser.add_argument("--allow-unchecked", action="store_true", help=SUPPRESS if commands.standalone else about)
    parser.add_argument("--tenant", help="demand this tenant")
    parser.add_argument("--flow-digest", type=str.lower, metavar="HEX", help="demand this flow")
    parser.add_argument("--json", action="store_true", help="print a JSON object for each trace, one to a line")


def verify_traces(arguments: Arguments) -> int:
    """Check signed traces, offline."""
    import json

    if arguments.replay and arguments.standalone:
        arguments.refuse("replay needs the engine: install sealflow, and run `sealflow verify --replay`")
    trusted, checks = trusted_keys(arguments), _checks(arguments)
    if arguments.replay:
        from sealflow.cli.apps import import_apps

        import_apps(arguments.app)
    status = DONE
    for path in arguments.traces:
        with reading(path, twice=arguments.replay or bool(checks)) as file:
            verdict = {"file": str(path)} | _verify_one(file, trusted, checks, arguments)
        if arguments.json:
            print(json.dumps(verdict))
        else:
            _print_verdict(verdict)
        status = status if verdict["valid"] else FAILED
    return status


def _checks(arguments: Arguments) -> list[Check]:
    keys, policy = chosen_approvers(arguments), chosen_policy(arguments)
    checks: list[Check] = [partial(_signatures, keys)] if keys else []
    if policy:
        from sealflow.tracing.policy_check import PolicyCheck

        check_of = cache(lambda tenant: PolicyCheck(policy, keys.prover(tenant) if keys else None))
        checks.append(lambda file, tenant: _against_policy(file, check_of(tenant)))
    return checks


def _verify_one(file: "BinaryIO", trusted: "Trusted", checks: Sequence[Check], arguments: Arguments) -> dict[str, Any]:
    from sealflow.tracing import InvalidTrace, verify

    try:
        found = verify(
            file,
            trusted,
            allow_redacted=arguments.allow_redacted,
            allow_open=arguments.allow_open,
            tenant=arguments.tenant,
            flow_digest=arguments.flow_digest,
        )
        verdict = {"valid": True} | found.to_json() | (_replay(file, found, arguments) if arguments.replay else {})
        for check in checks:
            verdict |= check(file, found.seal.tenant_id)
        return verdict
    except InvalidTrace as error:
        return {"valid": False, "check": error.check, "event": error.event, "error": str(error)}


def _signatures(keys: "ApproverKeys", file: "BinaryIO", tenant: str) -> dict[str, Any]:
    from sealflow.tracing import read_events
    from sealflow.tracing.approvers.checking import SignatureCheck

    file.seek(0)
    check = SignatureCheck(keys)
    faults = list(check.faults(tenant, read_events(file)))
    found = {"votes": check.counts | {"faults": faults}}
    if not faults:
        return found
    error = f"signatures: the seal is valid, and {len(faults)} vote(s) are not proven to be their approvers' own"
    return found | {"valid": False, "check": "signatures", "error": error}


def _against_policy(file: "BinaryIO", check: "PolicyCheck") -> dict[str, Any]:
    from sealflow.tracing import read_events
    from sealflow.tracing.effects import effects_of

    file.seek(0)
    effects = effects_of(read_events(file), check.policy.node_types)
    breaches = [
        {"rule": breach.rule, "event": breach.effect.seq, "node": breach.effect.node, "error": str(breach)}
        for breach in check.breaches(effects)
    ]
    found = {"policy": {"digest": check.policy.digest, "effects": len(effects), "breaches": breaches}}
    if not breaches:
        return found
    error = f"policy: the seal is valid, and the policy is breached {len(breaches)} time(s)"
    return found | {"valid": False, "check": "policy", "event": breaches[0]["event"], "error": error}


def _replay(file: "BinaryIO", found: "Verified", arguments: Arguments) -> dict[str, Any]:
    from sealflow.cli.offline import run_offline
    from sealflow.replay.replaying import NotChecked, replay

    file.seek(0)
    try:
        replayed = run_offline(arguments, lambda resources: replay(file, found, resources))
    except NotChecked as error:
        return {"valid": None, "check": "replay", "error": f"the seal is valid, but replay is not possible: {error}"}
    if replayed.inconclusive_reason and not arguments.allow_unchecked:
        cause = f"the seal is valid, but replay cannot confirm all of it: {replayed.inconclusive_reason}"
        refusal = f"{cause}. --allow-unchecked accepts that"
        return {"valid": None, "check": "replay", "error": refusal, "replay": vars(replayed)}
    return {"replay": vars(replayed)}


def _print_verdict(verdict: dict[str, Any]) -> None:
    from sealflow.cli.output import plain, say

    if not verdict["valid"]:
        say(f"{verdict['file']}: {'NOT CHECKED' if verdict['valid'] is None else 'NOT VALID'}: {verdict['error']}")
        for fault in verdict.get("votes", {}).get("faults", ()):
            say(f"  NOT PROVEN: {fault}")
        for breach in verdict.get("policy", {}).get("breaches", ()):
            say(f"  BREACH: {breach['error']}")
        return
    replayed = verdict.get("replay")
    lines = [
        "{file}: valid, and replayed in part" if replayed and replayed["unchecked"] else "{file}: valid",
        "  tenant {tenantId}, run {executionId}, {eventCount} events, key {keyId}",
        "  flow {flowDigest}",
        "  outcome {outcome}, seal {state}, {redacted} events redacted",
    ]
    print(plain("\n".join(lines).format_map(verdict | {"outcome": verdict["outcome"] or "none yet"})))
    if votes := verdict.get("votes"):
        from sealflow.tracing.approvers.checking import summary

        print(f"  {summary(votes)}")
    if policy := verdict.get("policy"):
        print(f"  policy {policy['digest'][:16]}: {policy['effects']} effects, and no breach")
    if replayed:
        print(f"  replay: {replayed['recomputed']} nodes recomputed, {replayed['recorded']} taken as recorded")
        for reason, count in replayed["unchecked"].items():
            print(plain(f"  not checked: the results of {count} nodes that {reason}"))
        for breach in replayed["breaches"]:
            print(plain(f"  BREACH: {breach}"))
