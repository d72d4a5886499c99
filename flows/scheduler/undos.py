"""The effects of a run that have an undo, and the scopes in which they are undone.

Once a run's own nodes have ended without success, one node of the type `undo` takes the place of its graph. That node
opens a scope for each effect, so an undo is a node like any other: it is retried, signed off, resumed and replayed.
"""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any, Literal

from sealflow.flows.model import Flow, Graph, Node, Policy, Retry
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.state import Activation, Event, Scope, StoredOutput, Undoable, Unit

UNDOING = Graph.of_one(Node("__undo__", "undo"))
UNDO_RETRY = Retry(4)
"""An undo with no policy of its own is tried this often before a person is asked."""
UNDO_INPUT = ("output", "effectKey", "outcome")
"""The members of the input of a `compensate`."""


def effect_id(idempotency_key: str) -> str:
    return sha256(idempotency_key.encode()).hexdigest()[:20]


class Undos:
    """Folds the events that register, confirm and refuse effects. All attempts under one key are one effect."""

    def __init__(self) -> None:
        self.by_id: dict[str, Undoable] = {}
        """In the order in which they last began or finished."""
        self.order: list[Undoable] | None = None
        """The order of the undos, once they have begun."""

    def register(self, event: Event, flow: Flow, node: Node) -> Undoable:
        effect = self.by_id.pop(event["effect"], None) or Undoable(event, flow, node)
        effect.registered = event
        effect.doubts += 1
        self.by_id[event["effect"]] = effect
        return effect

    def confirm(self, event: Event) -> None:
        effect = self.by_id[event["effect"]] = self.by_id.pop(event["effect"])
        effect.confirmed = event

    def refuse(self, event: Event) -> None:
        effect = self.by_id[event["effect"]]
        effect.doubts -= 1
        if not (effect.doubts or effect.confirmed):
            del self.by_id[event["effect"]]

    @property
    def standing(self) -> list[Undoable]:
        return [effect for effect in self.by_id.values() if not effect.is_undone]

    @property
    def outcome(self) -> Literal["undone", "standing"]:
        return "standing" if self.standing else "undone"


def fatal_units(activation: Activation, failed: Event) -> list[Unit]:
    """The units whose failures may be why a node failed. A function names those that it did not catch."""
    if activation.node.type != "function":
        return [*activation.units.values()]
    return [activation.units[key] for key in failed.get("failedUnits", ())]


def on_failure_of(activation: Activation, failed: Event) -> str | None:
    """Whether a node's failure asks to `hold` or to `undo`: by its own setting, that of its cause, or its flow's."""
    if activation.scope.halted:
        return None
    causes = [
        failure for unit in fatal_units(activation, failed) for scope in unit.scopes for failure in scope.failures
    ]
    if failed.get("reason") == Reason.RETHROWN and activation.cause:
        causes.append(activation.cause)
    inner = {failure.on_failure for failure in causes}
    inherited = "hold" if "hold" in inner else "undo" if "undo" in inner else None
    return activation.node.policy.on_failure or inherited or activation.scope.flow.rules.get("onFailure")


def holds(root: Scope) -> bool:
    """Whether a run that has not completed leaves its effects standing."""
    asked = {failure.on_failure for failure in root.failures} - {None} or {root.flow.rules.get("onFailure")}
    return "hold" in asked


def undo_of(effect: Undoable) -> tuple[Graph, StoredOutput, Mapping[str, StoredOutput]]:
    """The graph of an effect's undo, its input, and the outputs that it can read."""
    registered, confirmed, node = effect.registered, effect.confirmed, effect.node
    seq, output = (confirmed or registered)["seq"], (confirmed or {}).get("output")
    if "tool" in registered:
        given = registered.get("values", {}) | ({registered["resultAs"]: output} if "resultAs" in registered else {})
        return _calling(registered["tool"], node), StoredOutput(seq, given), {}
    assert node.undo
    facts: dict[str, Any] = {"effectKey": registered.get("effectKey"), "outcome": "done" if confirmed else "unknown"}
    if not confirmed:
        return node.undo, StoredOutput(seq, facts), {}
    return node.undo, StoredOutput(seq, facts | {"output": output}), {node.id: StoredOutput(seq, output, None, node)}


def _calling(tool: str, owner: Node) -> Graph:
    if (name := f"undo by {tool}") not in owner.prepared:
        policy = Policy(UNDO_RETRY, queue=owner.policy.queue)
        node = Node(f"{owner.id}:undo", "tool", {"tool": tool}, None, policy, tools=(tool,), step=owner.step, version=2)
        owner.prepared[name] = Graph.of_one(node)
    graph: Graph = owner.prepared[name]
    return graph
