"""Reads a run back out of the store: as a trace file, and as a summary."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Sequence
from datetime import datetime
from typing import cast

import msgspec

from sealflow.activities.engine.folding import checked_pages, lines_of
from sealflow.activities.services import Services
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.appending import whole_output
from sealflow.flows.scheduler.codes import RunStatus
from sealflow.flows.scheduler.run_state import OUTCOMES, SEMANTICS, RunState
from sealflow.flows.scheduler.state import Event
from sealflow.flows.values import LARGE_BYTES, decode, decode_in_steps, encode_within
from sealflow.service.audit.large_reads import turn_to_read
from sealflow.service.audit.spilling import Spill, Spilled
from sealflow.service.replies.requests import AnyRequest
from sealflow.service.replies.runs import (
    BriefOutcome,
    ContinuedBy,
    ListedRun,
    NodeCount,
    NodeOutcome,
    NodeStatus,
    RunHeading,
    RunInput,
    RunOutcome,
    RunSummary,
)
from sealflow.service.replies.triggers import Awaited
from sealflow.service.replies.usage import Spending
from sealflow.store.errors import IntegrityError
from sealflow.store.journal.sizes import is_large_page
from sealflow.store.models.usage import Usage, Usages
from sealflow.store.runs.continuations import Continuation, continuations_of
from sealflow.store.runs.records import RunRecord
from sealflow.store.runs.requests import Request, Requests
from sealflow.store.runs.terms import labels_of
from sealflow.store.triggers.awaited import awaited_in
from sealflow.supervision.large_values import aside_if
from sealflow.tracing.collector import TraceCollector

NODE_STATUS: dict[str, NodeStatus] = {
    "node_complete": "completed",
    "node_error": "failed",
    "node_fallback": "failed_with_fallback",
}
_INPUT_BYTES = 4 * 1024 * 1024
"""The total size of the node inputs that one summary shows. Small inputs are shown even beyond it."""
_SMALL_INPUT_BYTES = 1024
_EVENTS_PER_TURN = 100
"""A reader lets other tasks run after this many."""
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


async def trace_of(services: Services, run: RunRecord) -> AsyncIterator[bytes]:
    """Yield the trace file, in pieces. A run that has not ended gets an `open` seal over its events so far."""
    if run.fault:
        raise IntegrityError(run.fault)
    # A busy run goes on while this is read. The digests and the count come from one query, so they match.
    digests, count = await services.journal.extent(run)
    for digest in digests:
        yield (await services.flows.get(run.tenant, digest)).attachment + b"\n"
    collector = TraceCollector(run.tenant, run.id)
    async for page in checked_pages(services, run, collector, count):
        parts = [part for chunk in page for part in (chunk.lines, b"\n")]
        yield await aside_if(is_large_page(page), b"".join, parts)
    yield (run.seal or collector.seal(services.keys, final=False).line()) + b"\n"


async def events_of(
    services: Services, run: RunRecord, without: Collection[str] = (), spill: Spill | None = None
) -> AsyncGenerator[Event, None]:
    """A run's events. Large ones lack the fields named in `without`, which are not parsed.

    With a `spill`, the outputs of a large run's nodes are `Spilled`.
    """
    async for page in checked_pages(services, run, TraceCollector(run.tenant, run.id)):
        for number, line in enumerate(lines_of(page), 1):
            if len(line) > LARGE_BYTES:
                yield await aside_if(True, _parse_by_field, line, without, spill)
            elif spill and b'"type":"node_complete"' in line:
                yield _parse_by_field(line, (), spill)
            else:
                yield decode(line)
            if number % _EVENTS_PER_TURN == 0:
                await asyncio.sleep(0)


def _parse_by_field(line: bytes, without: Collection[str], spill: Spill | None) -> Event:
    event: Event = {}
    for name, data in _decode_fields(line).items():
        if name == "output" and event["type"] == "node_complete" and spill and (spilled := spill.take(data)):
            event[name] = spilled
        elif name not in without:
            event[name] = decode_in_steps(bytes(data)) if len(data) > LARGE_BYTES else decode(data)
    return event


async def waiting_for(services: Services, run: RunRecord, wanted: str | None = None) -> list[AnyRequest]:
    """Return the first 100 of a run's open requests, or of those whose id or node is `wanted`."""
    return [] if run.ended_at else [*map(request_info, await Requests(services.database).open_in(run, wanted))]


