"""Prometheus metrics. No label names a tenant, a flow, a model or a person, so anyone may read them."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sealflow.activities.services import Services
from sealflow.activities.user_code.threads import stuck_threads
from sealflow.flows.errors import Unavailable
from sealflow.flows.scheduler.codes import OPEN_STATUSES
from sealflow.flows.scheduler.state import Event
from sealflow.service.audit.traces import NODE_STATUS
from sealflow.service.telemetry.shared_metrics import SharedMetrics
from sealflow.service.worker.assembly import Worker
from sealflow.store.runs.records import RunRecord
from sealflow.supervision.supervisor import Supervisor

_SHARE_SECONDS = 1
_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 3600, 86_400)


class _LoopCollector(Collector):
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("sealflow_process_loop_up", "0 while a background loop fails.", labels=["loop"])
        failures = CounterMetricFamily("sealflow_loop_failures", "Errors in background loops.", labels=["loop"])
        failing = self._supervisor.failing()
        for name, count in sorted(self._supervisor.failures.items()):
            up.add_metric([name], name not in failing)
            failures.add_metric([name], count)
        yield from (up, failures)


class Metrics:
    """The process's metrics. Counters cover its own commits, and gauges without `process` cover the installation."""

    def __init__(self, services: Services) -> None:
        self._services = services
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_LoopCollector(services.supervisor))

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"sealflow_{name}", about, labels, registry=registry)

        def gauge(name: str, about: str, *labels: str) -> Gauge:
            return Gauge(f"sealflow_{name}", about, labels, registry=registry)

        def durations(name: str, about: str, *labels: str) -> Histogram:
            return Histogram(f"sealflow_{name}_duration_seconds", about, labels, registry=registry, buckets=_SECONDS)

        self._commits = counter("journal_commits", "Appends to journals.")
        self._events = counter("journal_events", "Events in those appends.")
        self._started = counter("runs_started", "Runs that were accepted.")
        self._retries = counter("node_retries", "Further attempts of nodes.")
        self._calls = counter("model_calls", "Requests to models.")
        self._tokens = counter("model_tokens", "Tokens that models reported.", "direction")
        self._runs = durations("run", "Runs that have ended, from their acceptance.", "status")
        self._nodes = durations("node", "Nodes that have ended.", "type", "status")
        self._node_series: dict[tuple[str, str], Histogram] = {}
        self._in_memory = gauge("process_runs", "Runs that this process has in memory.")
        gauge("process_stuck_threads", "Tools that still run after their attempts have ended.").set_function(
            stuck_threads
        )
        self.paused = counter("paused_seconds", "Time for which the event loop was held up.")
        registry = self._installation = CollectorRegistry()
        self._up = gauge("database_up", "1 if the database answered this scrape.")
        self._open = gauge("open_runs", "Runs that have not ended.", "status")
        self._workers = gauge("leases", "Servers and workers that are alive.")
        self._siblings: SharedMetrics | None = None

    def share(self, worker: Worker, folder: Path, place: int) -> asyncio.Task[None]:
        """A scrape reaches any one of the processes on a port, so each answers for all."""
        siblings = self._siblings = SharedMetrics(folder, place)

        async def publish() -> None:
            siblings.publish(self._own(worker))

        return self._services.supervisor.repeat("metrics", publish, _SHARE_SECONDS)

    def _own(self, worker: Worker) -> bytes:
        self._in_memory.set(worker.engine.runs_in_memory)
        return generate_latest(self._registry)

    def observe(self, run: RunRecord, events: Sequence[Event]) -> None:
        self._commits.inc()
        self._events.inc(len(events))
        for event in events:
            kind = event["type"]
            if kind in NODE_STATUS:
                labels = event["nodeType"], NODE_STATUS[kind]
                if labels not in self._node_series:
                    self._node_series[labels] = self._nodes.labels(*labels)
                self._node_series[labels].observe(event.get("executionTimeMs", 0) / 1000)
            elif kind == "execution_start":
                self._started.inc()
            elif kind == "node_retry":
                self._retries.inc()
            elif kind == "model_usage":
                self._calls.inc()
                if usage := event["usage"]:
                    self._tokens.labels("input").inc(max(usage["prompt_tokens"], 0))
                    self._tokens.labels("output").inc(max(usage["completion_tokens"], 0))
        if run.ended_at:
            took = datetime.fromisoformat(run.ended_at) - datetime.fromisoformat(run.started_at)
            self._runs.labels(run.status).observe(took.total_seconds())

    async def render(self, worker: Worker) -> bytes:
        answered = False
        with suppress(Unavailable):
            self._workers.set(len(await worker.lease.alive()))
            counts = await self._services.runs.count_open()
            for status in OPEN_STATUSES:
                self._open.labels(status).set(counts.get(status, 0))
            answered = True
        self._up.set(answered)
        processes = self._own(worker)
        if self._siblings:
            self._siblings.publish(processes)
            processes = generate_latest(self._siblings)
        return processes + generate_latest(self._installation)
