"""Shared by replay and regression: running nodes without a store, and reading an untrusted attached flow."""

from collections.abc import Callable
from typing import Any, NoReturn

from sealflow.activities.errors import ControlFlow, NodeError
from sealflow.activities.masking.coincidences import CoincidenceMasker
from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.node_api.recent_values import RecentValues
from sealflow.activities.node_api.units import Parked
from sealflow.activities.services import Resources
from sealflow.flows.errors import SealflowError
from sealflow.flows.limits import Limits
from sealflow.flows.model import Flow
from sealflow.flows.placeholders import coincidence_in
from sealflow.flows.scheduler.event_fields import Parts
from sealflow.flows.scheduler.run_state import InvalidTransition, RunState
from sealflow.flows.scheduler.state import Activation, Event
from sealflow.flows.validation import check_structure
from sealflow.store.runs.records import RunRecord


class NotChecked(Exception):
    """This process cannot tell whether a trace follows its flow. That does not mean that the trace is invalid."""


class NeedsCoincidence(NotChecked):
    """A node reads data that equals a short secret, of which the trace has only the placeholder."""


class Interrupt(ControlFlow):
    """Carries a verdict past the executor, which would record an Exception as the node's failure."""

    def __init__(self, verdict: Exception) -> None:
        self.verdict = verdict


class OfflineHost:
    """A `Host` with no journal. What a node appends goes to `take`."""

    secrets = interceptor = None
    is_full = False
    durable, recent = 0, RecentValues()

    def __init__(self, state: RunState, tenant: str, run_id: str, resources: Resources, limits: Limits) -> None:
        self.state, self.limits, self.registry = state, limits, resources.registry
        self.record = RunRecord(0, tenant, run_id, "", "", None, None, "", None, "", "")
        self.used_resources = False
        self.has_coincidences = False
        self._resources = resources

    def attempt_for(self, activation: Activation) -> Attempt:
        """A context that interrupts the node if it reads a value that only the live run had."""
        attempt, node = Attempt(self, activation), activation.node

        def interrupt(placeholder: str, *_: Any) -> NoReturn:
            cause = f"node '{node.id}' reads data that equals the short secret '{coincidence_in(placeholder.encode())}'"
            raise Interrupt(NeedsCoincidence(f"{cause}, and the trace does not hold its value"))

        kind = self.registry.node_types.get(node.type) if self.has_coincidences and not node.bypass else None
        if kind and kind.resolves_only_coincidences(node.settings, node.late_settings):
            attempt.masker = CoincidenceMasker(activation, interrupt, interrupt)
        return attempt

    @property
    def resources(self) -> Resources:
        self.used_resources = True
        return self._resources

    @property
    def services(self) -> NoReturn:
        raise Interrupt(NotChecked("a node type that is declared pure asked for the store or a secret"))

    def append_parts(self, parts: Parts, *, author: Attempt | None = None, **_for_the_store: Any) -> Event:
        return self.take({**parts.public, **parts.private, "type": parts.kind}, author)

    def foresee(self, arguments: Any) -> None:
        """An effect goes no further than its first use of the store."""

    def wording(self, error: NodeError) -> str:
        return str(error)

    def take(self, event: Event, author: Attempt | None) -> Event:
        raise NotImplementedError

    async def committed(self) -> None:
        """There is no journal to wait for."""

    async def until(self, holds: Callable[[], bool]) -> None:
        if not holds():
            raise Parked


def read_attached(line: bytes, limits: Limits) -> Flow:
    """Read a flow that is attached to a trace.

    Raises NotChecked if this release cannot read it, and InvalidTransition if no release could have run it.
    """
    try:
        flow = Flow.from_attachment(line)
        if (size := sum(1 for _ in flow.graph.all_nodes())) > Limits.flow_nodes:
            limits.check("flow_nodes", size, "the number of nodes in the attached flow")
    except SealflowError as error:
        raise NotChecked(str(error)) from None
    for problem in check_structure(flow):
        raise InvalidTransition(f"its flow cannot have run: {problem.cause}")
    return flow
