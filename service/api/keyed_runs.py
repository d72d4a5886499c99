"""A request that starts a run under an idempotency key joins an earlier run only if it asks for the same thing.

The run's first event holds a digest of its request, so the two commit together and are kept for equally long.
"""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from sealflow.flows.errors import Conflict
from sealflow.flows.model import Flow
from sealflow.service.api.routing import Call
from sealflow.service.runs.joining import facts_of, was_asked_otherwise
from sealflow.service.runs.runtime import Origin
from sealflow.store.runs.records import RunRecord


def request_facts(call: Call, asked: Any, *, is_keyed: bool) -> dict[str, str]:
    """Return the request's digest for `execution_start`. The query is left out, as it only shapes the reply."""
    if not is_keyed:
        return {}
    body = asked.model_dump(exclude_defaults=True) if isinstance(asked, BaseModel) else asked
    return facts_of([call.request.url.path, body])


def has_keyed_id(call: Call, run_id: str | None) -> bool:
    """Whether the run's id comes from the idempotency key. An id that the caller chose always joins its run."""
    return run_id is not None and run_id == call.run_id


async def check_same_request(call: Call, run: RunRecord, facts: dict[str, str]) -> None:
    """Raise if the run was started by a different request.

    Call this after the start, as either request may be first.
    """
    if await was_asked_otherwise(call.services, run, facts):
        raise Conflict("this idempotency key was used for another request: use a new one")


async def start_once(
    call: Call, asked: Any, flow: Flow, run_input: Any, origin: Origin, *, is_keyed: bool = False
) -> RunRecord:
    """Start a run, or join the run of the same key and request. Set `is_keyed` if the key is not in the header."""
    facts = request_facts(call, asked, is_keyed=is_keyed or has_keyed_id(call, origin.run_id))
    run = await call.runtime.start(call.caller, flow, run_input, replace(origin, facts=origin.facts | facts))
    await check_same_request(call, run, facts)
    return run
