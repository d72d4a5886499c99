"""The scheduler: it folds a run's events in order and says what may happen next.

It has no I/O and no clock, and it refuses an event that the flow does not allow before it changes
anything. Execution, recovery and offline replay all go through `RunState.apply`. Control flow depends
only on the public part of events, so a redacted trace folds too, with None for the hidden values.

A node's life:

    ready --node_start--> running --node_complete | node_fallback | node_error--> ended
      ^                    |   ^
      |      node_waiting, |   | node_resume
      |        node_retry  v   |
      +----------------- parked (ready again when a unit that it awaits is settled)
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import cast

from sealflow.flows.errors import Conflict, Forbidden
from sealflow.flows.model import Flow, Node
from sealflow.flows.scheduler.approvals import CHASES, Ballot
from sealflow.flows.scheduler.codes import Reason, RunStatus
from sealflow.flows.scheduler.effect_tracker import EffectTracker
from sealflow.flows.scheduler.effects import Effect
from sealflow.flows.scheduler.endings import ending_of
from sealflow.flows.scheduler.events.runs import Ending
from sealflow.flows.scheduler.events.undo import ExecutionUndoing
from sealflow.flows.scheduler.inheritance import Inheritance
from sealflow.flows.scheduler.progress import Progress
from sealflow.flows.scheduler.state import Activation, Event, Phase, StoredOutput, Unit, report_digest
from sealflow.flows.scheduler.teardown import Teardown
from sealflow.flows.scheduler.undos import UNDOING, holds
from sealflow.flows.scheduler.waits import REQUESTS, Waits
from sealflow.flows.scheduler.withdrawals import needless_timers
from sealflow.flows.values import instant

SEMANTICS = 2
"""The version of these rules. Raise it when the same events would lead to another state, and keep the earlier ones.

