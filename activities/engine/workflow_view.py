"""What a run's Temporal workflow knows, as far as this process can tell, and whether it must be woken.

The workflow learns of the run in two ways: an activity returns a frontier, or a wake signal makes it ask for one. A
wake too many costs one local activity. A wake too few leaves the run to the reconciler, seconds later.
"""

from collections.abc import Collection
from itertools import islice

from sealflow.activities.engine.frontier import Frontier, temporal_name
from sealflow.flows.model import FUSED
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.values import epoch_of
from sealflow.settings.config import Config
from sealflow.tracing.lines import timestamp

_SHORT_WAIT_SECONDS = 1.0
"""A deadline nearer than this is slept through in the activity, as a Temporal timer would cost more."""
_MOST_STEPS = 500
"""Temporal allows a workflow 2,000 pending activities. Steps beyond this number are started later."""
_NOTHING = Frontier(0)


class WorkflowView:
    """Builds the frontiers for one run's workflow, and remembers the last one that was reported."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._reported = _NOTHING
        """The last frontier that the workflow is known to have, or to be about to ask for."""
        self._activities: list[str | None] = []

    @property
    def activities(self) -> Collection[str | None]:
        """The step of each activity that is open here, or None for one that only asks for the frontier."""
        return self._activities

    def open_activity(self, step: str | None) -> None:
        self._activities.append(step)

    def close_activity(self, step: str | None) -> None:
        self._activities.remove(step)

    def note_reported(self, frontier: Frontier) -> None:
        self._reported = frontier

    def forget(self) -> None:
        """Forget what was last reported, so that the next commit sends a wake.

        Another process may since have told the workflow that a step is done.
        """
        self._reported = _NOTHING

    def frontier(self, state: RunState) -> Frontier:
        if state.ending:
            return Frontier(state.count, outcome=state.status)
        nodes = {step: activation.node for step, activation in islice(state.steps().items(), _MOST_STEPS)}
        steps = {step: temporal_name(node.id) for step, node in nodes.items()}
        queues = {
            step: self._config.temporal_queue(node.policy.queue) for step, node in nodes.items() if node.policy.queue
        }
        if state.busy and not steps:
            steps[FUSED] = "end"
        return Frontier(state.count, steps, epoch_of(due) if (due := state.wake_at) else None, queues=queues)

    def is_behind(self, state: RunState, served: Collection[str]) -> bool:
        """Whether there is a step or a deadline that the workflow lacks. Timers of `served` steps fire here."""
        reported = self._reported
        if state.ending:
            return reported.outcome is None
        for step in state.progress.ready:
            if step not in reported.steps and step not in self._activities:
                return not state.held and len(reported.steps) < _MOST_STEPS
        timer = state.waits.next_timer()
        due = state.wake_at if timer and timer.activation.node.step not in served else state.stepless_wake_at
        return due is not None and (reported.wake_at is None or epoch_of(due) < reported.wake_at)

    def needs_wake(self, state: RunState, served: Collection[str]) -> bool:
        """Whether to send a wake. None is needed if an activity is about to return the frontier itself."""
        return self.is_behind(state, served) and all(
            step is not None and has_work(state, step) for step in self._activities
        )


def has_work(state: RunState, step: str) -> bool:
    """Whether the step's activity should stay open."""
    progress = state.progress
    if state.ending:
        return False
    if step in progress.running or (step in progress.ready and not state.held):
        return True
    timer = state.waits.next_timer()
    if timer is None or timer.activation.node.step != step:
        return False
    return bool(timer.opened["wakeAt"] < timestamp(_SHORT_WAIT_SECONDS))
