"""Runs an edited flow offline against a recorded run, to see what the edit changes.

Pure nodes are computed with their recorded time and random seed. Effects, people and events are answered from the
record, and waits end at once. An effect whose arguments would now differ is a difference in itself, as its recorded
answer no longer shows what would happen.
"""

import heapq
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from sealflow.activities.engine.executor import run_attempt
from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.node_api.repeats import is_effect
from sealflow.activities.services import Resources
from sealflow.flows.checks.inputs import accept_input
from sealflow.flows.errors import SealflowError
from sealflow.flows.model import Flow
from sealflow.flows.placeholders import coincidence_in
from sealflow.flows.scheduler.inheritance import INHERITED_FIELDS
from sealflow.flows.scheduler.run_state import OUTCOMES, SEMANTICS, InvalidTransition, RunState
from sealflow.flows.scheduler.state import Activation, Event
from sealflow.flows.scheduler.waits import REQUESTS
from sealflow.flows.scheduler.withdrawals import needless_timers
from sealflow.flows.templates.rendering import references
from sealflow.flows.values import encode
from sealflow.replay.offline import Interrupt, NotChecked, OfflineHost, read_attached
from sealflow.tracing.collector import new_salt
from sealflow.tracing.comparison import (
    ENDING,
    NODE_RESULTS,
    Divergence,
    Place,
    difference,
    divergences,
    outcomes_of,
)
from sealflow.tracing.lines import timestamp


class _Recorded(NamedTuple):
    activation: Activation
    result: Event
    request: Event | None
    """The node's arguments, if it is an effect or waited for an answer."""


def _place(activation: Activation) -> Place:
    return Place(activation.scope.path, activation.node.id, activation.number)


def _asks_outside(activation: Activation) -> bool:
    return any(unit.opened["type"] in (*REQUESTS, "event_wait") for unit in activation.units.values())


async def regress(
    flow: Flow, attachments: Iterable[bytes], events: list[Event], resources: Resources
) -> list[Divergence]:
    """Where the flow diverges from the record. Empty if its effects and its ending are all the same."""
    if events[0].get("semantics") not in range(1, SEMANTICS + 1) or any("redacted" in event for event in events):
        raise SealflowError("a trace that is redacted, or from a newer release, cannot be the record")
    # Undos follow from the ending, which is compared, and the edited flow's would have no record to answer them.
    events = [*takewhile(lambda event: event["type"] != "execution_undoing", events[:-1]), events[-1]]
    run = _Regression(resources, events[0])
    try:
        run.read_record(attachments, events)
    except NotChecked as error:
        raise SealflowError(str(error)) from None
    except Exception as error:
        raise SealflowError(f"the record does not follow its own flow: {error}") from error
    try:
        await run.run(flow)
    except InvalidTransition as error:
        raise SealflowError(f"the record's answers do not fit the edited flow: {error}") from None
    except Interrupt as interrupt:
        raise SealflowError(str(interrupt.verdict)) from None
    recorded, produced = outcomes_of(events), outcomes_of(run.events)
    compared = [
        divergence._replace(seqs=(divergence.seqs[0], None))
        for divergence in divergences(recorded, produced, ("the record", "the edited flow"))
        if None not in divergence.seqs or run.is_uncalled_effect(divergence.place)
    ]
    shows = run.divergences or any(place == ENDING or run.is_uncalled_effect(place) for place, _, _ in compared)
    return sorted([*compared, *run.divergences], key=lambda divergence: divergence.seqs[0] or 0) if shows else []


