"""Settings in which a template may not be left empty: addresses, what a check looks at, and what a person is shown."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.masking.replacing import LONG, MARK
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.placeholders import coincidence_in
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.templates.rendering import MISSING, Reference, Templates, dig, references
from sealflow.flows.values import encode


def missing_value(message: str) -> NodeError:
    return NodeError(message, permanent=True, reason=Reason.MISSING_VALUE)


def tolerates_missing_values(context: NodeContext) -> bool:
    """Whether the run began with version 1 of a type that has required its values since."""
    return (
        context.version == 1
        and 1 in attempt_of(context).host.registry.node_types[attempt_of(context).activation.node.type].earlier_versions
    )


def require_values(context: NodeContext, **settings: Any) -> None:
    """Fail if a template in these settings, given by their names in flows, has neither a value nor a default."""
    # An undo requires all its values, and says better why one is missing.
    if tolerates_missing_values(context) or attempt_of(context).activation.scope.undoes:
        return
    for name, setting in settings.items():
        if reference := first_unfilled(context, setting):
            raise no_value_for(name, reference)


def first_unfilled(context: NodeContext, setting: Any) -> Reference | None:
    return next(_unfilled(context.templates, setting, attempt_of(context).activation.node.input_variables), None)


def no_value_for(name: str, reference: Reference) -> NodeError:
    written, default = f"{{{{{reference.text}}}}}", f'{{{{{reference.text} || "..."}}}}'
    return missing_value(f"{written} has no value, and `{name}` needs one: supply it, or write {default}")


def render_required(context: NodeContext, name: str, template: str) -> str:
    require_values(context, **{name: template})
    return context.render(template)


def require_unmasked(context: NodeContext, request: Any) -> None:
    """A request is shown or matched just as it is recorded. Fail if data in it is masked as a short secret."""
    data = encode(request)
    # In the arguments of a node that also has the secret itself, such data is masked for good.
    met = masker.coincidences.values() if (masker := attempt_of(context).masker) else ()
    if name := coincidence_in(data) or next((name for name in met if f"{MARK}{name}]".encode() in data), None):
        cause = f"a value in its request equals the secret '{name}', and so would be hidden from whoever answers"
        raise NodeError(
            f"{cause}: make that secret {LONG} characters or longer", permanent=True, reason=Reason.SHORT_SECRET
        )


def _unfilled(templates: Templates, setting: Any, variables: dict[str, Any]) -> Iterator[Reference]:
    for reference in references(setting):
        if reference.default is not None:
            continue
        if (root := reference.path[0]) in variables:
            # An input variable whose own template has no value is empty text, and so would not look missing.
            member = dig(variables, reference.path)
            yield from _unfilled(replace(templates, names={}), variables[root] if member is MISSING else member, {})
        if templates.lookup(reference) is MISSING:
            yield reference