async def all_awaited(services: Services, run: RunRecord) -> list[Awaited]:
    """Return a run's open requests, and then the events that it waits for."""
    return [*await waiting_for(services, run), *await awaited_in(services.database, run)]


async def continued_by(services: Services, run: RunRecord) -> ContinuedBy | None:
    return _continued_by((await continuations_of(services.database, [run])).get(run.key))


def _continued_by(child: Continuation | None) -> ContinuedBy | None:
    return {"id": child.id, "kind": child.kind} if child else None


def request_info(request: Request) -> AnyRequest:
    return cast(AnyRequest, request.describe())


def spending_of(used: Usage) -> Spending:
    known = round(used.cost, 12)
    return {
        "cost": None if used.unpriced or 0 < used.calls == used.unmetered else known,
        "usage": {
            "calls": used.calls,
            "prompt_tokens": used.prompt_tokens,
            "completion_tokens": used.completion_tokens,
            "total_tokens": used.tokens,
            "known_cost": known,
            "unpriced_calls": used.unpriced,
            "unmetered_calls": used.unmetered,
        },
    }


def heading_of(run: RunRecord) -> RunHeading:
    """Return the fields of a run that are known without reading its journal."""
    elapsed = run.ended_at and datetime.fromisoformat(run.ended_at) - datetime.fromisoformat(run.started_at)
    return {
        "id": run.id,
        "workflow_id": run.workflow_id,
        "version_id": run.version_id,
        "flow_name": run.flow_name,
        "flow_digest": run.flow_digest,
        "trigger_type": run.trigger_type,
        "status": cast(RunStatus, run.status),
        "started_by": run.started_by,
        "started_at": run.started_at,
        "completed_at": run.ended_at,
        "execution_time_ms": None if isinstance(elapsed, str | None) else round(elapsed.total_seconds() * 1000),
    }


def _input_in(start: Event) -> RunInput:
    return {"input": start.get("input"), "trigger_data": start.get("triggerData")}


def _outcome_in(run: RunRecord, last: Event) -> RunOutcome:
    ending = last if run.ended_at and last.get("type") in OUTCOMES else {}
    error = run.fault or ending.get("error")
    return {"output": ending.get("output"), "error": error, "error_node_id": ending.get("errorNodeId")}


async def brief_of(services: Services, run: RunRecord) -> BriefOutcome:
    """Return how a run stands. For one that has just ended in this process, that takes no read."""
    needs_journal = run.ended_at and not run.ending
    outcome = await summary_of(services, run) if needs_journal else _outcome_in(run, run.ending or {})
    return {
        "id": run.id,
        "status": cast(RunStatus, run.status),
        "output": outcome["output"],
        "error": outcome["error"],
        "error_node_id": outcome["error_node_id"],
        "waiting_for": await all_awaited(services, run),
    }


async def listed(services: Services, tenant: str, runs: Sequence[RunRecord]) -> list[ListedRun]:
    """Return the row that a list shows for each run. `omitted` names the values that are too large to include."""
    usages = await Usages(services.database).of_runs(runs)
    outer = await services.runs.first_and_last_events(tenant, [run for run in runs if not run.fault])
    children = await continuations_of(services.database, runs)
    rows: list[ListedRun] = []
    for run, used, labels in zip(runs, usages, await labels_of(services.database, runs), strict=True):
        start, last = outer.get(run.key, ({}, {}))
        omitted = [] if start or run.fault else ["input"]
        if run.seal and not last:
            omitted += ["output"] if run.status == "completed" else ["output", "error"]
        rows.append(
            {
                **heading_of(run),
                **_input_in(start),
                **_outcome_in(run, last),
                **spending_of(used),
                "labels": labels,
                "continued_by": _continued_by(children.get(run.key)),
                "omitted": omitted,
            }
        )
    return rows


