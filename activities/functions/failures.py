"""How a step's exception is recorded, and raised again in the function, so that `except` behaves as in Python."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import dropwhile
from typing import Any, cast

from sealflow.activities.errors import Escaped, NodeError, RemoteFailure, as_node_error, may_have_acted
from sealflow.activities.functions import keys
from sealflow.activities.functions.exception_values import LONGEST_TEXT, dumped, is_kept, loaded
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.state import Event, Unit
from sealflow.flows.values import decode, encode

_EXCEPTION = "exception"
_UNIT = "_sealflow_unit"


class StepFailed(NodeError):
    """A step has failed. If it raised an exception, this is also an instance of that exception's class."""

    _step = ""
    _recorded: NodeError | None = None
    _text = ""

    def __str__(self) -> str:
        return self._text or Exception.__str__(self)


class OutcomeUnknown(StepFailed):
    """A tool that is `at_most_once` may or may not have acted."""


class Rejected(StepFailed):
    """An approval or a sign-off was rejected, or its time ran out."""


class Expired(StepFailed, TimeoutError):
    """A step, an event or an answer took longer than its `timeout`."""


_BY_REASON: dict[str | None, type[StepFailed]] = {
    Reason.OUTCOME_UNKNOWN: OutcomeUnknown,
    Reason.APPROVAL_REJECTED: Rejected,
    Reason.APPROVAL_EXPIRED: Rejected,
    Reason.TIMEOUT: Expired,
    Reason.INPUT_EXPIRED: Expired,
}


def step_failed(step: str, error: str, reason: Reason | None = None, details: Mapping[str, Any] = {}) -> StepFailed:
    details = decode(encode(details))
    raised = details.pop(_EXCEPTION, None)
    kind = _BY_REASON.get(reason) or (_class_for(raised["classes"]) if raised else StepFailed)
    failure, recorded = kind.__new__(kind), NodeError(error, permanent=True, reason=reason, **details)
    vars(failure).update(vars(recorded), _step=step, _recorded=recorded, _text=error)
    failure.args = (error,)
    if raised and reason not in _BY_REASON:
        vars(failure).update({name: loaded(one) for name, one in raised["attributes"].items()}, _text=raised["text"])
        failure.args = tuple(map(loaded, raised["args"]))
    return failure


def failure_in(step: str, result: Event) -> StepFailed:
    return step_failed(step, result.get("metadata", result)["error"], result.get("reason"), result.get("details", {}))


def note_unit(error: Exception, unit: Unit) -> None:
    vars(error)[_UNIT] = unit.key


def units_behind(error: BaseException) -> set[str]:
    """The steps whose failures led to an exception."""
    return {vars(cause)[_UNIT] for cause in _causes_of(error) if _UNIT in vars(cause)}


def uncaught(error: BaseException, settled: Sequence[Unit]) -> BaseException:
    """What fails the node when its function raises this."""
    fatal = units_behind(error)
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, StepFailed) and (recorded := error._recorded):
        failure = NodeError(f"the step '{error._step}' failed: {recorded}", reason=recorded.reason, **recorded.details)
    elif fatal:
        failure = as_node_error(error)
    else:
        return error
    failure.permanent, failure.details["failedUnits"] = True, _setbacks_since(fatal, settled)
    return failure


def _causes_of(error: BaseException) -> set[BaseException]:
    found, pending = set(), [error]
    for cause in pending:
        if cause not in found:
            found.add(cause)
            pending += filter(None, (cause.__cause__, cause.__context__))
            pending += cause.exceptions if isinstance(cause, BaseExceptionGroup) else ()
    return found


def _setbacks_since(fatal: set[str], settled: Sequence[Unit]) -> list[str]:
    """The units that a retry makes anew: the setbacks with which the fatal steps ended, and those of later steps.

    A setback that the function or a step went on from stays as it was, so that the retry takes the same path.
    """
    since = dropwhile(lambda unit: unit.key not in fatal, settled)
    undecided, named = {keys.step_of(unit.key) for unit in since}, []
    for unit in reversed(settled):
        if (step := keys.step_of(unit.key)) in undecided:
            if _is_setback(unit) or (unit.key in fatal and {"event", "values"} & set(unit.result or ())):
                # An event or an answer that did not fit its type is awaited anew.
                named.append(unit.key)
            elif unit.key != step or step not in fatal:
                undecided.remove(step)
    nested = [part.key for unit in settled if unit.key in fatal for part in _nested_setbacks(unit, settled)]
    return [*dict.fromkeys(named + nested)]


def _nested_setbacks(step: Unit, settled: Sequence[Unit]) -> list[Unit]:
    """The nested steps that made a step fail, and its later setbacks. Parallel ones may have succeeded meanwhile."""
    causes = (step.result or {}).get("details", {}).get("failedUnits", ())
    since = dropwhile(lambda unit: not any(keys.is_part_of(unit.key, cause) for cause in causes), settled)
    return [unit for unit in since if keys.step_of(unit.key) == step.key and _is_setback(unit)]


def _is_setback(unit: Unit) -> bool:
    result = unit.result or {}
    return bool(result.get("failed")) or result.get("approved") is False or unit.timed_out or unit.failed


def recordable(error: Exception, semantics: int) -> NodeError:
    """The failure to record for an exception, with what it takes to raise that again."""
    if isinstance(error, NodeError) and type(error) in (NodeError, RemoteFailure):
        return error
    cause = error._recorded or error if isinstance(error, StepFailed) else error
    failure = as_node_error(cause)
    details = failure.details if isinstance(error, Escaped) else failure.details | {_EXCEPTION: _described(error)}
    return RemoteFailure(str(failure), failure.permanent, failure.reason, details, may_have_acted(cause, semantics))


def _described(error: Exception) -> dict[str, Any]:
    classes = [kind for kind in type(error).__mro__ if issubclass(kind, Exception) and kind not in StepFailed.__mro__]
    return {
        "classes": [[kind.__module__, kind.__qualname__] for kind in classes],
        "text": str(error)[:LONGEST_TEXT].encode(errors="replace").decode(),
        "args": list(map(dumped, error.args)) if all(map(is_kept, error.args)) else [],
        "attributes": {name: dumped(one) for name, one in vars(error).items() if name[:1] != "_" and is_kept(one)},
    }


def _class_for(names: list[list[str]]) -> type[StepFailed]:
    """The nearest of these classes that is loaded. Nothing is imported, as a trace may come from anyone."""
    for module, name in names:
        named = getattr(sys.modules.get(module), "__dict__", {}).get(name) or _searched(module, name)
        if isinstance(named, type) and issubclass(named, Exception):
            with suppress(TypeError):  # Some classes cannot be extended, or made without their arguments.
                return _combined_with(cast(type, named))
    return StepFailed


def _searched(module: str, name: str) -> type | None:
    """A class inside a function or a class, or one of a file that is the main script in only one of two processes."""
    found = None
    pending: list[type] = [Exception]
    while pending:
        kind = pending.pop()
        pending += reversed(type.__subclasses__(kind))
        is_same_file = kind.__module__ == module or "__main__" in (kind.__module__, module)
        if kind.__qualname__ == name and is_same_file and kind.__module__ != __name__:
            found = kind
    return found


@cache
def _combined_with(kind: type) -> type[StepFailed]:
    if issubclass(kind, StepFailed):
        return kind
    members = {"__module__": __name__, "__str__": StepFailed.__str__, "__repr__": BaseException.__repr__}
    combined: type[StepFailed] = type(kind.__name__, (kind, StepFailed), members)
    combined.__new__(combined)
    return combined
