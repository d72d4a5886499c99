"""Appends to a long chat variable. The journal holds only what is added, and the whole value is put together here.

Such an assignment's recorded output has the member `__appended`, with the items or the text that each variable gains.
"""

from typing import Any

from sealflow.flows.model import APPENDED
from sealflow.flows.scheduler.state import Activation, Scope, StoredOutput, Unit
from sealflow.flows.values import encode


def size_of(variable: StoredOutput) -> int:
    """The size of a variable's JSON. Only the first append has to measure it."""
    return variable.size or len(encode(variable.value))


def size_added(added: Any) -> int:
    """By how much these items, or this text, lengthen the JSON of a variable that is not empty."""
    return len(encode(added)) - (1 if added and isinstance(added, list) else 2)


def variable_of(activation: Activation, name: str) -> StoredOutput:
    """A chat variable as it was when the node started."""
    return activation.bound.get(name) or StoredOutput(0, activation.scope.flow.chat_variables[name].initial)


def _is_append(activation: Activation, output: Any) -> bool:
    node = activation.node
    if not (node.takes_turns and node.version > 1 and isinstance(output, dict)) or APPENDED in node.writes:
        return False
    return isinstance(output.get(APPENDED), dict) and output[APPENDED].keys() <= node.writes.keys()


def _extended(activation: Activation, name: str, added: Any, seq: int) -> StoredOutput:
    """A variable's new value. It is None if an earlier part of it was erased."""
    before = variable_of(activation, name)
    if type(added) in (list, str) and type(added) is type(before.value):
        return StoredOutput(seq, before.value + added, None, activation.node, size_of(before) + size_added(added))
    return StoredOutput(seq, None, None, activation.node)


def whole_output(activation: Activation, output: Any, seq: int) -> tuple[Any, dict[str, StoredOutput]]:
    """The output that later nodes get for a recorded one, and the variables that it appends to."""
    if not _is_append(activation, output):
        return output, {}
    slots = {name: _extended(activation, name, added, seq) for name, added in output[APPENDED].items()}
    others = {name: value for name, value in output.items() if name != APPENDED}
    return others | {name: slot.value for name, slot in slots.items()}, slots


def keep_only_appended(scope: Scope, unit: Unit) -> None:
    """Let a finished item of a loop keep what it appended. The whole variable, once for each item, is quadratic."""
    for node_id, stored in scope.stored_outputs.items():
        if stored.recorded is not None:
            unit.last_appends = unit.last_appends or {}
            if scope.index >= unit.last_appends.get(node_id, (0,))[0]:
                unit.last_appends[node_id] = scope.index, stored
            scope.stored_outputs[node_id] = StoredOutput(stored.seq, stored.recorded, stored.branch, stored.node)
