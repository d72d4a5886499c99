"""The parts of a run's state. Only the scheduler changes them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from sealflow.flows.model import Flow, Graph, Node
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.detours import Detour
from sealflow.flows.scheduler.effects import Effect, Rounds, key_of
from sealflow.flows.scheduler.events.base import Addressed
from sealflow.flows.scheduler.items import Item
from sealflow.flows.scheduler.router import Arrival, Router
from sealflow.flows.scheduler.topology import CompiledNode

Event = dict[str, Any]
"""An event as it was recorded, of any type. `events/` declares the fields of each."""


def report_digest(name: Any, payload: Any) -> int:
    return hash(repr((name, payload)))


def address_of(path: str, node: Node) -> Addressed:
    if path:
        return {"nodeId": node.id, "nodeType": node.type, "path": path}
    return {"nodeId": node.id, "nodeType": node.type}


class StoredOutput(NamedTuple):
    """A value that later nodes may read, and the event that it came from."""

    seq: int
    value: Any
    branch: str | None = None
    node: Node | None = None
    size: int = 0
    """The size of the value's JSON, for a chat variable that has been appended to."""
    recorded: Any = None
    """An assignment's output as the journal has it, if that holds only what was appended."""


class Failure(NamedTuple):
    """A node's failure, and the event that recorded it."""

    seq: int
    node_id: str | None
    error: Any
    """The message; None in a trace where it is redacted."""
    reason: Reason | None = None
    on_failure: str | None = None
    """`hold` or `undo`, if the node or a flow around it says what follows."""


class Phase(Enum):
    """Where an activation is in its life. `node_transitions.py` draws the transitions."""

    READY = "ready"
    RUNNING = "running"
    PARKED = "parked"
    ENDED = "ended"


@dataclass(slots=True, eq=False)
class Scope:
    """One run of one graph: the flow itself, a sub-flow, or a loop's body for one item."""

    flow: Flow
    graph: Graph
    path: str
    input: StoredOutput
    router: Router
    unit: "Unit | None" = None
    """The unit that opened the scope."""
    outer: "Scope | None" = None
    """The enclosing scope, if this one can read its stored outputs."""
    depth: int = 0
    """How many calls of saved flows enclose the scope."""
    variables: dict[str, Any] = field(default_factory=dict)
    index: int = 0
    """The scope's position among those of its unit."""
    stored_outputs: dict[str, StoredOutput] = field(default_factory=dict)
    slots: dict[str, StoredOutput] = field(default_factory=dict)
    """Shared with `outer`, so that one iteration reads what an earlier one assigned."""
    active: dict[str, "Activation"] = field(default_factory=dict)
    passes: dict[str, int] = field(default_factory=dict)
    children: dict[str, int] = field(default_factory=dict)
    """How many scopes each node has opened, which numbers their paths."""
    failures: list[Failure] = field(default_factory=list)
    halted: bool = False
    messages: list[Any] = field(default_factory=list)
    """The messages that the scope's nodes and finished nested scopes have added to the conversation."""
    history: dict[tuple[Any, ...], "Activation"] | None = None
    """The scope's executions by node and arrivals. Kept only if an enclosing node may be retried."""
    rounds: Rounds | None = None
    """The rounds of the nearest enclosing node that runs its body again after a failure."""
    causes: dict[int, Failure] | None = None
    """For each value on an error path, by its event: the failure at which that path began."""
    undoes: "Undoable | None" = None
    """In the scope of an undo, the effect that it is for."""
    behind: dict[str, set[str]] | None = None
    """For each node of the scope's finished bodies, by id, the diverted nodes upstream of it."""

    def conversation(self) -> list[Any]:
        """Every message so far. Scopes that overlap do not see each other's, and are merged in their order."""
        unit = self.unit
        if unit is None or not self.graph.shares_messages:
            return list(self.messages)
        earlier = unit.scopes if unit.opened["concurrency"] == 1 else [self]
        return unit.activation.scope.conversation() + [message for scope in earlier for message in scope.messages]

    def find(self, node_id: str) -> StoredOutput | None:
        scope: Scope | None = self
        while scope and node_id not in scope.stored_outputs:
            scope = scope.outer
        return scope.stored_outputs[node_id] if scope else None

    @property
    def flow_scope(self) -> "Scope":
        """The nearest scope that is a whole flow."""
        return self.outer.flow_scope if self.outer else self

    def results(self) -> dict[str, StoredOutput]:
        """What the graph's output nodes produced."""
        return {name: self.stored_outputs[name] for name in self.graph.outputs if name in self.stored_outputs}

    def output(self) -> Any:
        results = self.results()
        if len(results) == 1 and self.graph.result != "keyed":
            return next(iter(results.values())).value
        return {name: stored.value for name, stored in results.items()}


