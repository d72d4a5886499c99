"""The tree of a run's open scopes: it opens and closes them, and passes results along their edges.

When a node is retried, the scopes of its own that failed are resumed. Each gets a new router, which is fed the
results that the scope already has, without running those nodes or recording them again. A node that failed starts
again in the same place, and so with the same idempotency key and the calls that it had finished.
"""

import math
from collections import OrderedDict, deque
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from sealflow.flows.model import ENTRY, MESSAGES, Edge, Flow, Graph, Node
from sealflow.flows.overlay import Overlay
from sealflow.flows.scheduler.appending import keep_only_appended, variable_of, whole_output
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.detours import Detour, carried_detours, detours_of, nodes_behind
from sealflow.flows.scheduler.effects import Rounds
from sealflow.flows.scheduler.router import Arrival, Moves, Router
from sealflow.flows.scheduler.state import Activation, Event, Failure, Phase, Scope, StoredOutput, Undoable, Unit
from sealflow.flows.scheduler.topology import CompiledNode, Link, Topology
from sealflow.flows.scheduler.undos import UNDOING, Undos, undo_of
from sealflow.flows.scheduler.waits import Waits

# Looking a member up on its enum is slow, and every event moves a node.
_READY, _RUNNING = Phase.READY, Phase.RUNNING


