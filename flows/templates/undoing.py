"""The templates of an undo. They mean what they meant in its effect, and may also name that effect's outcome."""

from typing import Any

from sealflow.flows.model import Node
from sealflow.flows.scheduler.undos import UNDO_INPUT
from sealflow.flows.templates.rendering import MISSING, Reference, Templates


def is_recorded(reference: Reference, undo: Node) -> bool:
    """Whether the value is recorded before the effect begins, and not looked up as the undo runs."""
    root, *rest = reference.path
    is_own = root in (*UNDO_INPUT, "env", *undo.input_variables) or reference.secret is not None
    return not is_own and (rest[0] if root == "steps" and rest else root) not in undo.reads


class UndoTemplates(Templates):
    def _lookup(self, reference: Reference) -> Any:
        effect = self.activation.scope.undoes
        if effect and is_recorded(reference, self.activation.node):
            return effect.registered.get("values", {}).get(reference.text, MISSING)
        return super()._lookup(reference)
