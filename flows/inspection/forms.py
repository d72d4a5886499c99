"""A flow's declared inputs as the JSON Schema of a form."""

from typing import Any

from sealflow.flows.model import Flow

_CAPTIONS = {"label": "title", "description": "description", "placeholder": "x-placeholder", "type": "x-field"}
_TYPES = ("string", "number", "integer", "boolean", "object", "array")


def form_schema(flow: Flow, sample: Any = None) -> dict[str, Any]:
    """What `accept_input` enforces, in the order of the fields, with the captions that their author gave them.

    The names in a trigger's `inputSchema` and in the sample input are offered too, although nothing enforces them.
    """
    entries = [node for node in flow.graph.nodes if node.type in ("start", "trigger")]
    drawn = {(node.id, field.get("name")): field for node in entries for field in node.settings.get("inputs", ())}
    properties: dict[str, dict[str, Any]] = {}
    shared: dict[str, Any] = {}
    for declared in flow.inputs:
        field = drawn.get((declared.node, declared.name), {})
        captions = {keyword: field[name] for name, keyword in _CAPTIONS.items() if name in field}
        default = {} if declared.default is None else {"default": declared.default}
        properties[declared.name] = {"title": declared.name} | declared.schema | captions | default
        # A reference is resolved from the root of the schema.
        shared |= properties[declared.name].pop("$defs", {})
    sample = sample if isinstance(sample, dict) else {}
    hints = [hint for node in entries for hint in _named_in(node.settings.get("inputSchema", {})).items()]
    for name, hint in () if flow.closed else (*hints, *dict.fromkeys(sample).items()):
        properties[name] = {"title": name} | _schema_for(hint) | properties.get(name, {})
    sample = {name: value for name, value in sample.items() if name in properties}
    return {
        "type": "object",
        "properties": properties,
        "required": list(dict.fromkeys(declared.name for declared in flow.inputs if declared.required)),
        "additionalProperties": not flow.closed,
        **({"$defs": shared} if shared else {}),
        **({"examples": [sample]} if sample else {}),
    }


def sample_in(document: Any) -> Any:
    """The sample input that an OpenAgentic template carries beside its flow."""
    return document.get("defaultInputs") if isinstance(document, dict) else None


def _named_in(input_schema: dict[str, Any]) -> dict[str, Any]:
    """It maps names to the names of types, although some authors write a JSON Schema there."""
    properties = input_schema.get("properties")
    return properties if input_schema.get("type") == "object" and isinstance(properties, dict) else input_schema


def _schema_for(hint: Any) -> dict[str, Any]:
    type_name = hint.get("type") if isinstance(hint, dict) else hint
    return {"type": type_name} if type_name in _TYPES else {}
