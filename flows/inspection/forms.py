"""A flow's declared inputs as the JSON Schema of a form."""

from typing import Any

from sealflow.flows.model import Flow

_CAPTIONS = {"label": "title", "description": "description", "placeholder": "x-placeholder", "type": "x-field"}


def form_schema(flow: Flow) -> dict[str, Any]:
    """What `accept_input` enforces, in the order of the fields, with the captions that their author gave them."""
    drawn = {
        (node.id, field.get("name")): field
        for node in flow.graph.nodes
        if node.type in ("start", "trigger")
        for field in node.settings.get("inputs", ())
    }
    properties = {}
    for declared in flow.inputs:
        field = drawn.get((declared.node, declared.name), {})
        captions = {keyword: field[name] for name, keyword in _CAPTIONS.items() if name in field}
        default = {} if declared.default is None else {"default": declared.default}
        properties[declared.name] = {"title": declared.name} | declared.schema | captions | default
    return {
        "type": "object",
        "properties": properties,
        "required": list(dict.fromkeys(declared.name for declared in flow.inputs if declared.required)),
        "additionalProperties": not flow.closed,
    }
