"""Settings in which a template may not be left empty: addresses, what a check looks at, and what a person is shown."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.templates.rendering import MISSING, Reference, Templates, dig, references


def missing_value(message: str) -> NodeError:
    return NodeError(message, permanent=True, reason="missing_value")


def tolerates_missing_values(context: NodeContext) -> bool:
    """Whether the run began with version 1 of a type that has required its values since."""
    return context.version == 1 and 1 in context.host.registry.node_types[context.activation.node.type].earlier_versions


def require_values(context: NodeContext, **settings: Any) -> None:
    """Fail if a template in these settings, given by their names in flows, has neither a value nor a default."""
    if tolerates_missing_values(context):
        return
    for name, setting in settings.items():
        for reference in _unfilled(context.templates, setting, context.activation.node.input_variables):
            written, default = f"{{{{{reference.text}}}}}", f'{{{{{reference.text} || "..."}}}}'
            raise missing_value(f"{written} has no value, and `{name}` needs one: supply it, or write {default}")


def render_required(context: NodeContext, name: str, template: str) -> str:
    require_values(context, **{name: template})
    return context.render(template)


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
