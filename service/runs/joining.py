"""Tells a request that is repeated from another one under the same id or key."""

from contextlib import aclosing
from hashlib import sha256
from typing import Any

from sealflow.activities.services import Services
from sealflow.flows.values import encode_sorted
from sealflow.service.audit.traces import events_of
from sealflow.store.runs.records import RunRecord


def facts_of(request: Any) -> dict[str, str]:
    """The fields of `execution_start` that identify a request."""
    return {"requestDigest": sha256(encode_sorted(request)).hexdigest()}


async def was_asked_otherwise(services: Services, run: RunRecord, facts: dict[str, str]) -> bool:
    if not facts or run.fault:
        return False
    async with aclosing(events_of(services, run)) as events:
        start = await anext(events)
    # An erased run, or one of an earlier release, has no digest.
    return any(start.get(name, fact) != fact for name, fact in facts.items())
