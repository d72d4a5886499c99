"""The scheduler: it folds a run's events in order and says what may happen next.

It has no I/O and no clock, and it refuses an event that the flow does not allow before it changes
anything. Execution, recovery and offline replay all go through `RunState.apply`. Control flow depends
only on the public part of events, so a redacted trace folds too, with None for the hidden values.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import cast

from sealflow.flows.model import Flow, Node
from sealflow.flows.scheduler.codes import Reason, RunStatus
from sealflow.flows.scheduler.endings import ending_of
from sealflow.flows.scheduler.events.runs import Ending
from sealflow.flows.scheduler.events.undo import ExecutionUndoing
from sealflow.flows.scheduler.inheritance import Inheritance
from sealflow.flows.scheduler.node_transitions import NODE_HANDLERS
from sealflow.flows.scheduler.run_tree import InvalidTransition, RunTree
from sealflow.flows.scheduler.state import Activation, Event, StoredOutput
from sealflow.flows.scheduler.undos import holds
from sealflow.flows.scheduler.unit_transitions import UNIT_HANDLERS
from sealflow.flows.values import instant

__all__ = ["OUTCOMES", "SEMANTICS", "InvalidTransition", "RunState"]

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


class RunState(RunTree):
    """The state of one run, folded from its events.

    `apply` is the only way to change it. `steps`, `wake_at`, `due_ending` and `status` say what may happen next.
    """

    def __init__(self, *, forgets_ended: bool = False) -> None:
        """With `forgets_ended`, a node's units are freed at the event after its result."""
        self._forgets_ended = forgets_ended
        super().__init__()
        self._is_released = False
        self.count = 0
        self.ending: Event | None = None
        self.deadline: str | None = None
        """When the run is to be stopped, if it has not ended or begun to stop by then."""
        self.labels: dict[str, str] = {}
        self.unset_labels: dict[str, str] = {}
        """The templates of the flow's labels that have no value yet."""
        self.code: dict[str, str] = {}
        self.continuation: str | None = None
        """`retry` or `undo`, if the run has taken another's place."""
        self._verdict: Ending | None = None
        """How the run will end, once its undos have begun."""

    def apply(self, event: Event) -> None:
        kind = event["type"]
        if self.ending:
            raise InvalidTransition("the run has ended")
        assert not self._is_released
        if (kind == "execution_start") != (self.count == 0):
            raise InvalidTransition("a run begins with execution_start, and has only one")
        if self._forgets_ended and self.teardown.ended:
            self.teardown.sweep()
        handler = _HANDLERS.get(kind)
        if handler:
            handler(self, event)
        elif "unit" in event:
            self.open_unit(event).notes.append(event)
        elif "nodeId" in event:
            self.running(event)
        self.count += 1

    def release(self) -> None:
        """Break the state's reference cycles. No event can be applied afterwards, and its nodes have lost their units.

        What is known of the run as a whole, such as `start`, `ending` and the root's outputs, can still be read.
        """
        self._is_released = True
        self.teardown.release(list(self.progress.scopes.values()))

    # What may happen next

    def steps(self) -> dict[str, Activation]:
        """Each step that has work, with one of the nodes that it is for."""
        waiting = {} if self.held else self.progress.ready
        return {step: next(iter(nodes)) for step, nodes in (*waiting.items(), *self.progress.running.items())}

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

    # The run

    def _begin(self, event: Event) -> None:
        self.progress.begin(self.flow_of(event), event["seq"], event.get("input"), event.get("semantics", SEMANTICS))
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
            flow = self.flow_of(event)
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
            self.running(event)
        for name, value in event.get("labels", {}).items():
            self.labels[name] = value
            self.unset_labels.pop(name, None)

    def _stall(self, event: Event) -> None:
        self.stalled = True

    def _pause(self, event: Event) -> None:
        if "nodeId" in event:  # The event only reports that one node waits, and pauses nothing else.
            self.running(event)
            return
        if self.paused or self.stopping:
            raise InvalidTransition("the run is already stopping" if self.stopping else "the run is already paused")
        self.paused = True

    def _unpause(self, event: Event) -> None:
        if "nodeId" in event:
            unit = self.running(event).units.get(event["unit"])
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
        activation = self.running(event)
        self._add_undo(event, activation.scope.flow, activation.node)

    def _add_undo(self, event: Event, flow: Flow, node: Node) -> None:
        if self._verdict or not ("tool" in event or node.undo):
            raise InvalidTransition(f"node '{node.id}' has no undo")
        self.progress.undos.register(event, flow, node)

    def _note_outcome(self, event: Event) -> None:
        self.running(event)
        undos = self.progress.undos
        if self._verdict or event["effect"] not in undos.by_id:
            raise InvalidTransition("no such effect has been attempted")
        (undos.confirm if event["type"] == "effect_confirmed" else undos.refuse)(event)

    def _begin_undoing(self, event: Event) -> None:
        if (due := self.due_undoing()) is None or due["count"] != event["count"]:
            raise InvalidTransition("the run has no such effects to undo now")
        self._verdict, self.deadline, self.unset_labels = self._outcome(), None, {}
        self.progress.begin_undoing(event["seq"])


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
    "execution_labelled": RunState._label,
    **NODE_HANDLERS,
    **UNIT_HANDLERS,
}