class Progress:
    """Tracks the open scopes of a run and the phase of each node in them.

    `RunState` checks each event, and then calls this class to apply it. Each scope's `Router` says which nodes follow.
    """

    root: Scope
    semantics: int

    def __init__(self, flows: Mapping[str, Flow], waits: Waits) -> None:
        self._flows = flows
        self._waits = waits
        self.scopes: dict[str, Scope] = {}
        self.ready: dict[str, dict[Activation, None]] = {}
        """The ready nodes by step, in the order in which they became ready. A step without any has no entry."""
        self.running: dict[str, dict[Activation, None]] = {}
        self.skips: dict[tuple[str, str], Node] = {}
        """The nodes that are ruled out and still need a `node_skipped` event, by path and id."""
        self.halts = 0
        """Counts halted scopes. When it grows, running nodes may have to be interrupted."""
        self.appended_to: set[int] = set()
        """The events that hold the earlier parts of chat variables."""
        self.undos = Undos()
        self.past_an_end: dict[Scope, None] = {}
        """The open scopes in which an `end` node has finished."""
        self._slot_queue: OrderedDict[Activation, None] = OrderedDict()
        """The nodes that update slots, which run one at a time. All but the first are parked."""

    def begin(self, flow: Flow, seq: int, value: Any, semantics: int) -> None:
        self.semantics = semantics
        self.root = Scope(flow, flow.graph, "", StoredOutput(seq, value), self._router(flow.graph, {}))
        self._enter(self.root)

    def _router(self, graph: Graph, opening: Event) -> Router:
        if self.semantics == 1:
            return Router(Topology.of(graph), math.inf, awaits_pass=False)
        return Router(Topology.of(graph), opening.get("tolerates", 0))

    def move(self, activation: Activation, phase: Phase) -> None:
        step = activation.node.step
        before = self.ready if activation.phase is _READY else self.running if activation.phase is _RUNNING else None
        if before is not None:
            del before[step][activation]
            if not before[step]:
                del before[step]
        activation.phase = phase
        after = self.ready if phase is _READY else self.running if phase is _RUNNING else None
        if after is not None:
            after.setdefault(step, {})[activation] = None

    # Results

    def can_jump(self, activation: Activation, node_id: str) -> bool:
        return node_id in Topology.of(activation.scope.graph).by_id

    def complete(
        self, activation: Activation, seq: int, output: Any, branch: str | None, *, assigns: bool = True
    ) -> None:
        scope, node = activation.scope, activation.node
        inner = self._retire(activation)
        recorded, (output, appended) = output, whole_output(activation, output, seq)
        scope.stored_outputs[node.id] = StoredOutput(seq, output, branch, node, 0, recorded if appended else None)
        for slot, member in node.writes.items() if assigns else ():
            if output is None or (isinstance(output, dict) and member in output):
                if slot in appended:
                    self.appended_to.add(variable_of(activation, slot).seq)
                scope.slots[slot] = appended.get(slot) or StoredOutput(seq, output and output[member], None, node)
        if node.type == "end" and self.semantics > 1:
            self.past_an_end[scope] = None
        if node.converses and isinstance(output, dict):
            scope.messages += output.get(MESSAGES, ())
        sent = []
        if not scope.graph.jumps:
            carried = activation.input if node.forwards else output
            if type(activation.input) is Overlay and type(carried) is dict and "__loopIndex" in carried:
                carried = Overlay(carried, activation.input.inherited)  # It is a copy of the input.
            for link in activation.compiled.outgoing:
                edge = link.edge
                source = inner.get(edge.carries) if edge.carries else StoredOutput(seq, carried, branch)
                if edge.name and source and source.branch not in (None, edge.name):
                    continue
                if source and not edge.on_error and edge.branch in (None, source.branch):
                    sent.append(Arrival(link, source.seq, source.value))
        elif branch is not None:
            sent.append(Arrival(Link(Edge(node.id, branch), 0, Topology.of(scope.graph).by_id[branch]), seq, output))
        detours = None
        if activation.compiled.refuses_by(branch):
            detours = detours_of(activation.compiled, [arrival.link for arrival in sent])
        elif inner and (behind := _gather_behind(activation)):
            detours = carried_detours(activation.compiled, [arrival.link for arrival in sent], behind) or None
        self._pass_on(activation, sent, activation.cause, detours)

    def withdraw(self, activation: Activation) -> None:
        """End a node without an output, so that nothing follows it."""
        self._retire(activation)
        self._pass_on(activation, [], None, None)

    def _pass_on(
        self, activation: Activation, sent: list[Arrival], cause: Failure | None, detours: list[Detour] | None
    ) -> None:
        scope = activation.scope
        if scope.history is not None:
            activation.sent, activation.detours = sent, detours
        if cause:
            scope.causes = scope.causes or {}
            scope.causes.update((arrival.seq, cause) for arrival in sent)
        if not scope.halted:
            self._follow(scope, _finish(scope, activation.compiled, sent, detours))
        self._close_if_done(scope)

    def fail(
        self, activation: Activation, seq: int, error: Any, reason: Reason | None, on_failure: str | None = None
    ) -> None:
        scope, node, compiled = activation.scope, activation.node, activation.compiled
        if node.policy.on_error == "continue" and not scope.halted:
            self.complete(activation, seq, {"error": error, "input": activation.input}, None, assigns=False)
            return
        self._retire(activation)
        failure = activation.failure = Failure(seq, node.id, error, reason, on_failure)
        handlers = [link for link in compiled.outgoing if link.edge.on_error]
        if handlers and node.policy.on_error == "route" and not scope.halted:
            report = {"error": error, "failedNodeId": node.id, "failedNodeType": node.type, "input": activation.input}
            sent = [Arrival(link, seq, report) for link in handlers]
            self._pass_on(activation, sent, activation.cause or failure, detours_of(compiled, handlers))
            return
        scope.failures.append(failure)
        if not (scope.halted or scope.graph.jumps):
            self._follow(scope, scope.router.fail(compiled, seq, error, drop_entries=scope.graph.gives_up))
        self._close_if_done(scope)

    def _retire(self, activation: Activation) -> dict[str, StoredOutput]:
        """End an activation. The outputs of its bodies become readable in its scope, where the last item's win."""
        self.move(activation, Phase.ENDED)
        del activation.scope.active[activation.node.id]
        if activation.node.takes_turns:
            self._release_slots(activation)
        inner: dict[str, StoredOutput] = {}
        for unit in activation.units.values():
            for child in unit.scopes:
                if child.outer:
                    inner.update(child.stored_outputs)
                if child.messages and child.graph.shares_messages:
                    activation.scope.messages += child.messages
            for node_id, (_, whole) in (unit.last_appends or {}).items():
                if node_id in inner and inner[node_id].seq == whole.seq:
                    inner[node_id] = whole
        activation.scope.stored_outputs.update(inner)
        return inner

    def _release_slots(self, activation: Activation) -> None:
        del self._slot_queue[activation]
        following = next(iter(self._slot_queue), None)
        if following and following.started is None and following.phase is Phase.PARKED:
            self.move(following, Phase.READY)

    def _follow(self, scope: Scope, moves: Moves) -> None:
        if scope.history is not None:
            moves = self._skip_what_is_done(scope, scope.history, moves)
        for compiled, arrivals in moves.fired:
            self._activate(scope, compiled, arrivals)
        if not scope.graph.jumps:
            for compiled in moves.skipped:
                self.skips[scope.path, compiled.node.id] = compiled.node

    def _skip_what_is_done(self, scope: Scope, history: Mapping[Any, Activation], moves: Moves) -> Moves:
        """Give the router the results that a resumed scope already has, and return the moves that remain."""
        left, fired = Moves(skipped=moves.skipped), deque(moves.fired)
        while fired:
            compiled, arrivals = fired.popleft()
            earlier = history.get(_history_key(compiled, arrivals))
            if earlier and earlier.sent is not None:
                moves = _finish(scope, compiled, earlier.sent, earlier.detours)
            elif earlier and earlier.failure and earlier.failure in scope.failures:
                moves = scope.router.fail(compiled, earlier.failure.seq, earlier.failure.error)
            else:
                left.fired.append((compiled, arrivals))
                continue
            fired += moves.fired
            left.skipped += moves.skipped
        return left

    def _activate(self, scope: Scope, compiled: CompiledNode, arrivals: list[Arrival]) -> None:
        node = compiled.node
        activation = None if scope.history is None else scope.history.get(_history_key(compiled, arrivals))
        if activation:
            _revive(activation)
        else:
            number = scope.passes.get(node.id, 0)
            scope.passes[node.id] = number + 1
            activation = Activation(scope, compiled, node, arrivals, number)
            if scope.history is not None:
                scope.history[_history_key(compiled, arrivals)] = activation
            if scope.causes:
                activation.cause = _cause_of(activation, scope.causes)
        scope.active[node.id] = activation
        self.ready.setdefault(node.step, {})[activation] = None
        if node.takes_turns:
            self._slot_queue[activation] = None
            if len(self._slot_queue) > 1:
                self.move(activation, Phase.PARKED)

    def retry(self, activation: Activation) -> None:
        """After a failed attempt, what succeeded stays done, and what failed is tried again."""
        activation.failures += 1
        if self.semantics == 1:
            activation.units = {key: unit for key, unit in activation.units.items() if not unit.failed}
        else:
            _drop_failed_units(activation)

    def settle(self, unit: Unit, result: Event) -> None:
        unit.result = result
        self._waits.close(unit)
        activation = unit.activation
        activation.settled = activation.settled or []
        activation.settled.append(unit)
        if self.semantics > 1 and result["type"] != "wait_end":
            activation.losses_before = activation.attempt - activation.failures - 1
        if activation.phase is Phase.PARKED and activation.scope.halted:
            self.release(activation)
        elif activation.phase is Phase.PARKED and (activation.awaits is None or unit.key in activation.awaits):
            self.move(activation, Phase.READY)

    # Scopes

    def start_scopes(self, unit: Unit) -> None:
        """Open the scopes that a `scope_start` asks for, or resume those that failed in an earlier attempt."""
        activation, opening = unit.activation, unit.opened
        earlier = (activation.suspended or {}).get(unit.key)
        if earlier and all(earlier.opened.get(name) == opening.get(name) for name in ("count", "flowDigest", "bodies")):
            unit.first, unit.scopes = earlier.first, list(earlier.scopes)
            unit.to_resume = [scope for scope in reversed(unit.scopes) if scope.failures or scope.halted]
            for scope in unit.scopes:
                scope.unit = unit
        else:
            children = activation.scope.children
            unit.first = children.get(activation.node.id, 0)
            children[activation.node.id] = unit.first + opening["count"]
        if opening.get("repeats"):
            if activation.rounds is None:
                outer = activation.scope.rounds
                activation.rounds = Rounds(outer)
                if outer:
                    outer.inner.append(activation.rounds)
            activation.rounds.begin()
        self._refill(unit)

    def _refill(self, unit: Unit) -> None:
        """Open as many of a unit's scopes as may run, and settle it when none is left."""
        opening = unit.opened
        while unit.open_scopes < opening["concurrency"] and (unit.to_resume or len(unit.scopes) < opening["count"]):
            if unit.timed_out or unit.activation.scope.halted or (unit.failed and not opening.get("settle")):
                break
            if unit.to_resume:
                child = unit.to_resume.pop()
                self._resume(child, opening)
            else:
                child = (self._undo_scope if "firstUndo" in opening else self._make_scope)(unit, len(unit.scopes))
                unit.scopes.append(child)
            unit.open_scopes += 1
            self._enter(child)
            if not child.active:
                self._close(child)
        if not unit.open_scopes:
            self.settle(unit, opening)

    def _make_scope(self, unit: Unit, index: int) -> Scope:
        opening, activation = unit.opened, unit.activation
        parent = activation.scope
        graph: Graph
        if "flowDigest" in opening:
            flow, depth = self._flows[opening["flowDigest"]], parent.depth + 1
            graph = flow.graph
        else:
            bodies = opening.get("bodies", [0])
            flow, depth, graph = parent.flow, parent.depth, activation.node.bodies[bodies[index % len(bodies)]]
        name = f"{quote(activation.node.id, safe='')}:{unit.first + index}"
        value = opening["items"][index] if "items" in opening else activation.input
        variables = {} if graph.isolated else parent.variables
        if variable := opening.get("itemVariable"):
            own = {variable: value, "__loopIndex": index, "__loopTotal": opening["count"]}
            variables = variables | own
            if isinstance(value, dict):
                value = _overlay(activation.input, value | own, opening.get("inherited", ()))
                if isinstance(value, Overlay):
                    variables = value.inherited | variables
        path = f"{parent.path}/{name}" if parent.path else name
        router = self._router(graph, opening)
        child = Scope(flow, graph, path, StoredOutput(opening["seq"], value), router, unit, None, depth, variables)
        child.index, child.rounds = index, activation.rounds or parent.rounds
        if not graph.isolated:
            child.outer, child.slots = parent, parent.slots
            if activation.cause:
                child.causes = {opening["seq"]: activation.cause}
        may_be_retried = activation.node.policy.retry or parent.history is not None
        if may_be_retried and self.semantics > 1 and not opening.get("repeats"):
            child.history = {}
        return child

    def begin_undoing(self, seq: int) -> None:
        """The `undo` node takes the place of the run's graph. What the run has produced stays readable."""
        self.undos.order = [*reversed(self.undos.by_id.values())]
        given, router = StoredOutput(seq, None), self._router(UNDOING, {})
        self.root = replace(self.root, graph=UNDOING, input=given, router=router, active={}, halted=False, causes=None)
        self._enter(self.root)

    def _undo_scope(self, unit: Unit, index: int) -> Scope:
        """An undo that is tried again continues in its own scope, with what it has finished."""
        assert self.undos.order
        number = unit.opened["firstUndo"] + index
        effect: Undoable = self.undos.order[number]
        if scope := effect.scope:
            scope.unit = unit
            self._resume(scope, unit.opened)
            return scope
        graph, given, outputs = undo_of(effect)
        path, router = f"{unit.activation.node.id}:{number}", self._router(graph, {})
        effect.scope = Scope(effect.flow, graph, path, given, router, unit, stored_outputs={**outputs}, history={})
        effect.scope.undoes, effect.scope.depth = effect, int(effect.flow is not self.root.flow)
        return effect.scope

    def _resume(self, scope: Scope, opening: Event) -> None:
        executions = list((scope.history or {}).values())
        # A failure that a merge has already received has had its consequences, so it is not retried.
        used = {arrival.seq for one in executions if one.claim >= 0 for arrival in one.arrivals}
        failed = [one for one in executions if one.failure and one.sent is None]
        rethrown = {one.cause for one in failed if one.failure and one.failure.reason == Reason.RETHROWN}
        for one in executions:
            if one.failure and one.failure in rethrown:
                one.sent = None
        scope.failures = [one.failure for one in failed if one.failure and one.failure.seq in used]
        scope.router, scope.halted = self._router(scope.graph, opening), False

    def _enter(self, scope: Scope) -> None:
        self.scopes[scope.path] = scope
        self._follow(scope, scope.router.enter(scope.input.seq, scope.input.value, sequential=scope.graph.in_turn))

    def _close_if_done(self, scope: Scope) -> None:
        if not scope.active:
            self._close(scope)
            if scope.unit and scope.failures and not scope.halted and scope.unit.opened.get("failFast"):
                self.abandon(scope.unit)
            if scope.unit:
                self._refill(scope.unit)

    def _close(self, scope: Scope) -> None:
        if scope.undoes and not scope.failures:
            scope.undoes.is_undone = True
        self.past_an_end.pop(scope, None)
        if scope.graph.result == "end" and not (scope.failures or scope.halted or scope.results()):
            last = max(scope.stored_outputs.values(), key=lambda stored: stored.seq, default=scope.input)
            name = last.node.id if last.node else ENTRY
            error = f"the flow stopped without reaching an end: node '{name}' has no edge for the branch it took"
            error += f", '{last.branch}'" if last.branch else ""
            scope.failures.append(Failure(last.seq, name, error, Reason.NO_END))
        if scope.unit:
            if not (scope.failures or scope.halted):
                scope.history = None
                if self.appended_to and scope.outer and "itemVariable" in scope.unit.opened:
                    keep_only_appended(scope, scope.unit)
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
        """Wake a node of a halted scope so that it can be ended, unless it must still wait for its own scopes."""
        if activation.phase in (Phase.READY, Phase.PARKED):
            busy = any(unit.open_scopes for unit in activation.units.values())
            self.move(activation, Phase.PARKED if busy else Phase.READY)


