"""From a method's arguments to its request. An argument always enters as a value, never as syntax."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from sealflow.activities.errors import NodeError
from sealflow.activities.net.bodies import FORM, MULTIPART, encode_value, pairs
from sealflow.activities.tools.operators.model import KEY, Request
from sealflow.flows.templates.rendering import MISSING, Reference, dig, parse
from sealflow.flows.values import as_text

_CONTENT_TYPES = {"json": "application/json", "form": FORM, "multipart": MULTIPART}


class Prepared(NamedTuple):
    path: str
    query: dict[str, list[str]]
    headers: dict[str, str]
    body: bytes | None


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """A string that is one reference keeps the value's type. What refers to a missing value is left out."""
    if isinstance(template, dict):
        return {name: value for name, part in template.items() if (value := fill(part, values)) is not MISSING}
    if isinstance(template, list):
        return [value for part in template if (value := fill(part, values)) is not MISSING]
    if not isinstance(template, str):
        return template
    parts = _resolved(template, values, lambda value: value)
    if any(part is MISSING for part in parts):
        return MISSING
    return parts[0] if len(parts) == 1 else "".join(map(as_text, parts))


def _resolved(template: str, values: Mapping[str, Any], convert: Callable[[Any], Any]) -> list[Any]:
    def value_of(reference: Reference) -> Any:
        value = dig(values, reference.path)
        return convert(reference.default if value is MISSING and reference.default is not None else value)

    return [part if isinstance(part, str) else value_of(part) for part in parse(template)]


def prepare(request: Request, arguments: Mapping[str, Any]) -> Prepared:
    rest = {name: value for name, value in arguments.items() if name not in request.placed and name != KEY}
    query = (rest if request.rest_goes_to == "query" else {}) | fill(request.query, arguments)
    for name, separator in request.separators.items():
        if isinstance(query.get(name), list):
            query[name] = separator.join(map(as_text, query[name]))
    headers = {name: _joined(value) for name, value in fill(request.headers, arguments).items() if value is not None}
    if KEY in arguments and KEY not in request.placed:
        headers["Idempotency-Key"] = as_text(arguments[KEY])
    content, body = MISSING, None
    if request.rest_goes_to != "query":
        content = fill(request.body, arguments) if request.rest_goes_to is None else rest or MISSING
    if content is not MISSING:
        body, implied = encode_value(content, _CONTENT_TYPES[request.encoding])
        name = next((name for name in headers if name.lower() == "content-type"), "Content-Type")
        if name not in headers or request.encoding == "multipart":
            headers[name] = implied
    parameters: dict[str, list[str]] = {}
    for name, value in pairs(query):
        parameters.setdefault(name, []).append(as_text(value))
    return Prepared(_path(request.path, arguments), parameters, headers, body)


def _joined(value: Any) -> str:
    return ",".join(map(as_text, value)) if isinstance(value, list) else as_text(value)


def _path(template: str, arguments: Mapping[str, Any]) -> str:
    def segment(value: Any) -> str:
        text = "" if value is MISSING or value is None else _joined(value)
        # Servers differ on whether %2F divides a path, so no part of a value may climb out either way.
        if not text or {".", ".."} & set(unquote(text).replace("\\", "/").split("/")):
            raise NodeError(f"an argument in the path {template} is missing, empty, '.' or '..'", permanent=True)
        return quote(text, safe="")

    return quote("".join(_resolved(template, arguments, segment)), safe="/%:@!$&'()*+,;=")
