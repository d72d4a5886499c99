"""Masks the output that a person states for an effect, as it would have been masked had the effect given it."""

from collections.abc import Iterator
from typing import Any

from sealflow.activities.masking import Masker, RunSecrets
from sealflow.activities.registry import Registry
from sealflow.flows.scheduler.state import Activation
from sealflow.flows.values import encode
from sealflow.service.runs.parents import StoredParent
from sealflow.store.db.database import Transaction
from sealflow.store.removal.derived_runs import copying_lock


async def masked_output(parent: StoredParent, activation: Activation, call: str, output: Any) -> Any:
    """The hidden values are stored with the parent, from which its retry inherits them like any other."""
    services = parent.services
    secrets = RunSecrets(services.vault, parent.run)
    masker = Masker(secrets)
    masker.notice(output)
    masker.declare(output, _sensitive_paths(activation, call, services.registry))
    masked = masker.data(output)
    if saving := secrets.saving(secrets.unsaved_in(encode(masked))):

        def commit(transaction: Transaction) -> None:
            for write in (parent.source.check_unchanged, *saving):
                write(transaction)

        await services.database.write(commit, locks=copying_lock(parent.run))
    return masked


def _sensitive_paths(activation: Activation, call: str, registry: Registry) -> Iterator[str]:
    yield from activation.node.sensitive
    for name in [activation.units[call].opened["name"]] if call else activation.node.tools:
        if tool := registry.tools.get(name):
            yield from tool.sensitive
