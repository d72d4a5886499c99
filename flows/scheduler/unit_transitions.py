"""Checks and applies the events that open and settle a node's units: its calls, waits, requests and scopes."""

from collections.abc import Callable

from sealflow.flows.errors import Conflict, Forbidden
from sealflow.flows.model import Node
from sealflow.flows.scheduler.approvals import CHASES, Ballot
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.node_transitions import effect_for, forbid_repeating, note_result
from sealflow.flows.scheduler.run_tree import InvalidTransition, RunTree
from sealflow.flows.scheduler.state import Event, Phase, Unit
from sealflow.flows.scheduler.undos import UNDOING
from sealflow.flows.scheduler.waits import REQUESTS
from sealflow.flows.scheduler.withdrawals import needless_timers

_SETTLED_BY = {
    "call_complete": ("call_start",),
    "tool.execution": ("call_start",),
    "approval_received": ("approval_required",),
    "input_received": ("needs_input",),
    "event_received": ("event_wait",),
}


def _open(run: RunTree, event: Event) -> None:
    activation = run.running(event)
    earlier = activation.units.get(event["unit"])
    if earlier and earlier.inherited and event["type"] in REQUESTS:
        earlier = None  # The node now asks something else than was answered.
    # Only a call is ever begun again, and only when a crash left it without a result.
    if earlier and (earlier.result or {earlier.opened["type"], event["type"]} != {"call_start"}):
        raise InvalidTransition(f"node '{activation.node.id}' has already begun '{event['unit']}'")
    if activation.scope.halted:
        raise InvalidTransition("the run is stopping")
    if run.held and event["type"] == "call_start":
        raise InvalidTransition("the run is paused")
    if event["type"] == "scope_start":
        _check_scopes(run, activation.node, event)
        # A function's flow calls and a run's undos are separate works, and do not try one work again.
        if activation.node.type not in ("function", "undo") and any(
            unit.scopes and unit.failed for unit in activation.units.values()
        ):
            forbid_repeating(run, activation)
    elif earlier and earlier.opened.get("atMostOnce"):
        raise InvalidTransition(f"the call '{event['unit']}' may not be repeated")
    elif "argumentsDigest" in event:
        activation.calls[event["unit"]] = effect_for(run, activation, event, activation.calls.get(event["unit"]))
    unit = run.add_unit(activation, event)
    if event["type"] == "scope_start":
        run.teardown.note_scopes(unit)
        run.progress.start_scopes(unit)


def _check_scopes(run: RunTree, node: Node, event: Event) -> None:
    if "flowDigest" in event:
        run.flow_of(event)
    elif "firstUndo" in event:
        left = (run.progress.undos.order or [])[max(event["firstUndo"], 0) :]
        if node is not UNDOING.entry or len(left) != event["count"] or any(one.is_undone for one in left):
            raise InvalidTransition("the run has no such effects to undo now")
    elif not all(0 <= body < len(node.bodies) for body in event.get("bodies", [0])):
        raise InvalidTransition(f"node '{node.id}' has no such body")
    if event["concurrency"] < 1 or len(event.get("items", range(event["count"]))) != event["count"]:
        raise InvalidTransition("its count or concurrency is wrong")


def _answer(run: RunTree, event: Event) -> None:
    unit = run.open_unit(event)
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
            note_result(unit.activation.calls.get(unit.key), event)
        elif event.get("reason") == Reason.OUTCOME_UNKNOWN:
            run.effects.note_unknown(unit.activation, unit.activation.calls.get(unit.key))
        unit.failed = bool(event.get("failed")) and not event.get("final")
        run.progress.settle(unit, event)


def _chase(run: RunTree, event: Event) -> None:
    unit = run.open_unit(event)
    if unit.opened["type"] not in REQUESTS:
        raise InvalidTransition(f"'{unit.key}' is no request to a person")
    _check_ballot(unit, event)
    unit.notes.append(event)
    run.waits.schedule_chase(unit)


def _time_out(run: RunTree, event: Event) -> None:
    unit = run.open_unit(event)
    if unit.timed_out or "wakeAt" not in unit.opened or event["timestamp"] < unit.opened["wakeAt"]:
        raise InvalidTransition(f"the time of '{unit.key}' has not come")
    _give_up(run, unit, event)


def _withdraw(run: RunTree, event: Event) -> None:
    unit = run.open_unit(event)
    if unit.timed_out or not (unit.activation.phase is Phase.RUNNING or unit in needless_timers(run.progress)):
        raise InvalidTransition(f"'{unit.key}' cannot be withdrawn now")
    if unit.opened.get("atMostOnce"):
        run.effects.note_unknown(unit.activation, unit.activation.calls.get(unit.key))
    _give_up(run, unit, event)


def _give_up(run: RunTree, unit: Unit, event: Event) -> None:
    unit.timed_out = True
    if unit.open_scopes:
        run.progress.abandon(unit)
    else:
        run.progress.settle(unit, event)


def _check_ballot(unit: Unit, event: Event) -> None:
    try:
        Ballot.of(unit).check(event)
    except (Conflict, Forbidden) as error:
        raise InvalidTransition(str(error)) from None


UNIT_HANDLERS: dict[str, Callable[[RunTree, Event], None]] = {
    **dict.fromkeys(("call_start", "wait_start", "event_wait", "scope_start", *REQUESTS), _open),
    **dict.fromkeys(_SETTLED_BY, _answer),
    **dict.fromkeys(CHASES, _chase),
    "wait_end": _time_out,
    "unit_withdrawn": _withdraw,
}
