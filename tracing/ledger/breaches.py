"""Checks the effects of an export against the auditor's own policy."""

from collections.abc import Iterator

from sealflow.tracing.ledger.checks import Check, ExportedRun, Finding
from sealflow.tracing.policy_check import PolicyCheck


class Breaches(Check):
    def __init__(self, check: PolicyCheck) -> None:
        self._check, self._effects, self._breaches = check, 0, 0
        self._idle = dict.fromkeys(rule.name for rule in check.policy.rules)

    def run(self, run: ExportedRun) -> Iterator[Finding]:
        effects = run.effects(self._check.policy.node_types)
        self._effects += sum(map(run.is_in_period, effects))
        for effect in effects if self._idle else ():
            for rule, _ in self._check.policy.rules_for(effect.target):
                self._idle.pop(rule.name, None)
        # Effects outside the period are checked too, so that an approval which one of them has used is not used again.
        for breach in self._check.breaches(effects):
            if run.is_in_period(breach.effect):
                self._breaches += 1
                yield Finding("policy", str(breach), run.id)

    def limits(self) -> Iterator[str]:
        """A rule with a misspelt name would otherwise pass for one that was obeyed."""
        if self._idle and self._effects:
            yield f"these rules of yours select no effect here, so check the names in them: {', '.join(self._idle)}"

    def summary(self) -> str:
        breaches = f"{self._breaches} breach(es)" if self._breaches else "no breach"
        return f"your policy {self._check.policy.digest[:16]}: {self._effects} effects, and {breaches}"