def _finish(scope: Scope, compiled: CompiledNode, sent: list[Arrival], detours: list[Detour] | None) -> Moves:
    if scope.graph.jumps:
        return Moves([(arrival.link.target, [arrival]) for arrival in sent])
    return scope.router.finish(compiled, sent, detours)


def _gather_behind(activation: Activation) -> dict[str, set[str]]:
    """Map each node in an activation's bodies to the diverted nodes upstream of it, and note that in its scope."""
    behind: dict[str, set[str]] = {}
    for child in (child for unit in activation.units.values() for child in unit.scopes if child.outer):
        for node_id, diverted in (child.behind or {}).items():
            behind.setdefault(node_id, set()).update(diverted)
        for node_id, source in nodes_behind(Topology.of(child.graph), child.router.diverted()):
            behind.setdefault(node_id, set()).add(source)
    if behind:
        activation.scope.behind = (activation.scope.behind or {}) | behind
    return behind


def _history_key(compiled: CompiledNode, arrivals: list[Arrival]) -> tuple[Any, ...]:
    return compiled.rank, *((arrival.link.index, arrival.seq) for arrival in arrivals)


def _cause_of(activation: Activation, causes: Mapping[int, Failure]) -> Failure | None:
    """The failure at which the activation's error path began, if it is on one.

    An error path ends where it joins the usual path. A body is on the same path as its owner.
    """
    unit = activation.scope.unit
    is_on_path = activation.compiled.on_error_path or (unit and unit.activation.cause)
    arrivals = [one for one in activation.arrivals if is_on_path or one.link.edge.on_error]
    return min((causes[one.seq] for one in arrivals if one.seq in causes), default=None)


