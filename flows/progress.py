"""The tree of a run's open scopes: it opens and closes them, and passes results along their edges."""

from collections import OrderedDict
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote

from sealflow.flows.model import ENTRY, MESSAGES, Edge, Flow, Graph, Node
from sealflow.flows.router import Arrival, Moves, Router
from sealflow.flows.state import Activation, Event, Failure, Kept, Overlay, Phase, Scope, Unit
from sealflow.flows.topology import Link, Place, Topology
from sealflow.flows.waits import Waits


class Progress:
    root: Scope

    def __init__(self, flows: Mapping[str, Flow], waits: Waits) -> None:
        self._flows = flows
        self._waits = waits
        self.scopes: dict[str, Scope] = {}
        self.ready: dict[str, dict[Activation, None]] = {}
        """By step, in the order in which they became ready. A step without any has no entry."""
        self.running: dict[str, dict[Activation, None]] = {}
        self.skips: dict[tuple[str, str], Node] = {}
        """By path and id: nodes that are ruled out, and whose `node_skipped` is still owed."""
        self.halts = 0
        """Grows whenever running nodes may have to be interrupted."""
        self._turns: OrderedDict[Activation, None] = OrderedDict()
        """Nodes that take turns. All but the first are parked."""

    def begin(self, flow: Flow, seq: int, value: Any) -> None:
        self.root = Scope(flow, flow.graph, "", Kept(seq, value), Router(Topology.of(flow.graph)))
        self._enter(self.root)

    def move(self, activation: Activation, phase: Phase) -> None:
        step = activation.node.step
        before = self._index(activation.phase)
        if before is not None:
            del before[step][activation]
            if not before[step]:
                del before[step]
        activation.phase = phase
        after = self._index(phase)
        if after is not None:
            after.setdefault(step, {})[activation] = None

    def _index(self, phase: Phase) -> dict[str, dict[Activation, None]] | None:
        return self.ready if phase is Phase.READY else self.running if phase is Phase.RUNNING else None

    # Results

    def can_jump(self, activation: Activation, node_id: str) -> bool:
        return node_id in Topology.of(activation.scope.graph).by_id

    def complete(
        self, activation: Activation, seq: int, output: Any, branch: str | None, *, assigns: bool = True
    ) -> None:
        scope, node = activation.scope, activation.node
        inner = self._retire(activation)
        scope.kept[node.id] = Kept(seq, output, branch, node)
        for slot, member in node.writes.items() if assigns else ():
            if output is None or (isinstance(output, dict) and member in output):
                scope.slots[slot] = Kept(seq, output and output[member], None, node)
        if node.converses and isinstance(output, dict):
            scope.messages += output.get(MESSAGES, ())
        if scope.halted:
            pass
        elif not scope.graph.jumps:
            carried = activation.input if node.forwards else output
            if type(activation.input) is Overlay and type(carried) is dict and "__loopIndex" in carried:
                carried = Overlay(carried, activation.input.inherited)  # It is a copy of the input.
            sent = []
            for link in activation.place.outgoing:
                edge = link.edge
                source = inner.get(edge.carries) if edge.carries else Kept(seq, carried, branch)
                if source and not edge.on_error and edge.branch in (None, source.branch):
                    sent.append(Arrival(link, source.seq, source.value))
            self._follow(scope, scope.router.finish(activation.place, sent))
        elif branch is not None:
            place = Topology.of(scope.graph).by_id[branch]
            self._activate(scope, place, [Arrival(Link(Edge(node.id, branch), 0, place), seq, output)])
        self._close_if_done(scope)

    def fail(self, activation: Activation, seq: int, error: Any, reason: str | None) -> None:
        scope, node, place = activation.scope, activation.node, activation.place
        if node.policy.on_error == "continue" and not scope.halted:
            self.complete(activation, seq, {"error": error, "input": activation.input}, None, assigns=False)
            return
        self._retire(activation)
        handlers = [link for link in place.outgoing if link.edge.on_error]
        if handlers and node.policy.on_error == "route" and not scope.halted:
            report = {"error": error, "failedNodeId": node.id, "failedNodeType": node.type, "input": activation.input}
            self._follow(scope, scope.router.finish(place, [Arrival(link, seq, report) for link in handlers]))
        else:
            scope.failures.append(Failure(seq, node.id, error, reason))
            if not (scope.halted or scope.graph.jumps):
                self._follow(scope, scope.router.fail(place, seq, error, last_turn=scope.graph.gives_up))
        self._close_if_done(scope)

    def _retire(self, activation: Activation) -> dict[str, Kept]:
        """End an activation. What its bodies kept becomes readable around it, the last item's winning."""
        self.move(activation, Phase.ENDED)
        del activation.scope.active[activation.node.id]
        if activation.node.takes_turns:
            self._end_turn(activation)
        inner: dict[str, Kept] = {}
        for unit in activation.units.values():
            for child in unit.scopes:
                if child.outer:
                    inner.update(child.kept)
                if child.messages and child.graph.shares_messages:
                    activation.scope.messages += child.messages
        activation.scope.kept.update(inner)
        return inner

    def _end_turn(self, activation: Activation) -> None:
        del self._turns[activation]
        following = next(iter(self._turns), None)
        if following and following.started is None and following.phase is Phase.PARKED:
            self.move(following, Phase.READY)

    def _follow(self, scope: Scope, moves: Moves) -> None:
        for place, arrivals in moves.fired:
            self._activate(scope, place, arrivals)
        if not scope.graph.jumps:
            for place in moves.skipped:
                self.skips[scope.path, place.node.id] = place.node

    def _activate(self, scope: Scope, place: Place, arrivals: list[Arrival]) -> None:
        node = place.node
        number = scope.passes.get(node.id, 0)
        scope.passes[node.id] = number + 1
        activation = scope.active[node.id] = Activation(scope, place, node, arrivals, number)
        self.ready.setdefault(node.step, {})[activation] = None
        if node.takes_turns:
            self._turns[activation] = None
            if len(self._turns) > 1:
                self.move(activation, Phase.PARKED)

    def settle(self, unit: Unit, result: Event) -> None:
        unit.result = result
        self._waits.close(unit)
        activation = unit.activation
        if activation.phase is Phase.PARKED and activation.scope.halted:
            self.release(activation)
        elif activation.phase is Phase.PARKED and unit.key in activation.awaits:
            self.move(activation, Phase.READY)

    # Scopes

    def fork(self, unit: Unit) -> None:
        children = unit.activation.scope.children
        unit.first = children.get(unit.activation.node.id, 0)
        children[unit.activation.node.id] = unit.first + unit.opened["count"]
        self._refill(unit)

    def _refill(self, unit: Unit) -> None:
        """Open as many of a unit's scopes as may run, and settle it when none is left."""
        order = unit.opened
        while unit.open_scopes < order["concurrency"] and len(unit.scopes) < order["count"]:
            if unit.timed_out or unit.activation.scope.halted or (unit.failed and not order.get("settle")):
                break
            child = self._make_scope(unit, len(unit.scopes))
            unit.scopes.append(child)
            unit.open_scopes += 1
            self._enter(child)
            if not child.active:
                self._close(child)
        if not unit.open_scopes:
            self.settle(unit, order)

    def _make_scope(self, unit: Unit, index: int) -> Scope:
        order, activation = unit.opened, unit.activation
        parent = activation.scope
        graph: Graph
        if "flowDigest" in order:
            flow, depth = self._flows[order["flowDigest"]], parent.depth + 1
            graph = flow.graph
        else:
            bodies = order.get("bodies", [0])
            flow, depth, graph = parent.flow, parent.depth, activation.node.bodies[bodies[index % len(bodies)]]
        name = f"{quote(activation.node.id, safe='')}:{unit.first + index}"
        value = order["items"][index] if "items" in order else activation.input
        variables = {} if graph.isolated else parent.variables
        if variable := order.get("itemVariable"):
            own = {variable: value, "__loopIndex": index, "__loopTotal": order["count"]}
            variables = variables | own
            if isinstance(value, dict):
                value = _overlay(activation.input, value | own, order.get("inherited", ()))
                if isinstance(value, Overlay):
                    variables = value.inherited | variables
        path = f"{parent.path}/{name}" if parent.path else name
        child = Scope(
            flow, graph, path, Kept(order["seq"], value), Router(Topology.of(graph)), unit, None, depth, variables
        )
        if not graph.isolated:
            child.outer, child.slots = parent, parent.slots
        return child

    def _enter(self, scope: Scope) -> None:
        self.scopes[scope.path] = scope
        self._follow(scope, scope.router.enter(scope.input.seq, scope.input.value, in_turn=scope.graph.in_turn))

    def _close_if_done(self, scope: Scope) -> None:
        if not scope.active:
            self._close(scope)
            if scope.unit and scope.failures and not scope.halted and scope.unit.opened.get("failFast"):
                self.abandon(scope.unit)
            if scope.unit:
                self._refill(scope.unit)

    def _close(self, scope: Scope) -> None:
        if scope.graph.result == "end" and not (scope.failures or scope.halted or scope.results()):
            last = max(scope.kept.values(), key=lambda kept: kept.seq, default=scope.input)
            name = last.node.id if last.node else ENTRY
            error = f"the flow stopped without reaching an end: node '{name}' has no edge for the branch it took"
            scope.failures.append(Failure(last.seq, name, f"{error}, '{last.branch}'" if last.branch else error))
        if scope.unit:
            del self.scopes[scope.path]
            scope.unit.open_scopes -= 1
            scope.unit.failed |= bool(scope.failures) or scope.halted

    # Stopping

    def halt(self, scope: Scope) -> None:
        """Let nothing more start in a scope. Its started nodes still get a result each."""
        if scope.halted or not scope.active:
            return
        scope.halted = True
        self.halts += 1
        for activation in list(scope.active.values()):
            if activation.started is None:
                self._retire(activation)
                continue
            for unit in activation.units.values():
                self.abandon(unit)
            self.release(activation)
        self._close_if_done(scope)

    def abandon(self, unit: Unit) -> None:
        for child in list(unit.scopes):
            self.halt(child)

    def release(self, activation: Activation) -> None:
        """A node of a halted scope waits for nothing but its own scopes, and then only to be ended."""
        if activation.phase in (Phase.READY, Phase.PARKED):
            busy = any(unit.open_scopes for unit in activation.units.values())
            self.move(activation, Phase.PARKED if busy else Phase.READY)


def _overlay(under: Any, over: dict[str, Any], inherited: Collection[str]) -> dict[str, Any]:
    """An object item's input: the loop's own, and over it the item."""
    if not isinstance(under, dict):
        return over
    if not (inherited or isinstance(under, Overlay)):
        return under | over
    own = {name: value for name, value in under.items() if name not in inherited} | over
    from_outer_loops = under.inherited if isinstance(under, Overlay) else {}
    return Overlay(own, from_outer_loops | {name: under[name] for name in inherited if name in under})