class _SummaryBuilder:
    """Folds a run's events into the data of its summary."""

    def __init__(self) -> None:
        # The journal does not repeat a node's input, so it is recomputed by folding the scheduler's state.
        self._state: RunState | None = RunState(forgets_ended=True)
        self.start: Event = {}
        self.last: Event = {}
        self.nodes: dict[str, NodeOutcome] = {}
        self.current: str | None = None
        self.warning: str | None = None
        self.called_models = False

    def add(self, event: Event, flow: Flow | None) -> None:
        """Fold the next event. `flow` is the flow that the event names, if any."""
        kind, self.last = event["type"], event
        if kind == "execution_start":
            self.start = event
            if event["semantics"] > SEMANTICS:
                self._state = None  # A newer release's run can be shown, but not folded.
        elif kind in NODE_STATUS:
            activation = self._state and self._state.activation(event)
            if activation and activation.node.takes_turns and isinstance(event.get("output"), Spilled):
                event["output"] = event["output"].value()  # It may hold only what is appended to a variable.
            output = event.get("output", event.get("fallbackResult"))
            self.nodes[event["nodeId"]] = {
                "status": NODE_STATUS[kind],
                "nodeType": event["nodeType"],
                "input": activation and activation.input,
                "output": whole_output(activation, output, event["seq"])[0] if activation else output,
                "error": event.get("error"),
                "duration": event.get("executionTimeMs"),
            }
        elif kind in ("node_start", "node_resume"):
            self.current, self.warning = event["nodeId"], None
        elif kind == "execution_stalled":
            self.warning = f"it needs {event.get('needs')} to go on: start a server or worker with --app"
        elif kind == "model_usage":
            self.called_models = True
        if self._state:
            if flow:
                self._state.flows[event["flowDigest"]] = flow
            self._state.apply(event)

    def release(self) -> None:
        if self._state:
            self._state.release()


def _bound_inputs(nodes: Collection[NodeOutcome], room: int) -> None:
    """Omit node inputs beyond `room` bytes, as one large output may be the input of a thousand nodes."""
    sizes: dict[int, int] = {}
    for node in nodes:
        if isinstance(node["input"], Spilled):
            size: int | None = node["input"].size
        else:
            size = sizes.get(id(node["input"]))
        if size is None:
            data = encode_within(node["input"], max(room, _SMALL_INPUT_BYTES))
            size = sizes[id(node["input"])] = _INPUT_BYTES + 1 if data is None else len(data)
        if size > max(room, _SMALL_INPUT_BYTES):
            node["omitted"] = ["input"]
        else:
            room -= size
    for node in nodes:
        if "omitted" in node:
            node["input"] = None


async def has_just_stalled(services: Services, run: RunRecord) -> bool:
    """Whether the run's summary may have a `warning`. This reads only the last commit."""
    if run.status != "waiting" or run.fault:
        return False
    _, count = await services.journal.extent(run)
    return any(b'"execution_stalled"' in chunk.lines for chunk in await services.journal.read(run, count - 1))


async def summary_of(services: Services, run: RunRecord) -> RunSummary:
    """Return a run with its input, its outcome, and the last result of each node.

    In a large run, a node's input and output may be `Spilled`.
    """
    builder, heading, count = _SummaryBuilder(), heading_of(run), NodeCount()
    nodes = builder.nodes
    if not run.fault:
        async with turn_to_read(services, run) as is_large:
            async for event in events_of(services, run, spill=Spill() if is_large else None):
                digest = event.get("flowDigest")
                builder.add(event, await services.flows.get(run.tenant, digest) if digest else None)
        builder.release()
        flow = await services.flows.get(run.tenant, run.flow_digest)
        count["total_nodes"] = sum(1 for _ in flow.graph.all_nodes())
    _bound_inputs(nodes.values(), _INPUT_BYTES)
    used = await Usages(services.database).by_node(run) if builder.called_models or run.fault else {}
    for node_id in used.keys() & nodes.keys():
        nodes[node_id] = {**nodes[node_id], **spending_of(used[node_id])}
    return {
        **heading,
        **count,
        **_input_in(builder.start),
        **_outcome_in(run, builder.last),
        **spending_of(Usage.total(used.values())),
        "labels": (await labels_of(services.database, [run]))[0],
        "waiting_for": await all_awaited(services, run),
        "retry_of": builder.start.get("retryOf"),
        "continued_by": await continued_by(services, run),
        "effects": builder.last.get("effects") if run.ended_at else None,
        "current_node_id": None if run.ended_at else builder.current,
        "warning": None if run.ended_at else builder.warning,
        "node_outputs": nodes,
        "completed_nodes": sum(node["status"] != "failed" for node in nodes.values()),
    }
