"""Checks and applies the events that start, park and end a node.

A node's life:

    ready --node_start--> running --node_complete | node_fallback | node_error--> ended
      ^                    |   ^
      |      node_waiting, |   | node_resume
      |        node_retry  v   |
      +----------------- parked (ready again when a unit that it awaits is settled)
"""

from collections.abc import Callable

from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.effects import Effect
from sealflow.flows.scheduler.run_tree import InvalidTransition, RunTree
from sealflow.flows.scheduler.state import Activation, Event, Phase, report_digest
from sealflow.flows.scheduler.undos import on_failure_of

_WITHDRAWN = Reason.WITHDRAWN
_OUTPUT_FIELD = {"node_complete": "output", "node_fallback": "fallbackResult"}


def _claim(run: RunTree, event: Event) -> None:
    activation = run.activation(event)
    first = event["type"] == "node_start"
    if activation.phase is not Phase.READY or first != (activation.started is None):
        raise InvalidTransition(f"node '{activation.node.id}' is not ready to {'start' if first else 'resume'}")
    if run.held:
        raise InvalidTransition("the run is paused")
    if first:
        activation.started = event
        if activation.node.reads or activation.node.bindings:
            activation.reads, activation.bound = activation.snapshot()
        if run.inheritance:
            run.inheritance.hand_units_to(activation)
        if "argumentsDigest" in event:
            activation.effect = effect_for(run, activation, event, activation.effect)
        run.executions += 1
    activation.claim, activation.worker = event["seq"], event.get("worker", "")
    run.stalled = False
    run.progress.move(activation, Phase.RUNNING)


def effect_for(run: RunTree, activation: Activation, event: Event, own: Effect | None) -> Effect:
    if own and own.digest == event["argumentsDigest"] and own.blocked_reason != "already_done":
        return own
    return run.effects.begin(activation, event, run.start.get("nonce", ""))


def _finishing(run: RunTree, event: Event) -> Activation:
    activation = run.running(event)
    if any(unit.open_scopes for unit in activation.units.values()):
        raise InvalidTransition(f"node '{activation.node.id}' has scopes that are not done")
    return activation


def _complete(run: RunTree, event: Event) -> None:
    activation = _finishing(run, event)
    branch = event.get("branch")
    if activation.scope.graph.jumps and branch is not None and not run.progress.can_jump(activation, branch):
        raise InvalidTransition(f"the flow has no node '{branch}' to go to")
    if event["type"] == "node_fallback":
        forbid_repeating(run, activation)
    else:
        note_result(activation.effect, event)
    _conclude(run, activation, event)
    if event.get("reason") == _WITHDRAWN:
        run.progress.withdraw(activation)
    else:
        run.progress.complete(activation, event["seq"], event.get(_OUTPUT_FIELD[event["type"]]), branch)


def _fail(run: RunTree, event: Event) -> None:
    activation = _finishing(run, event)
    if event.get("reason") == Reason.OUTCOME_UNKNOWN and not activation.in_doubt:
        if not event.get("repeatable"):
            run.effects.note_unknown(activation, activation.effect)
        elif _is_at_most_once(activation):
            raise InvalidTransition(f"node '{activation.node.id}' may not be repeated")
    _conclude(run, activation, event)
    reason = Reason.STOPPED if event.get("repeatable") else event.get("reason")
    run.progress.fail(activation, event["seq"], event.get("error"), reason, on_failure_of(activation, event))


def forbid_repeating(run: RunTree, activation: Activation) -> None:
    if run.progress.semantics > 1 and (unknown := activation.unknown_outcome):
        raise InvalidTransition(f"the outcome of node '{unknown}' is unknown, and it may not be repeated or replaced")


def _conclude(run: RunTree, activation: Activation, result: Event) -> None:
    run.teardown.ended.append(activation)
    if run.inheritance:
        run.inheritance.note_result(activation, result)
    for unit in activation.units.values():
        run.waits.close(unit)
        if unit.result is None and unit.opened.get("atMostOnce"):
            run.effects.note_unknown(activation, activation.calls.get(unit.key))


def _note_progress(run: RunTree, event: Event) -> None:
    activation = run.running(event)
    if not isinstance(activation.reports, set):
        activation.reports = set()
    activation.reports.add(report_digest(event.get("eventType"), event.get("payload")))


def _skip(run: RunTree, event: Event) -> None:
    if run.progress.skips.pop((event.get("path", ""), event["nodeId"]), None) is None:
        raise InvalidTransition(f"the flow does not rule out node '{event['nodeId']}'")


def _retry(run: RunTree, event: Event) -> None:
    activation = run.running(event)
    if event.get("reason") != Reason.WORKER_LOST:
        forbid_repeating(run, activation)
        run.progress.retry(activation)
        activation.reports = frozenset()
    elif run.progress.semantics > 1 and _is_at_most_once(activation):
        raise InvalidTransition(f"node '{activation.node.id}' may not be repeated")
    activation.attempt += 1
    if "wakeAt" in event:
        run.add_unit(activation, event)
    _park(run, activation, (event["unit"],) if "wakeAt" in event else ())


def _wait(run: RunTree, event: Event) -> None:
    activation = run.running(event)
    if not all(key in activation.units for key in event["units"]):
        raise InvalidTransition(f"node '{activation.node.id}' waits for something that it has not begun")
    if "needs" in event:
        activation.held_for = (activation.held_for or {}) | {activation.worker: event["needs"]}
    if "after" not in event:
        _park(run, activation, tuple(event["units"]))
    else:
        is_behind = len(activation.settled or ()) - activation.inherited_units > event["after"]
        _park(run, activation, () if is_behind else None)


def _park(run: RunTree, activation: Activation, awaits: tuple[str, ...] | None) -> None:
    activation.awaits = awaits
    waits = awaits is None or (bool(awaits) and all(activation.units[key].result is None for key in awaits))
    run.progress.move(activation, Phase.PARKED if waits else Phase.READY)
    if activation.scope.halted:
        run.progress.release(activation)


def _is_at_most_once(activation: Activation) -> bool:
    return activation.node.policy.at_most_once or bool((activation.started or {}).get("atMostOnce"))


def note_result(effect: Effect | None, event: Event) -> None:
    if effect and (effect.blocked_reason or effect.result) and not event.get("inherited"):
        raise InvalidTransition(f"node '{event['nodeId']}' repeats something that may not be repeated")
    if effect and effect.site:
        effect.result = effect.result or event


NODE_HANDLERS: dict[str, Callable[[RunTree, Event], None]] = {
    "node_start": _claim,
    "node_resume": _claim,
    **dict.fromkeys(_OUTPUT_FIELD, _complete),
    "node_error": _fail,
    "node_skipped": _skip,
    "node_progress": _note_progress,
    "node_retry": _retry,
    "node_waiting": _wait,
}