@dataclass(slots=True, eq=False)
class Activation:
    """One execution of one node, through all its attempts."""

    scope: Scope
    compiled: CompiledNode
    node: Node
    arrivals: list[Arrival]
    number: int
    """How often the node has already run in this scope."""
    phase: Phase = Phase.READY
    started: Event | None = None
    claim: int = -1
    """The seq of the event by which `worker` claimed the node. A later claim fences the earlier one out."""
    worker: str = ""
    attempt: int = 1
    failures: int = 0
    """Attempts that failed, as against those lost with a worker."""
    reads: dict[str, StoredOutput] = field(default_factory=dict)
    """The outputs that the node reads, by node id, as they were at its first start."""
    bound: dict[str, StoredOutput] = field(default_factory=dict)
    """The slots that the node reads, by input name, as they were at its first start."""
    units: dict[str, "Unit"] = field(default_factory=dict)
    settled: list["Unit"] | None = None
    """Its units in the order in which they got their results. Inherited ones come first."""
    inherited_units: int = 0
    awaits: tuple[str, ...] | None = ()
    """The units of which one must be settled for a parked node to go on. None stands for any."""
    effect: Effect | None = None
    calls: dict[str, Effect] = field(default_factory=dict)
    """The effect of each call whose arguments are known, by unit key."""
    in_doubt: str | None = None
    """The id of an at-most-once node with an unknown outcome: this node, or one inside it."""
    rounds: Rounds | None = None
    cause: Failure | None = None
    """On an error path: the failure at which the path began."""
    sent: list[Arrival] | None = None
    """The values that the node sent, in a scope with a `history`. None until it finishes or its failure is handled."""
    detours: list[Detour] | None = None
    """Stored with `sent`, if the node was diverted."""
    failure: Failure | None = None
    suspended: dict[str, "Unit"] | None = None
    """Units whose scopes failed in an earlier attempt. Opening one again continues those scopes."""
    reports: frozenset[int] | set[int] = frozenset()
    """The `report_digest` of each `node_progress` since its last failure."""
    losses_before: int = 0
    """How many attempts had been lost with their workers when a unit last got its result."""
    held_for: dict[str, str] | None = None
    """What each worker that has given the node back lacks, by the worker's id."""
    failures_before: int = 0
    """The value of `failures` when an enclosing node was last retried. Those no longer count against its retries."""

    @property
    def location(self) -> tuple[str, str, int]:
        return self.scope.path, self.node.id, self.number

    @property
    def address(self) -> Addressed:
        return address_of(self.scope.path, self.node)

    def units_around(self) -> Iterator["Unit"]:
        """The unit that opened its scope, then the one that opened that unit's, and so on."""
        unit = self.scope.unit
        while unit:
            yield unit
            unit = unit.activation.scope.unit

    @property
    def unknown_outcome(self) -> str | None:
        """Like `in_doubt`, and counting a call of its own that may not be repeated and was cut short."""
        cut_short = any(unit.result is None and unit.opened.get("atMostOnce") for unit in self.units.values())
        return self.in_doubt or (self.node.id if cut_short else None)

    def idempotency_key(self, nonce: str, unit: str) -> str:
        """The key of one of its calls, or else of the node. It is that of their first attempt, wherever that was."""
        if undone := self.scope.undoes:
            return key_of([undone.registered.get("effectKey"), "undo", unit])
        if call := self.calls.get(unit):
            return key_of(call.origin)
        return key_of([*self.effect.origin[:-1], unit] if self.effect else [nonce, *self.location, unit])

    @property
    def input(self) -> Any:
        return self.arrivals[-1].value

    def sources(self) -> list[int]:
        """The seq of each event that the node's input would come from, if it started now."""
        if len(self.arrivals) == 1 and not (self.node.reads or self.node.bindings or self.failure):
            return [self.arrivals[0].seq]
        reads, bound = self.snapshot()
        seqs = {arrival.seq for arrival in self.arrivals} | {
            stored.seq for stored in (*reads.values(), *bound.values())
        }
        return sorted(seqs | {self.failure.seq} if self.failure else seqs)

    def snapshot(self) -> tuple[dict[str, StoredOutput], dict[str, StoredOutput]]:
        """The stored outputs and the slots that the node sees. They are fixed at its first start."""
        if self.claim >= 0:
            return self.reads, self.bound
        slots = self.scope.slots
        return (
            {name: stored for name in self.node.reads.values() if (stored := self.scope.find(name))},
            {name: slots[slot] for name, slot in self.node.bindings.items() if slot in slots},
        )


@dataclass(slots=True, eq=False)
class Undoable:
    """An effect that has an undo, through all its attempts."""

    registered: Event
    """Its last `undo_registered` or `undo_inherited`."""
    flow: Flow
    node: Node
    doubts: int = 0
    """How many attempts have begun, and have not been refused."""
    confirmed: Event | None = None
    """The event that holds its output, once it is known to have happened."""
    scope: Scope | None = None
    """Where its undo runs, or ran."""
    is_undone: bool = False

    @property
    def path(self) -> str:
        return str(self.registered.get("forPath", self.registered.get("path", "")))

    @property
    def place(self) -> str:
        """Its name for a person, as in `each:3/pay`."""
        return f"{self.path}/{self.node.id}".removeprefix("/")


@dataclass(slots=True, eq=False)
class Unit:
    """A durable piece of a node's work: a call, a delay, a request to a person, or nested scopes.

    A node that is called again finds its units by key, and takes their results without repeating them.
    """

    activation: Activation
    key: str
    opened: Event
    result: Event | None = None
    notes: list[Event] = field(default_factory=list)
    """Events that concern the unit without settling it, such as one vote of a quorum."""
    scopes: list[Scope] = field(default_factory=list)
    first: int = 0
    """The number in the path of the unit's first scope."""
    open_scopes: int = 0
    items: list[Item] | None = None
    """The items of a loop, once an at-most-once effect has begun in it."""
    to_resume: list[Scope] | None = None
    """The scopes that failed in an earlier attempt and are not yet open again, last first."""
    last_appends: dict[str, tuple[int, StoredOutput]] | None = None
    """By node id, the position of the last item that appended to a long variable, and that node's whole output."""
    failed: bool = False
    timed_out: bool = False
    inherited: bool = False
    """The unit was settled in the run that this one retries."""
    resumed: bool = False
    """Whether the node has appended `execution_resumed` for this unit."""
