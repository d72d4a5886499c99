"""Records an effect that has an undo: before it begins, and once it is known whether it has happened."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sealflow.activities.errors import ControlFlow, as_node_error, is_failure, may_have_acted
from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.node_api.results import Routed
from sealflow.activities.registry.tools import Tool
from sealflow.activities.user_code.current import CURRENT
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.undo import UndoRegistered
from sealflow.flows.scheduler.run_state import InvalidTransition, RunState
from sealflow.flows.scheduler.state import Activation, Unit
from sealflow.flows.scheduler.undos import effect_id
from sealflow.flows.templates.rendering import MISSING, references
from sealflow.flows.templates.undoing import is_recorded

KEY_PARAMETER = "effect_key"
"""The parameter by which a tool's undo gets the idempotency key of the call."""
_AFTER_ACTING = (Reason.OUTCOME_UNKNOWN, Reason.PROCESS_DIED, Reason.LIMIT, Reason.OUTPUT_FAILED_SCHEMA)


def answers_for(state: RunState, activation: Activation, call: str = "") -> bool:
    """Whether an effect is this run's to undo. One that an undo makes is not, nor one that a fork's parent has done."""
    effects = (activation.calls.get(call), activation.effect)
    return state.progress.undos.order is None and not any(effect and effect.is_parents for effect in effects)


async def with_compensation(attempt: Attempt, work: Callable[[], Awaitable[Any]]) -> Any:
    """Do the work of a node that has `compensate`."""
    effect = attempt.activation.node
    assert effect.undo
    undo, templates = effect.undo.entry, replace(attempt.templates, resolve=None, names={})
    named = references([undo.settings, undo.late_settings, undo.input_variables])
    wanted = (one for one in named if is_recorded(one, undo))
    values = {one.text: value for one in wanted if (value := templates.lookup(one)) is not MISSING}
    return await _recorded(attempt, {"type": "undo_registered", "values": values}, work)


async def with_undo(
    attempt: Attempt, tool: Tool, arguments: Mapping[str, Any], work: Callable[[], Awaitable[Any]]
) -> Any:
    """Call a tool that has an undo. The node's own `compensate` takes precedence."""
    assert tool.undo
    if attempt.activation.node.undo:
        return await work()
    given = {**arguments, KEY_PARAMETER: attempt.idempotency_key}
    values = {name: given[name] for name in tool.undo.parameters if name in given}
    event: UndoRegistered = {"type": "undo_registered", "tool": tool.undo.name, "values": values}
    if (name := result_parameter(tool, tool.undo)) is not None:
        event["resultAs"] = name
    return await _recorded(attempt, event, work)


def result_parameter(tool: Tool, undo: Tool) -> str | None:
    """The first parameter of an undo that the tool does not have, unless that is its key."""
    others = (name for name in undo.parameters if name not in tool.parameters and name != KEY_PARAMETER)
    declared = inspect.signature(undo.function).parameters
    # One with a default is an option of the undo's own, unless that default stands for an unknown outcome.
    wanted = (
        name for name in others if name not in declared or declared[name].default in (None, inspect.Parameter.empty)
    )
    return next(wanted, None)


async def _recorded(attempt: Attempt, event: UndoRegistered, work: Callable[[], Awaitable[Any]]) -> Any:
    call, has_begun = CURRENT.get()[1], False
    if not answers_for(attempt.host.state, attempt.activation, call):
        return await work()
    key = attempt.idempotency_key
    effect = effect_id(key)

    def is_partly_done() -> bool:
        """A called flow or an agent may have acted before it failed, or began to wait."""
        return "tool" not in event and any(map(_may_have_acted, attempt.activation.units.values()))

    attempt.emit({**event, "effect": effect, "effectKey": key})
    try:
        await attempt.host.committed()
        has_begun = True
        result = await work()
    except BaseException as error:
        if (
            not has_begun
            or call in attempt.not_begun
            or (_changed_nothing(error, attempt.semantics) and not is_partly_done())
        ):
            with suppress(InvalidTransition):  # The attempt may have been overtaken.
                attempt.emit({"type": "effect_refused", "effect": effect})
        raise
    output = result.output if isinstance(result, Routed) else result
    if attempt.masker and (sensitive := attempt.activation.node.sensitive):
        attempt.masker.declare(output, sensitive)
    (await attempt.prepare({"type": "effect_confirmed", "effect": effect, "output": output}))()
    return result


def _may_have_acted(unit: Unit) -> bool:
    kind, result = unit.opened["type"], unit.result or {}
    return kind == "scope_start" or (kind == "call_start" and not result.get("failed"))


def _changed_nothing(error: BaseException, semantics: int) -> bool:
    if not is_failure(error):
        return isinstance(error, ControlFlow)  # The node waits, as for its sign-off, and registers again afterwards.
    return not (may_have_acted(error, semantics) or as_node_error(error).reason in _AFTER_ACTING)
