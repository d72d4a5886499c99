"""The part of a run's state that its nodes' events read and change."""

from sealflow.flows.errors import Conflict
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.effect_tracker import EffectTracker
from sealflow.flows.scheduler.inheritance import Inheritance
from sealflow.flows.scheduler.progress import Progress
from sealflow.flows.scheduler.state import Activation, Event, Phase, Unit
from sealflow.flows.scheduler.teardown import Teardown
from sealflow.flows.scheduler.waits import Waits


class InvalidTransition(Conflict):
    """The flow does not allow this event now."""


class RunTree:
    """A run's scopes, nodes and units, and how an event finds the one that it is about."""

    def __init__(self) -> None:
        self.teardown = Teardown()
        self.flows: dict[str, Flow] = {}
        """The run's flows by digest. The caller adds a flow before it applies an event that names it."""
        self.waits = Waits()
        self.progress = Progress(self.flows, self.waits)
        self.start: Event = {}
        self.stopping: Event | None = None
        self.paused = False
        self.queued = self.was_queued = False
        self.stalled = False
        """Whether the run waits for a process that has its code."""
        self.executions = 0
        self.inheritance: Inheritance | None = None
        self.effects = EffectTracker()

    @property
    def held(self) -> bool:
        return (self.paused or self.queued) and not self.stopping

    def activation(self, event: Event) -> Activation:
        scope = self.progress.scopes.get(event.get("path", ""))
        activation = scope.active.get(event["nodeId"]) if scope else None
        if activation is None:
            raise InvalidTransition(f"the flow does not lead to node '{event['nodeId']}' now")
        if event.get("nodeType", activation.node.type) != activation.node.type:
            raise InvalidTransition(f"node '{event['nodeId']}' is a {activation.node.type}, not a {event['nodeType']}")
        return activation

    def flow_of(self, event: Event) -> Flow:
        if event.get("flowDigest") not in self.flows:
            raise InvalidTransition(f"the flow {event.get('flowDigest')} is not at hand")
        return self.flows[event["flowDigest"]]

    def running(self, event: Event) -> Activation:
        activation = self.activation(event)
        if activation.phase is not Phase.RUNNING:
            raise InvalidTransition(f"node '{activation.node.id}' is not running")
        return activation

    def add_unit(self, activation: Activation, event: Event) -> Unit:
        unit = activation.units[event["unit"]] = Unit(activation, event["unit"], event)
        self.waits.open(unit)
        return unit

    def open_unit(self, event: Event) -> Unit:
        unit = self.activation(event).units.get(event["unit"])
        if unit is None or unit.result:
            raise InvalidTransition(f"node '{event['nodeId']}' is not waiting for '{event['unit']}'")
        return unit