Under version 1 a merge ran after any failure, a retried node opened new scopes instead of resuming those that
failed, and a node could be retried although the outcome of one inside it was unknown.
"""

OUTCOMES = {
    "execution_complete": RunStatus.COMPLETED,
    "execution_error": RunStatus.FAILED,
    "execution_cancelled": RunStatus.CANCELLED,
}
_SETTLED_BY = {
    "call_complete": ("call_start",),
    "tool.execution": ("call_start",),
    "approval_received": ("approval_required",),
    "input_received": ("needs_input",),
    "event_received": ("event_wait",),
}


class InvalidTransition(Conflict):
    """The flow does not allow this event now."""


class RunState:
    """The state of one run, folded from its events.

    `apply` is the only way to change it. `steps`, `wake_at`, `due_ending` and `status` say what may happen next.
    """

    def __init__(self, *, forgets_ended: bool = False) -> None:
        """With `forgets_ended`, a node's units are freed at the event after its result."""
        self._forgets_ended = forgets_ended
        self._teardown = Teardown()
        self._is_released = False
        self.flows: dict[str, Flow] = {}
        """The run's flows by digest. The caller adds a flow before it applies an event that names it."""
        self.waits = Waits()
        self.progress = Progress(self.flows, self.waits)
        self.count = 0
        self.start: Event = {}
        self.stopping: Event | None = None
        self.ending: Event | None = None
        self.paused = False
        self.queued = self.was_queued = False
        self.stalled = False
        """Whether the run waits for a process that has its code."""
        self.deadline: str | None = None
        """When the run is to be stopped, if it has not ended or begun to stop by then."""
        self.executions = 0
        self.labels: dict[str, str] = {}
        self.unset_labels: dict[str, str] = {}
        """The templates of the flow's labels that have no value yet."""
        self.code: dict[str, str] = {}
        self.inheritance: Inheritance | None = None
        self.continuation: str | None = None
        """`retry` or `undo`, if the run has taken another's place."""
        self.effects = EffectTracker()
        self._verdict: Ending | None = None
        """How the run will end, once its undos have begun."""

    def apply(self, event: Event) -> None:
        kind = event["type"]
        if self.ending:
            raise InvalidTransition("the run has ended")
        assert not self._is_released
        if (kind == "execution_start") != (self.count == 0):
            raise InvalidTransition("a run begins with execution_start, and has only one")
        if self._forgets_ended and self._teardown.ended:
            self._teardown.sweep()
        handler = _HANDLERS.get(kind)
        if handler:
            handler(self, event)
        elif "unit" in event:
            self._open_unit(event).notes.append(event)
        elif "nodeId" in event:
            self._running(event)
        self.count += 1

    def release(self) -> None:
        """Break the state's reference cycles. No event can be applied afterwards, and its nodes have lost their units.

        What is known of the run as a whole, such as `start`, `ending` and the root's outputs, can still be read.
        """
        self._is_released = True
        self._teardown.release(list(self.progress.scopes.values()))

    # What may happen next

    def steps(self) -> dict[str, Activation]:
        """Each step that has work, with one of the nodes that it is for."""
        waiting = {} if self.held else self.progress.ready
        return {step: next(iter(nodes)) for step, nodes in (*waiting.items(), *self.progress.running.items())}

    @property
    def held(self) -> bool:
        return (self.paused or self.queued) and not self.stopping

    @property
    def busy(self) -> bool:
        """Whether a worker has something to do now."""
        progress = self.progress
        return bool(
            progress.running or progress.skips or not progress.root.active or (progress.ready and not self.held)
        )

    @property
    def wake_at(self) -> str | None:
        """The time of the run's next timer or deadline."""
        timer = self.waits.next_timer()
        due: str | None = timer.opened["wakeAt"] if timer else None
        other = self.stepless_wake_at
        return min(due, other) if due and other else due or other

    @property
    def stepless_wake_at(self) -> str | None:
        """The time of the next event that belongs to no step: the run's deadline, a reminder or an escalation."""
        if (chase := self.waits.next_chase()) is None:
            return self.deadline
        return min(chase[0], self.deadline or chase[0])

    @property
    def is_stopping(self) -> bool:
        """Whether nothing more will start. Undos start in a run that has been stopped."""
        return self.stopping is not None and self._verdict is None

    def sources(self, activation: Activation) -> list[int]:
        """The `inputs` of a node's start."""
        inherited = self.inheritance.units_for(activation) if self.inheritance else None
        return sorted({*activation.sources(), inherited[-1]["seq"]}) if inherited else activation.sources()

    def due_undoing(self) -> ExecutionUndoing | None:
        """The event that begins the undos, once the run's nodes have ended without success."""
        progress = self.progress
        root, effects = progress.root, progress.undos.by_id
        if not effects or self._verdict or root.active or progress.skips or self.ending:
            return None
        if self.continuation == "undo" or ((self.stopping or root.failures) and not holds(root)):
            return {"type": "execution_undoing", "count": len(effects)}
        return None

    def due_ending(self) -> Ending | None:
        """The run's last event, once nothing else is left."""
        progress = self.progress
        if progress.root.active or progress.skips or self.ending or (progress.undos.by_id and self.due_undoing()):
            return None
        ending = self._verdict or self._outcome()
        if progress.undos.by_id and ending["type"] != "execution_complete":
            return cast(Ending, {**ending, "effects": progress.undos.outcome})
        return ending

    def _outcome(self) -> Ending:
        if self.continuation == "undo":
            return {"type": "execution_cancelled", "reason": Reason.REQUESTED, "inputs": [1], "error": None}
        return ending_of(self.progress.root, self.stopping)

    @property
    def status(self) -> RunStatus:
        if self.ending:
            return OUTCOMES[self.ending["type"]]
        if self.held:
            return RunStatus.PAUSED if self.paused else RunStatus.PENDING
        if self.stalled and not self.is_stopping:
            return RunStatus.WAITING
        if self.busy:
            return RunStatus.PENDING if self.count == 1 else RunStatus.RUNNING
        return self.waits.status

    def activation(self, event: Event) -> Activation:
        scope = self.progress.scopes.get(event.get("path", ""))
        activation = scope.active.get(event["nodeId"]) if scope else None
        if activation is None:
            raise InvalidTransition(f"the flow does not lead to node '{event['nodeId']}' now")
        if event.get("nodeType", activation.node.type) != activation.node.type:
            raise InvalidTransition(f"node '{event['nodeId']}' is a {activation.node.type}, not a {event['nodeType']}")
        return activation

    # The run

    def _begin(self, event: Event) -> None:
        self.progress.begin(self._flow(event), event["seq"], event.get("input"), event.get("semantics", SEMANTICS))
        root, given = self.progress.root, event.get("variables", {})
        for name, declared in root.flow.chat_variables.items():
            root.slots[name] = StoredOutput(event["seq"], given.get(name, declared.initial))
        self.start = event
        if seconds := self.progress.root.flow.rules.get("deadlineSeconds"):
            began = max(event["timestamp"], event.get("startAt", ""))
            self.deadline = instant(datetime.fromisoformat(began) + timedelta(seconds=seconds))
        if templates := root.flow.rules.get("labels"):
            self.unset_labels = dict(templates)
        if "labels" in event:
            self._label(event)
        self.code = dict(event.get("code", {}))

    def _flow(self, event: Event) -> Flow:
        if event.get("flowDigest") not in self.flows:
            raise InvalidTransition(f"the flow {event.get('flowDigest')} is not at hand")
        return self.flows[event["flowDigest"]]

    def _fork(self, event: Event) -> None:
        if self.count != 1:
            raise InvalidTransition("a run is a fork from its start, or not at all")
        self.inheritance, self.continuation = Inheritance(), event.get("continuation")
        if self.continuation == "undo":
            self.unset_labels = {}
            self.progress.halt(self.progress.root)

    def _inherit(self, event: Event) -> None:
        if self.inheritance is None or self.executions:
            raise InvalidTransition("only a fork inherits results, and only before its first node")
        if event["type"] == "result_inherited":
            self.inheritance.add(event)
        elif event["type"] in ("unit_inherited", "undo_inherited") and not self.continuation:
            raise InvalidTransition("only a run that continues another takes over its requests and its undos")
        elif event["type"] == "unit_inherited":
            self.inheritance.add_unit(event)
        elif event["type"] == "undo_inherited":
            flow = self._flow(event)
            self._add_undo(event, flow, flow.nodes_by_id[event["forNode"]])
            if not event.get("unknown"):
                self.progress.undos.confirm(event)
        elif event["type"] == "items_inherited":
            self.effects.inherit_items(event)
        else:
            self.effects.inherit(event, self.inheritance.result_for(event))

    def _change_code(self, event: Event) -> None:
        self.code.update(event.get("code", {}))

    def _label(self, event: Event) -> None:
        if "nodeId" in event:
            self._running(event)
        for name, value in event.get("labels", {}).items():
            self.labels[name] = value
            self.unset_labels.pop(name, None)

    def _stall(self, event: Event) -> None:
        self.stalled = True

    def _pause(self, event: Event) -> None:
        if "nodeId" in event:  # The event only reports that one node waits, and pauses nothing else.
            self._running(event)
            return
        if self.paused or self.stopping:
            raise InvalidTransition("the run is already stopping" if self.stopping else "the run is already paused")
        self.paused = True

    def _unpause(self, event: Event) -> None:
        if "nodeId" in event:
            unit = self._running(event).units.get(event["unit"])
            if unit is None or unit.result is None:
                raise InvalidTransition(f"node '{event['nodeId']}' goes on without the answer that it waits for")
            unit.resumed = True
            return
        if self.stopping or not self.paused:
            raise InvalidTransition("the run is not paused")
        self.paused = False

    def _queue(self, event: Event) -> None:
        joining = event["type"] == "execution_queued"
        if self.executions or self.queued == joining:
            raise InvalidTransition("a run is queued and then admitted, before its first node")
        if not joining and event["timestamp"] < self.start.get("startAt", ""):
            raise InvalidTransition("the time of the run's start has not come")
        self.queued, self.was_queued = joining, True

    def _stop(self, event: Event) -> None:
        if self.stopping:
            raise InvalidTransition("the run is already stopping")
        self.stopping, self.deadline = event, None
        if self._verdict is None:
            self.progress.halt(self.progress.root)

    def _end(self, event: Event) -> None:
        due = self.due_ending()
        if due is None:
            raise InvalidTransition(
                f"the run has {'effects to undo' if self.due_undoing() else 'nodes that are not done'}"
            )
        # A run whose output is too large to record fails, although its nodes did not.
        if event["type"] != due["type"] and (event["type"], event.get("reason")) != ("execution_error", Reason.LIMIT):
            raise InvalidTransition(f"the run ends with {due['type']}")
        self.ending = event

    # Undos

    def _register_undo(self, event: Event) -> None:
        activation = self._running(event)
        self._add_undo(event, activation.scope.flow, activation.node)

    def _add_undo(self, event: Event, flow: Flow, node: Node) -> None:
        if self._verdict or not ("tool" in event or node.undo):
            raise InvalidTransition(f"node '{node.id}' has no undo")
        self.progress.undos.register(event, flow, node)

    def _note_outcome(self, event: Event) -> None:
        self._running(event)
        undos = self.progress.undos
        if self._verdict or event["effect"] not in undos.by_id:
            raise InvalidTransition("no such effect has been attempted")
        (undos.confirm if event["type"] == "effect_confirmed" else undos.refuse)(event)

    def _begin_undoing(self, event: Event) -> None:
        if (due := self.due_undoing()) is None or due["count"] != event["count"]:
            raise InvalidTransition("the run has no such effects to undo now")
        self._verdict, self.deadline, self.unset_labels = self._outcome(), None, {}
        self.progress.begin_undoing(event["seq"])

    # Nodes

    def _running(self, event: Event) -> Activation:
        activation = self.activation(event)
        if activation.phase is not Phase.RUNNING:
            raise InvalidTransition(f"node '{activation.node.id}' is not running")
        return activation

    def _claim(self, event: Event) -> None:
        activation = self.activation(event)
        first = event["type"] == "node_start"
        if activation.phase is not Phase.READY or first != (activation.started is None):
            raise InvalidTransition(f"node '{activation.node.id}' is not ready to {'start' if first else 'resume'}")
        if self.held:
            raise InvalidTransition("the run is paused")
        if first:
            activation.started = event
            if activation.node.reads or activation.node.bindings:
                activation.reads, activation.bound = activation.snapshot()
            if self.inheritance:
                self.inheritance.hand_units_to(activation)
            if "argumentsDigest" in event:
                activation.effect = self._effect(activation, event, activation.effect)
            self.executions += 1
        activation.claim, activation.worker = event["seq"], event.get("worker", "")
        self.stalled = False
        self.progress.move(activation, Phase.RUNNING)

    def _effect(self, activation: Activation, event: Event, own: Effect | None) -> Effect:
        if own and own.digest == event["argumentsDigest"] and own.blocked_reason != "already_done":
            return own
        return self.effects.begin(activation, event, self.start.get("nonce", ""))

    def _finishing(self, event: Event) -> Activation:
        activation = self._running(event)
        if any(unit.open_scopes for unit in activation.units.values()):
            raise InvalidTransition(f"node '{activation.node.id}' has scopes that are not done")
        return activation

    def _complete(self, event: Event) -> None:
        activation = self._finishing(event)
        branch = event.get("branch")
        if activation.scope.graph.jumps and branch is not None and not self.progress.can_jump(activation, branch):
            raise InvalidTransition(f"the flow has no node '{branch}' to go to")
        if event["type"] == "node_fallback":
            self._forbid_repeating(activation)
        else:
            _note_result(activation.effect, event)
        self._conclude(activation, event)
        if event.get("reason") == _WITHDRAWN:
            self.progress.withdraw(activation)
        else:
            self.progress.complete(activation, event["seq"], event.get(_OUTPUT_FIELD[event["type"]]), branch)

    def _fail(self, event: Event) -> None:
        activation = self._finishing(event)
        if event.get("reason") == Reason.OUTCOME_UNKNOWN and not activation.in_doubt:
            if not event.get("repeatable"):
                self.effects.note_unknown(activation, activation.effect)
            elif _is_at_most_once(activation):
                raise InvalidTransition(f"node '{activation.node.id}' may not be repeated")
        self._conclude(activation, event)
        reason = Reason.STOPPED if event.get("repeatable") else event.get("reason")
        self.progress.fail(activation, event["seq"], event.get("error"), reason)

    def _forbid_repeating(self, activation: Activation) -> None:
        if self.progress.semantics > 1 and (unknown := activation.unknown_outcome):
            raise InvalidTransition(
                f"the outcome of node '{unknown}' is unknown, and it may not be repeated or replaced"
            )

    def _conclude(self, activation: Activation, result: Event) -> None:
        self._teardown.ended.append(activation)
        if self.inheritance:
            self.inheritance.note_result(activation, result)
        for unit in activation.units.values():
            self.waits.close(unit)
            if unit.result is None and unit.opened.get("atMostOnce"):
                self.effects.note_unknown(activation, activation.calls.get(unit.key))

    def _note_progress(self, event: Event) -> None:
        activation = self._running(event)
        if not isinstance(activation.reports, set):
            activation.reports = set()
        activation.reports.add(report_digest(event.get("eventType"), event.get("payload")))

    def _skip(self, event: Event) -> None:
        if self.progress.skips.pop((event.get("path", ""), event["nodeId"]), None) is None:
            raise InvalidTransition(f"the flow does not rule out node '{event['nodeId']}'")

    def _retry(self, event: Event) -> None:
        activation = self._running(event)
        if event.get("reason") != Reason.WORKER_LOST:
            self._forbid_repeating(activation)
            self.progress.retry(activation)
            activation.reports = frozenset()
        elif self.progress.semantics > 1 and _is_at_most_once(activation):
            raise InvalidTransition(f"node '{activation.node.id}' may not be repeated")
        activation.attempt += 1
        if "wakeAt" in event:
            self._add_unit(activation, event)
        self._park(activation, (event["unit"],) if "wakeAt" in event else ())

    def _wait(self, event: Event) -> None:
        activation = self._running(event)
        if not all(key in activation.units for key in event["units"]):
            raise InvalidTransition(f"node '{activation.node.id}' waits for something that it has not begun")
        if "needs" in event:
            activation.held_for = (activation.held_for or {}) | {activation.worker: event["needs"]}
        if "after" not in event:
            self._park(activation, tuple(event["units"]))
        else:
            is_behind = len(activation.settled or ()) - activation.inherited_units > event["after"]
            self._park(activation, () if is_behind else None)

    def _park(self, activation: Activation, awaits: tuple[str, ...] | None) -> None:
        activation.awaits = awaits
        waits = awaits is None or (bool(awaits) and all(activation.units[key].result is None for key in awaits))
        self.progress.move(activation, Phase.PARKED if waits else Phase.READY)
        if activation.scope.halted:
            self.progress.release(activation)

    # Units

    def _open(self, event: Event) -> None:
        activation = self._running(event)
        earlier = activation.units.get(event["unit"])
        if earlier and earlier.inherited and event["type"] in REQUESTS:
            earlier = None  # The node now asks something else than was answered.
        # Only a call is ever begun again, and only when a crash left it without a result.
        if earlier and (earlier.result or {earlier.opened["type"], event["type"]} != {"call_start"}):
            raise InvalidTransition(f"node '{activation.node.id}' has already begun '{event['unit']}'")
        if activation.scope.halted:
            raise InvalidTransition("the run is stopping")
        if self.held and event["type"] == "call_start":
            raise InvalidTransition("the run is paused")
        if event["type"] == "scope_start":
            self._check_scopes(activation.node, event)
            # A function's flow calls and a run's undos are separate works, and do not try one work again.
            if activation.node.type not in ("function", "undo") and any(
                unit.scopes and unit.failed for unit in activation.units.values()
            ):
                self._forbid_repeating(activation)
        elif earlier and earlier.opened.get("atMostOnce"):
            raise InvalidTransition(f"the call '{event['unit']}' may not be repeated")
        elif "argumentsDigest" in event:
            activation.calls[event["unit"]] = self._effect(activation, event, activation.calls.get(event["unit"]))
        unit = self._add_unit(activation, event)
        if event["type"] == "scope_start":
            self._teardown.note_scopes(unit)
            self.progress.start_scopes(unit)

    def _check_scopes(self, node: Node, event: Event) -> None:
        if "flowDigest" in event:
            self._flow(event)
        elif "firstUndo" in event:
            left = (self.progress.undos.order or [])[max(event["firstUndo"], 0) :]
            if node is not UNDOING.entry or len(left) != event["count"] or any(one.is_undone for one in left):
                raise InvalidTransition("the run has no such effects to undo now")
        elif not all(0 <= body < len(node.bodies) for body in event.get("bodies", [0])):
            raise InvalidTransition(f"node '{node.id}' has no such body")
        if event["concurrency"] < 1 or len(event.get("items", range(event["count"]))) != event["count"]:
            raise InvalidTransition("its count or concurrency is wrong")

    def _add_unit(self, activation: Activation, event: Event) -> Unit:
        unit = activation.units[event["unit"]] = Unit(activation, event["unit"], event)
        self.waits.open(unit)
        return unit

    def _open_unit(self, event: Event) -> Unit:
        unit = self.activation(event).units.get(event["unit"])
        if unit is None or unit.result:
            raise InvalidTransition(f"node '{event['nodeId']}' is not waiting for '{event['unit']}'")
        return unit

    def _answer(self, event: Event) -> None:
        unit = self._open_unit(event)
        if unit.opened["type"] not in _SETTLED_BY[event["type"]]:
            raise InvalidTransition(f"{event['type']} does not answer {unit.opened['type']}")
        if unit.opened["type"] in REQUESTS and unit.activation.scope.halted:
            raise InvalidTransition("the run is stopping")
        if event["type"] == "approval_received":
            _check_ballot(unit, event)
        if event.get("partial"):
            unit.notes.append(event)
        else:
            if not event.get("failed"):
                _note_result(unit.activation.calls.get(unit.key), event)
            elif event.get("reason") == Reason.OUTCOME_UNKNOWN:
                self.effects.note_unknown(unit.activation, unit.activation.calls.get(unit.key))
            unit.failed = bool(event.get("failed")) and not event.get("final")
            self.progress.settle(unit, event)

    def _chase(self, event: Event) -> None:
        unit = self._open_unit(event)
        if unit.opened["type"] not in REQUESTS:
            raise InvalidTransition(f"'{unit.key}' is no request to a person")
        _check_ballot(unit, event)
        unit.notes.append(event)
        self.waits.schedule_chase(unit)

    def _time_out(self, event: Event) -> None:
        unit = self._open_unit(event)
        if unit.timed_out or "wakeAt" not in unit.opened or event["timestamp"] < unit.opened["wakeAt"]:
            raise InvalidTransition(f"the time of '{unit.key}' has not come")
        self._give_up(unit, event)

    def _withdraw(self, event: Event) -> None:
        unit = self._open_unit(event)
        if unit.timed_out or not (unit.activation.phase is Phase.RUNNING or unit in needless_timers(self.progress)):
            raise InvalidTransition(f"'{unit.key}' cannot be withdrawn now")
        if unit.opened.get("atMostOnce"):
            self.effects.note_unknown(unit.activation, unit.activation.calls.get(unit.key))
        self._give_up(unit, event)

    def _give_up(self, unit: Unit, event: Event) -> None:
        unit.timed_out = True
        if unit.open_scopes:
            self.progress.abandon(unit)
        else:
            self.progress.settle(unit, event)