class _Regression(OfflineHost):
    """Drives the scheduler through the edited flow, and answers its effects from the record."""

    def __init__(self, resources: Resources, start: Event) -> None:
        super().__init__(RunState(), "", start["executionId"], resources, resources.config.limits)
        self._start = start
        self._record: dict[Place, _Recorded] = {}
        self._answered: set[Place] = set()
        self.events: list[Event] = []
        self.divergences: list[Divergence] = []

    def read_record(self, attachments: Iterable[bytes], events: list[Event]) -> None:
        state, self.has_coincidences = self.state, coincidence_in(encode(events)) is not None
        for line in attachments:
            state.flows[Flow.digest_of(line)] = read_attached(line, self.limits)
        for event in events:
            if event["type"] in NODE_RESULTS:
                activation = state.activation(event)
                request = (
                    self._request(activation)
                    if _asks_outside(activation) or is_effect(activation.node, self.registry)
                    else None
                )
                self._record[_place(activation)] = _Recorded(activation, event, request)
            if event["type"] not in OUTCOMES:
                state.apply(event)
        if events[-1]["type"] not in OUTCOMES or state.stopping or state.continuation == "undo":
            raise NotChecked("the record must be of a run that ended by itself, and not of an open or a stopped one")

    def is_uncalled_effect(self, place: Place) -> bool:
        found = self._record.get(place)
        if found is None or found.request is None or place in self._answered:
            return False
        unit = found.activation.scope.unit
        while unit and _place(unit.activation) not in self._answered:
            unit = unit.activation.scope.unit
        return unit is None

    def _request(self, activation: Activation) -> Event:
        node = activation.node
        attempt = Attempt(self, activation)
        templates = attempt.templates
        templates.on_missing = lambda _: None
        settings = [node.settings, node.late_settings]
        return {
            "type": node.type,
            "settings": node.settings | node.late_settings,
            "input": activation.input,
            "bindings": {name: stored.value for name, stored in activation.bound.items()},
            "variables": templates.input_variables(),
            "templates": {reference.text: templates.value(reference) for reference in references(settings)},
        }

    async def run(self, flow: Flow) -> None:
        state = self.state = RunState()
        progress = state.progress
        state.flows[flow.digest] = flow
        given = accept_input(flow, self._start["input"])
        start = self._start | {"semantics": SEMANTICS, "flowDigest": flow.digest, "input": given}
        self.take(start)
        started: list[tuple[int, int, Activation]] = []
        while not state.ending:
            self.limits.check("node_executions", state.executions, "the number of node executions in the run")
            for timer in list(needless_timers(progress)):
                self._emit(timer.activation, "unit_withdrawn", {"unit": timer.key})
            for path, node_id in list(progress.skips):
                self.take({"type": "node_skipped", "nodeId": node_id, "path": path})
            for activation in [activation for nodes in progress.ready.values() for activation in nodes]:
                # Nodes end in the record's order, which is what decided its races.
                heapq.heappush(started, (self._claim(activation), state.count, activation))
            if started:
                await self._attempt(heapq.heappop(started)[-1])
            elif unit := state.waits.next_timer():
                self._emit(unit.activation, "wait_end", {"unit": unit.key, "timestamp": unit.opened["wakeAt"]})
            elif ending := state.due_ending():
                self.take(dict(ending))
            else:
                return

    def _claim(self, activation: Activation) -> int:
        found = self._record.get(_place(activation))
        earlier = (found and found.activation.started) or {}
        seed_fields: Event = {name: earlier[name] for name in ("timestamp", "salt") if name in earlier}
        self._emit(activation, "node_resume" if activation.started else "node_start", seed_fields)
        return found.result["seq"] if found else -1

    async def _attempt(self, activation: Activation) -> None:
        place = _place(activation)
        found = self._record.get(place)
        if activation.scope.halted or not (is_effect(activation.node, self.registry) or (found and found.request)):
            await run_attempt(self.attempt_for(activation))
            if _asks_outside(activation):
                self.divergences.append(Divergence(place, "it waits for an answer that the record lacks", (None, None)))
        elif found is None or found.request is None:
            cause = "it is an effect, and the record has no answer for it"
            self.divergences.append(Divergence(place, cause, (None, None)))
            self._emit(activation, "node_error", {"error": cause})
        else:
            wording = "it was called with {}, and would now be with {}"
            if change := difference(found.request, self._request(activation), None, wording):
                self.divergences.append(Divergence(place, change, (found.result["seq"], None)))
            self._answered.add(place)
            answer = {
                name: found.result[name]
                for name in (*INHERITED_FIELDS, "branch", "reason", "repeatable")
                if name in found.result
            }
            self._emit(activation, found.result["type"], answer)

    def _emit(self, activation: Activation, kind: str, fields: Event) -> None:
        self.take({"nodeId": activation.node.id, "path": activation.scope.path, **fields, "type": kind})

    def take(self, event: Event, author: Attempt | None = None) -> Event:
        heading = {"executionId": self._start["executionId"], "timestamp": timestamp(), "salt": new_salt()}
        event = heading | event | {"seq": self.state.count}
        self.state.apply(event)
        self.events.append(event)
        return event
