"""Checks the effects of an export against the auditor's own policy."""

from collections.abc import Iterator

from sealflow.tracing.ledger.checks import Check, ExportedRun, Finding
from sealflow.tracing.policy_check import PolicyCheck


class Breaches(Check):
    def __init__(self, check: PolicyCheck) -> None:
        self._check, self._effects, self._breaches = check, 0, 0

    def run(self, run: ExportedRun) -> Iterator[Finding]:
        effects = run.effects(self._check.policy.node_types)
        self._effects += sum(map(run.is_in_period, effects))
        # Effects outside the period are checked too, so that an approval which one of them has used is not used again.
        for breach in self._check.breaches(effects):
            if run.is_in_period(breach.effect):
                self._breaches += 1
                yield Finding("policy", str(breach), run.id)

    def summary(self) -> str:
        breaches = f"{self._breaches} breach(es)" if self._breaches else "no breach"
        return f"your policy {self._check.policy.digest[:16]}: {self._effects} effects, and {breaches}"