def _is_at_most_once(activation: Activation) -> bool:
    return activation.node.policy.at_most_once or bool((activation.started or {}).get("atMostOnce"))


def _note_result(effect: Effect | None, event: Event) -> None:
    if effect and (effect.blocked_reason or effect.result) and not event.get("inherited"):
        raise InvalidTransition(f"node '{event['nodeId']}' repeats something that may not be repeated")
    if effect and effect.site:
        effect.result = effect.result or event


def _check_ballot(unit: Unit, event: Event) -> None:
    try:
        Ballot.of(unit).check(event)
    except (Conflict, Forbidden) as error:
        raise InvalidTransition(str(error)) from None


_WITHDRAWN = Reason.WITHDRAWN
_OUTPUT_FIELD = {"node_complete": "output", "node_fallback": "fallbackResult"}
_HANDLERS: dict[str, Callable[[RunState, Event], None]] = {
    "execution_start": RunState._begin,
    "execution_paused": RunState._pause,
    "execution_resumed": RunState._unpause,
    "execution_queued": RunState._queue,
    "execution_admitted": RunState._queue,
    "execution_stopping": RunState._stop,
    "execution_forked": RunState._fork,
    "result_inherited": RunState._inherit,
    "items_inherited": RunState._inherit,
    "effect_inherited": RunState._inherit,
    "unit_inherited": RunState._inherit,
    "undo_inherited": RunState._inherit,
    "undo_registered": RunState._register_undo,
    "effect_confirmed": RunState._note_outcome,
    "effect_refused": RunState._note_outcome,
    "execution_undoing": RunState._begin_undoing,
    "execution_stalled": RunState._stall,
    "code_changed": RunState._change_code,
    **dict.fromkeys(OUTCOMES, RunState._end),
    "node_start": RunState._claim,
    "node_resume": RunState._claim,
    **dict.fromkeys(_OUTPUT_FIELD, RunState._complete),
    "node_error": RunState._fail,
    "node_skipped": RunState._skip,
    "node_progress": RunState._note_progress,
    "node_retry": RunState._retry,
    "node_waiting": RunState._wait,
    **dict.fromkeys(("call_start", "wait_start", "event_wait", "scope_start", *REQUESTS), RunState._open),
    **dict.fromkeys(_SETTLED_BY, RunState._answer),
    **dict.fromkeys(CHASES, RunState._chase),
    "wait_end": RunState._time_out,
    "unit_withdrawn": RunState._withdraw,
    "execution_labelled": RunState._label,
}
