"""What a trace says of people, models, tools, secrets and time, gathered in one pass for a report."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO

from sealflow.activities.registry import Registry
from sealflow.flows.errors import SealflowError
from sealflow.flows.model import Flow, Node
from sealflow.tracing.comparison import NODE_RESULTS, Event
from sealflow.tracing.lineage import owners_of
from sealflow.tracing.lines import ENDING_TYPES
from sealflow.tracing.seal import SEAL_START
from sealflow.tracing.verifier import parse_event, read_lines

_MOST_SPANS = 2000
_PEOPLE = frozenset(
    ("approval_received", "approval_escalated", "input_received", "input_escalated", "request_delegated")
)
_CONTROL = frozenset(("execution_paused", "execution_resumed", "execution_stopping"))


@dataclass
class Span:
    start: Event
    result: Event | None = None


@dataclass
class ModelUse:
    calls: int = 0
    tokens: int = 0
    cost: float = 0
    unpriced: int = 0
    unmetered: int = 0
    """Calls that failed before they reported any tokens."""


@dataclass
class Report:
    flow_name: str | None = None
    start: Event = field(default_factory=dict)
    fork: Event | None = None
    last: Event = field(default_factory=dict)
    ending: Event | None = None
    acts: list[tuple[Event, Event | None]] = field(default_factory=list)
    """Decisions by people and time-outs of requests, each with the request that it is about."""
    models: defaultdict[str, ModelUse] = field(default_factory=lambda: defaultdict(ModelUse))
    tools: Counter[str] = field(default_factory=Counter)
    secrets: Counter[str] = field(default_factory=Counter)
    """How many node executions were given each secret, by its name."""
    spans: list[Span] = field(default_factory=list)
    executions: int = 0
    """The number of all node executions. `spans` has only the first ones."""


def gather(trace: BinaryIO, registry: Registry) -> Report:
    gatherer = _Gatherer(registry)
    for line in read_lines(trace):
        if b"\t" in line:
            gatherer.take(parse_event(line))
        elif not line.startswith(SEAL_START):
            with suppress(SealflowError):  # Without its flow, a report lacks only names.
                gatherer.attach(Flow.from_attachment(line))
    return gatherer.report


class _Gatherer:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self.report = Report()
        self._names: dict[str, str] = {}
        self._nodes: dict[tuple[str, str], Node] = {}
        """The nodes, by flow digest and id."""
        self._called: dict[tuple[str, str], str] = {}
        """The digest of the flow that each node is calling, by path and id."""
        self._open: dict[tuple[str, str], Span] = {}
        self._requests: dict[tuple[str, str, str], Event] = {}

    def attach(self, flow: Flow) -> None:
        self._names[flow.digest] = flow.name
        self._nodes |= {(flow.digest, node.id): node for node in flow.graph.all_nodes()}

    def take(self, event: Event) -> None:
        report, kind = self.report, event["type"]
        node_key = event.get("path", ""), event.get("nodeId", "")
        request = self._requests.get((*node_key, event.get("unit", "")))
        report.last = event
        if kind == "execution_start":
            report.start, report.flow_name = event, self._names.get(event["flowDigest"])
        elif kind == "execution_forked":
            report.fork = event
        elif kind in ENDING_TYPES:
            report.ending = event
        elif kind == "node_start":
            self._begin(node_key, event)
        elif kind in NODE_RESULTS:
            self._end(node_key, event)
        elif kind == "scope_start" and "flowDigest" in event:
            self._called[node_key] = event["flowDigest"]
        elif kind in ("approval_required", "needs_input"):
            self._requests[*node_key, event["unit"]] = event
        elif kind in _PEOPLE or (kind in _CONTROL and "nodeId" not in event) or (kind == "wait_end" and request):
            report.acts.append((event, request))
        elif kind == "tool.execution":
            report.tools[event.get("metadata", {}).get("toolName", "(redacted)")] += 1
        elif kind == "model_usage":
            use = report.models[":".join(filter(None, (event.get("provider"), event.get("model")))) or "(redacted)"]
            use.calls += 1
            use.tokens += (event.get("usage") or {}).get("total_tokens", 0)
            use.cost += event.get("cost") or 0
            if event.get("usage") or "redacted" in event:
                use.unpriced += event.get("cost") is None
            else:
                use.unmetered += 1

    def _begin(self, node_key: tuple[str, str], event: Event) -> None:
        span = self._open[node_key] = Span(event)
        self.report.executions += 1
        if self.report.executions <= _MOST_SPANS:
            self.report.spans.append(span)
        self._count_uses(node_key, 1)

    def _end(self, node_key: tuple[str, str], event: Event) -> None:
        if span := self._open.pop(node_key, None):
            span.result = {name: event[name] for name in ("type", "timestamp", "error", "inherited") if name in event}
        if event.get("inherited") or event.get("skipped"):
            self._count_uses(node_key, -1)

    def _count_uses(self, node_key: tuple[str, str], times: int) -> None:
        called = (self._called[owner] for owner in owners_of(node_key[0]) if owner in self._called)
        if node := self._nodes.get((next(called, self.report.start["flowDigest"]), node_key[1])):
            self.report.secrets.update(dict.fromkeys(node.secrets, times))
            # The tools of a model are only offered to it, and count when they are called.
            kind = self._registry.node_types.get(node.type)
            if not (kind and kind.slow):
                self.report.tools.update(dict.fromkeys(node.tools, times))
