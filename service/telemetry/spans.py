"""OpenTelemetry spans, made from events after they are committed. They hold no input, output or error text.

A span goes out from the process that committed its end, so a run that moves between workers is still one trace.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from sealflow.activities.engine.folding import lines_of
from sealflow.activities.services import Observer, Services
from sealflow.flows.scheduler.state import Event
from sealflow.flows.values import decode
from sealflow.service.audit.logs import NodeLocation, location_of, span_id_of, trace_id_of
from sealflow.service.audit.traces import NODE_STATUS
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.lines import ENDING_TYPES

_SCOPE = InstrumentationScope("sealflow")
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_FAILED, _UNSET = Status(StatusCode.ERROR), Status(StatusCode.UNSET)
_REMEMBERED_RUNS = 4096
_BACKLOG = 10_000
"""This many commits may wait to become spans. Later ones are dropped, as telemetry must never delay a run."""
_CLOSE_SECONDS = 3
_PROVIDERS = {
    "bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "google-cloud": "gcp.vertex_ai",
}


class _Start(NamedTuple):
    span: SpanContext
    at: str
    calls: dict[str, str]
    """The start time of each of the node's calls that has no result yet."""


class _RunSpans:
    def __init__(self, run: RunRecord, resource: Resource) -> None:
        self.count = 0
        self.trace_id = trace_id_of(run)
        self._run = run
        self._resource = resource
        self._trace_number = int(self.trace_id, 16)
        self._root = self._context(span_id_of(self.trace_id))
        self._open: dict[NodeLocation, _Start] = {}

    def follow(self, event: Event) -> ReadableSpan | None:
        """Take the run's next event. Returns the span that it ends, if it ends one."""
        self.count = event["seq"] + 1
        kind, location = event["type"], location_of(event)
        if kind == "node_start":
            self._open[location] = _Start(self._named_by(event, location), event["timestamp"], {})
        elif kind in ENDING_TYPES:
            run = self._run
            about = {"sealflow.flow.name": run.flow_name, "sealflow.flow.digest": run.flow_digest}
            return self._span(f"run {run.flow_name}", self._root, None, run.started_at, event, about)
        elif start := self._open.get(location):
            if kind in NODE_STATUS:
                del self._open[location]
                about = {"sealflow.node.id": event["nodeId"], "sealflow.node.type": event["nodeType"]}
                return self._span(event["nodeId"], start.span, self._root, start.at, event, about)
            if kind == "call_start":
                start.calls[event["unit"]] = event["timestamp"]
            elif kind in ("model_usage", "tool.execution"):
                name, about = _model_call(event) if kind == "model_usage" else _tool_call(event)
                began = start.calls.pop(event["unit"], start.at)
                return self._span(name, self._named_by(event, location), start.span, began, event, about)
        return None

    def _span(
        self, name: str, span: SpanContext, parent: SpanContext | None, began: str, end: Event, about: dict[str, Any]
    ) -> ReadableSpan:
        failed = end["type"] in ("execution_error", "node_error") or end.get("failed")
        about |= {"sealflow.tenant": self._run.tenant, "sealflow.run.id": self._run.id, "sealflow.end": end["type"]}
        return ReadableSpan(
            name,
            span,
            parent,
            self._resource,
            {key: value for key, value in about.items() if value is not None},
            kind=SpanKind.CLIENT if end["type"] == "model_usage" else SpanKind.INTERNAL,
            status=_FAILED if failed else _UNSET,
            start_time=_nanoseconds(began),
            end_time=_nanoseconds(end["timestamp"]),
            instrumentation_scope=_SCOPE,
        )

    def _named_by(self, event: Event, location: NodeLocation) -> SpanContext:
        return self._context(span_id_of(self.trace_id, location, event["seq"]))

    def _context(self, span_id: str) -> SpanContext:
        return SpanContext(self._trace_number, int(span_id, 16), False, _SAMPLED)


@lru_cache(maxsize=256)
def _nanoseconds(moment: str) -> int:
    return round(datetime.fromisoformat(moment).timestamp() * 1000) * 1_000_000


def _model_call(event: Event) -> tuple[str, dict[str, Any]]:
    usage, model, provider = event.get("usage") or {}, event.get("model"), event.get("provider") or ""
    operation = "embeddings" if event["unit"].startswith("embedding ") else "chat"
    requested = event.get("requestedModel", model)
    return f"{operation} {requested}", {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider) or None,
        "gen_ai.request.model": requested,
        "gen_ai.response.model": None if event.get("failed") else model,
        "error.type": "_OTHER" if event.get("failed") else None,
        "gen_ai.usage.input_tokens": usage.get("prompt_tokens"),
        "gen_ai.usage.output_tokens": usage.get("completion_tokens"),
        "sealflow.cost.usd": event.get("cost"),
    }


def _tool_call(event: Event) -> tuple[str, dict[str, Any]]:
    name = event.get("metadata", {}).get("toolName")
    return f"execute_tool {name}", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}


class _Exporter:
    def __init__(self, services: Services, endpoint: str) -> None:
        self._journal = services.journal
        self._resource = Resource.create({"service.name": services.config.env.get("OTEL_SERVICE_NAME", "sealflow")})
        self._sampler = TracerProvider(shutdown_on_exit=False).sampler
        self._runs: dict[int, _RunSpans] = {}
        self.processor = BatchSpanProcessor(OTLPSpanExporter(endpoint), max_queue_size=_BACKLOG * 2)
        self.commits: asyncio.Queue[tuple[RunRecord, Sequence[Event]]] = asyncio.Queue(_BACKLOG)

    def observe(self, run: RunRecord, events: Sequence[Event]) -> None:
        with suppress(asyncio.QueueFull):
            self.commits.put_nowait((run, events))

    async def export_next(self) -> None:
        """Export the spans of the next commit. If that fails, those spans are lost."""
        run, events = await self.commits.get()
        try:
            await self._export(run, events)
        finally:
            self.commits.task_done()

    async def _export(self, run: RunRecord, events: Sequence[Event]) -> None:
        if (spans := self._runs.pop(run.key, None)) is None:
            spans = _RunSpans(run, self._resource)
            if self._sampler.should_sample(None, int(spans.trace_id, 16), run.flow_name).decision is Decision.DROP:
                return
        first = events[0]["seq"]
        # Other processes' commits hold the start times of nodes that end here.
        while spans.count < first and (page := await self._journal.read(run, spans.count)):
            for line in lines_of([chunk for chunk in page if chunk.end_seq <= first]):
                spans.follow(decode(line))
        for event in events:
            if span := spans.follow(event):
                self.processor.on_end(span)
        if events[-1]["type"] not in ENDING_TYPES:
            self._runs[run.key] = spans
            if len(self._runs) > _REMEMBERED_RUNS:
                del self._runs[next(iter(self._runs))]


@asynccontextmanager
async def exporting_spans(services: Services, endpoint: str) -> AsyncIterator[Observer]:
    exporter = _Exporter(services, endpoint)
    task = services.supervisor.repeat("spans", exporter.export_next)
    try:
        yield exporter.observe
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(exporter.commits.join(), _CLOSE_SECONDS)
        task.cancel()
        await asyncio.to_thread(exporter.processor.shutdown)
