"""Finds runs by their labels, their failures and the columns of their rows."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from sealflow.activities.services import Services
from sealflow.flows.errors import NotFound
from sealflow.flows.labels import MAX_LABELS, label_pairs, label_value, split_label
from sealflow.flows.scheduler.codes import RunStatus
from sealflow.flows.values import instant
from sealflow.service.access.callers import Caller
from sealflow.service.audit.traces import events_of, listed
from sealflow.service.replies.runs import RunList
from sealflow.service.runs.options import Moment, Options
from sealflow.store.db.database import Transaction
from sealflow.store.journal.compiled_flows import IntegrityError
from sealflow.store.removal.derived_runs import ErasedMeanwhile, Source, copying_lock
from sealflow.store.runs.records import MAX_COUNTED, RunRecord, Runs
from sealflow.store.runs.terms import EFFECTS, ERROR_CODE, FAILED_NODE, FAILURE_TYPES, note_indexed, unindexed_runs

_INDEXED_AT_ONCE = 32


def _as_list(given: Any) -> Any:
    if isinstance(given, dict):
        return label_pairs(given)
    return [given] if isinstance(given, str) else given


_Label = Annotated[str, AfterValidator(lambda pair: "=".join(split_label(pair)))]
_Code = Annotated[str, BeforeValidator(label_value, json_schema_input_type=str | int)]


class RunFilter(Options):
    """Which runs are meant. A run must match every field that is given."""

    status: RunStatus | None = None
    workflow_id: str | None = None
    flow_name: str | None = None
    started_by: str | None = None
    since: Moment | None = Field(None, description="Started at or after this. Without an offset it is UTC.")
    until: Moment | None = Field(None, description="Started before this.")
    label: Annotated[list[_Label], BeforeValidator(_as_list)] = Field(
        [], max_length=MAX_LABELS, description="`name=value`. With several, a run must have them all."
    )
    id: Annotated[list[str], BeforeValidator(_as_list)] = Field([], max_length=1000, description="Any of these runs.")
    failed_node: str | None = Field(None, description="The id of a node that failed in the run.")
    error_code: _Code | None = Field(None, description="The `reason`, `code` or `status` of a failure in the run.")
    effects: Literal["undone", "standing"] | None = Field(None, description="What became of those that have an undo.")
    retried: bool | None = Field(None, description="Whether a retry or an undo has taken the run's place.")

    async def conditions(self, services: Services, tenant: str) -> dict[str, Any]:
        """Return the filter as arguments for `Runs`."""
        failures = [(FAILED_NODE, self.failed_node), (ERROR_CODE, self.error_code)]
        if failures := [(name, value) for name, value in failures if value is not None]:
            await _index_earlier_runs(services, tenant)
        return {
            **self.model_dump(include={"status", "workflow_id", "flow_name", "started_by", "retried"}),
            "since": self.since and instant(self.since),
            "until": self.until and instant(self.until),
            "id": self.id if "id" in self.model_fields_set else None,
            "terms": [*map(split_label, self.label), *failures, *([(EFFECTS, self.effects)] if self.effects else [])],
        }


class RunQuery(RunFilter):
    limit: int = Field(20, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)
    cursor: int | None = Field(None, ge=0, lt=2**62, description="The `next_cursor` of the page before.")


async def find_runs(services: Services, caller: Caller, query: RunQuery, **fixed: Any) -> RunList:
    """Return a page of the runs that the caller sees, newest first."""
    wanted = await query.conditions(services, caller.tenant) | fixed
    runs, total = await Runs(services.database, caller.visibility(services.database)).page(
        caller.tenant, limit=query.limit, offset=query.offset, cursor=query.cursor, **wanted
    )
    return {
        "executions": await listed(services, caller.tenant, runs),
        "total": total,
        "total_capped": total == MAX_COUNTED,
        "limit": query.limit,
        "offset": query.offset,
        "next_cursor": runs[-1].key if len(runs) == query.limit else None,
    }


async def _index_earlier_runs(services: Services, tenant: str) -> None:
    while runs := await unindexed_runs(services.database, tenant, _INDEXED_AT_ONCE):
        await asyncio.gather(*map(partial(_index, services), runs))


async def _index(services: Services, run: RunRecord) -> None:
    source, failures = await Source.of(services.database, run), []
    with suppress(IntegrityError, NotFound):
        failures = [event async for event in events_of(services, run, ["output"]) if event["type"] in FAILURE_TYPES]

    def commit(transaction: Transaction) -> None:
        source.check_unchanged(transaction)
        note_indexed(run, failures if source.erasures else [], transaction)

    with suppress(ErasedMeanwhile):  # The run is then read again.
        await services.database.write(commit, locks=copying_lock(run))