def _drop_failed_units(activation: Activation) -> None:
    failed = {key: unit for key, unit in activation.units.items() if unit.failed}
    activation.units = {key: unit for key, unit in activation.units.items() if key not in failed}
    resumable = {key: unit for key, unit in failed.items() if unit.scopes and not unit.opened.get("repeats")}
    activation.suspended = (activation.suspended or {}) | resumable


def _revive(activation: Activation) -> None:
    """Make a failed or stopped node ready to start again. Its unanswered waits and requests are begun anew."""
    activation.phase = Phase.READY
    if activation.started is None:
        return
    gathered = {id(message) for unit in activation.units.values() for one in unit.scopes for message in one.messages}
    activation.scope.messages = [message for message in activation.scope.messages if id(message) not in gathered]
    _drop_failed_units(activation)
    activation.units = {
        key: unit
        for key, unit in activation.units.items()
        if unit.opened["type"] in ("call_start", "scope_start") or (unit.result and not unit.timed_out)
    }
    activation.started = None
    activation.attempt += 1
    activation.failures_before = activation.failures = activation.failures + 1


def _overlay(under: Any, over: dict[str, Any], inherited: Collection[str]) -> dict[str, Any]:
    """The input for a loop item that is an object: the loop's own input, overlaid with the item."""
    if not isinstance(under, dict):
        return over
    if not (inherited or isinstance(under, Overlay)):
        return under | over
    own = {name: value for name, value in under.items() if name not in inherited} | over
    from_outer_loops = under.inherited if isinstance(under, Overlay) else {}
    return Overlay(own, from_outer_loops | {name: under[name] for name in inherited if name in under})
