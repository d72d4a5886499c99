"""Reads a sealed run on which a new one is to build: a fork, a retry or an undo."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from sealflow.activities.services import Services
from sealflow.flows.errors import Conflict, Forbidden
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.approvals import starters_of
from sealflow.flows.scheduler.events.forks import ExecutionForked
from sealflow.flows.triggers.config import TRIAL
from sealflow.replay.parents import Parent
from sealflow.replay.upgrading import upgraded
from sealflow.service.access.callers import Caller
from sealflow.service.audit.large_reads import turn_to_read
from sealflow.service.audit.traces import events_of
from sealflow.store.access.visibility import LIMITED, flows_in, hold_flows
from sealflow.store.db.database import Write
from sealflow.store.db.locks import needs
from sealflow.store.removal.derived_runs import Source, copying_lock
from sealflow.store.runs.continuations import Continuation, note_child
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.seal import SignedExecutionTrace

_HEADING = ("seq", "type", "executionId", "timestamp", "semantics", "release", "flowDigest", "salt")
_REQUEST = ("input", "startedBy", "trigger", "requestDigest", "retryOf", "startAt")
_OWN = frozenset((*_HEADING, *_REQUEST, "nonce", "code", "earlierCode", "mutatingTools", "warnings", LIMITED))
"""These fields of `execution_start` belong to one run. Its child inherits the rest, such as the pinned flows."""


@dataclass(frozen=True)
class StoredParent:
    """A parent's journal, and what its child's acceptance takes from the store."""

    services: Services
    run: RunRecord
    folded: Parent
    source: Source
    held: Collection[Any]
    """The saved flows that it ran."""

    async def flow(self, digest: str | None = None) -> Flow:
        """The parent's flow, or one that it called, as this release runs it."""
        stored = await self.services.flows.get(self.run.tenant, digest or self.run.flow_digest)
        return upgraded(stored, self.folded.state.start["semantics"], self.services.registry.node_types)

    @property
    def forked(self) -> ExecutionForked:
        content_hash = SignedExecutionTrace.parse(self.run.seal or b"").content_hash
        return {"type": "execution_forked", "parentId": self.run.id, "parentContentHash": content_hash}

    async def facts(self, without: Collection[str] = ()) -> dict[str, Any]:
        """The fields that the child's `execution_start` inherits."""
        start = self.folded.state.start
        facts = {name: fact for name, fact in start.items() if name not in _OWN and name not in without}
        facts |= {"earlierStarters": starters_of(start), "keySalt": start.get("keySalt", start["nonce"])}
        if pins := facts.get("subflows"):
            put = partial(self.services.flows.put, self.run.tenant)
            facts["subflows"] = {name: (await put(await self.flow(digest))).digest for name, digest in pins.items()}
        return facts

    def writes(self, run_id: str, continuation: Continuation | None = None) -> list[Write]:
        holding = partial(hold_flows, self.run.tenant, run_id, self.held)
        noting = needs(copying_lock(self.run))(partial(note_child, self.run, continuation))
        return [self.source.check_unchanged, noting, holding]


async def check_may_build_on(services: Services, caller: Caller, run: RunRecord) -> Collection[Any]:
    """Raise unless the caller may start a child of this run. Returns the saved flows that it ran."""
    if run.workflow_id is None or run.trigger_type == TRIAL:
        caller.require("editor")  # Only an editor may start such a flow.
    if run.seal is None:
        raise Conflict(run.fault or f"run '{run.id}' has not ended: wait for it, or cancel it first")
    held = await flows_in(services.database, run.key)
    if await caller.visibility(services.database).hidden_among(held):
        raise Forbidden(f"run '{run.id}' ran a flow that is now hidden from you: ask its creator to share it")
    return held


@asynccontextmanager
async def reading_parent(services: Services, caller: Caller, run: RunRecord) -> AsyncIterator[StoredParent]:
    held = await check_may_build_on(services, caller, run)
    source, folded = await Source.of(services.database, run), Parent(services.registry)
    async with turn_to_read(services, run):
        try:
            async for event in events_of(services, run):
                if "flowDigest" in event:
                    folded.state.flows[event["flowDigest"]] = await services.flows.get(run.tenant, event["flowDigest"])
                folded.take(event)
            yield StoredParent(services, run, folded, source, held)
        finally:
            folded.state.release()
