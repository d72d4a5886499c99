"""Finds runs by their words, their labels, their failures and the columns of their rows."""

import math
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from sealflow.activities.services import Services
from sealflow.flows.labels import MAX_LABELS, label_pairs, label_value, split_label
from sealflow.flows.scheduler.codes import RunStatus
from sealflow.flows.values import instant
from sealflow.service.access.callers import Caller
from sealflow.service.audit.traces import listed
from sealflow.service.replies.runs import RunList
from sealflow.service.runs.indexing import PROMPT_SECONDS, index_earlier_runs
from sealflow.service.runs.options import Moment, Options
from sealflow.store.runs.records import MAX_COUNTED, Runs
from sealflow.store.runs.terms import CAUSE, EFFECTS, ERROR_CODE, FAILED_NODE, WORD
from sealflow.store.runs.words import words_in

_MAX_SEARCHED_WORDS = 12


def _as_list(given: Any) -> Any:
    if isinstance(given, dict):
        return label_pairs(given)
    return [given] if isinstance(given, str) else given


def _searchable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it holds a line break or another control character")
    if len(set(words_in(text))) > _MAX_SEARCHED_WORDS:
        raise ValueError(f"search for at most {_MAX_SEARCHED_WORDS} words")
    return text.strip()


_Search = Annotated[str, Field(max_length=256), AfterValidator(_searchable)]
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
    search: _Search | None = Field(None, description="Words of the run's input or labels, or the start of its id.")
    failed_node: str | None = Field(None, description="The id of a node that failed in the run.")
    error_code: _Code | None = Field(None, description="The `reason`, `code` or `status` of a failure in the run.")
    cause: str | None = Field(None, pattern="^[0-9a-f]{16}$", description="That of a group of the overview's failures.")
    effects: Literal["undone", "standing"] | None = Field(None, description="What became of those that have an undo.")
    retried: bool | None = Field(None, description="Whether a retry or an undo has taken the run's place.")

    async def conditions(self, services: Services, tenant: str) -> dict[str, Any]:
        """Return the filter as arguments for `Runs`, once every run is indexed for it."""
        await self._index(services, tenant)
        return await self._conditions(services, tenant)

    async def _index(self, services: Services, tenant: str, seconds: float = math.inf) -> bool:
        failures = any((self.failed_node, self.error_code, self.cause))
        return await index_earlier_runs(services, tenant, failures=failures, words=bool(self.search), seconds=seconds)

    async def _conditions(self, services: Services, tenant: str) -> dict[str, Any]:
        named = {FAILED_NODE: self.failed_node, ERROR_CODE: self.error_code, CAUSE: self.cause, EFFECTS: self.effects}
        terms = [*map(split_label, self.label), *((name, value) for name, value in named.items() if value is not None)]
        ids = self.id if "id" in self.model_fields_set else None
        wanted = {
            **self.model_dump(include={"status", "workflow_id", "flow_name", "started_by", "retried"}),
            "since": self.since and instant(self.since),
            "until": self.until and instant(self.until),
            "id": ids,
            "terms": terms,
        }
        if self.search:
            words = [(WORD, word) for word in dict.fromkeys(words_in(self.search))]
            like = [one for one in await services.runs.ids_like(tenant, self.search) if ids is None or one in ids]
            wanted["any_of"] = [{"terms": [*terms, *words]}] * bool(words) + [{"id": like}] * bool(like)
        return wanted


class RunQuery(RunFilter):
    limit: int = Field(20, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)
    cursor: int | None = Field(None, ge=0, lt=2**62, description="The `next_cursor` of the page before.")
    partial: bool = Field(False, description="Do not wait until all runs of an earlier release are indexed.")

    async def conditions_so_far(self, services: Services, tenant: str) -> tuple[dict[str, Any], bool]:
        """Return the conditions, and whether every run is indexed for them."""
        is_complete = await self._index(services, tenant, PROMPT_SECONDS if self.partial else math.inf)
        return await self._conditions(services, tenant), is_complete


async def find_runs(services: Services, caller: Caller, query: RunQuery, **fixed: Any) -> RunList:
    """Return a page of the runs that the caller sees, newest first."""
    wanted, is_complete = await query.conditions_so_far(services, caller.tenant)
    runs, total = await Runs(services.database, caller.visibility(services.database)).page(
        caller.tenant, limit=query.limit, offset=query.offset, cursor=query.cursor, **(wanted | fixed)
    )
    return {
        "executions": await listed(services, caller.tenant, runs),
        "total": total,
        "total_capped": total == MAX_COUNTED,
        "limit": query.limit,
        "offset": query.offset,
        "next_cursor": runs[-1].key if len(runs) == query.limit else None,
        "incomplete": not is_complete,
    }
