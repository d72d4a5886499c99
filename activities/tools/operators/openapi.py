"""Reads the operations of an OpenAPI 3 document as an operator's methods."""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from pydantic import ValidationError

from sealflow.activities.tools.operators.model import KEY, Method
from sealflow.flows.errors import Invalid, Problem, did_you_mean
from sealflow.flows.limits import Limits
from sealflow.flows.templates.rendering import MISSING, dig
from sealflow.flows.values import encode

_VERBS = ("get", "head", "post", "put", "patch", "delete")
_FORM = "application/x-www-form-urlencoded"
_SET_ELSEWHERE = ("accept", "content-type", "authorization")
_SEPARATORS = {"form": ",", "spaceDelimited": " ", "pipeDelimited": "|"}
_HOLD_SCHEMAS = {"items", "prefixItems", "contains", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
_HOLD_SCHEMAS |= {"additionalProperties", "propertyNames", "unevaluatedProperties", "unevaluatedItems"}
_NAME_SCHEMAS = {"properties", "patternProperties", "dependentSchemas"}
_NOT_JSON_SCHEMA = {"nullable", "example", "xml", "discriminator", "externalDocs", "$id", "$schema", "$defs"}


class Imported(NamedTuple):
    methods: list[Method]
    skipped: dict[str, str]
    """Why each operation that cannot be a method was left out."""


class _Unsupported(Exception):
    pass


def read_openapi(document: Any, wanted: Collection[str], limits: Limits) -> Imported:
    """The `wanted` operations, or else all of them."""
    version, paths = dig(document, ["openapi"]), dig(document, ["paths"])
    if not str(version).startswith("3") or not isinstance(paths, dict):
        fix = "give a document with `openapi: 3.x` and `paths`; convert a Swagger 2 document first"
        raise Invalid(Problem("INVALID_DOCUMENT", "this is not an OpenAPI 3 document", fix))
    reader, imported, size = _Reader(document), Imported([], {}), 0
    operations = dict(_operations(paths))
    for name in set(wanted) - operations.keys():
        fix = did_you_mean(name, operations, "name an operationId")
        raise Invalid(Problem("UNKNOWN_OPERATION", f"the document has no operation '{name}'", fix))
    for name in dict.fromkeys(wanted) or operations:
        try:
            declared = reader.method(name, *operations[name])
            size += len(encode(declared))
            limits.check("value_bytes", size, "the size in bytes of the operations (import fewer of them)")
            imported.methods.append(Method.model_validate(declared))
        except _Unsupported as error:
            imported.skipped[name] = str(error)
        except ValidationError as error:
            imported.skipped[name] = error.errors()[0]["msg"].removeprefix("Value error, ")
        except (AttributeError, KeyError, TypeError) as error:
            imported.skipped[name] = f"it does not follow OpenAPI ({type(error).__name__}: {error})"
    return imported


def _operations(paths: dict[str, Any]) -> Iterator[tuple[str, tuple[str, str]]]:
    taken: set[str] = set()
    for path, item in paths.items():
        for verb in _VERBS:
            if isinstance(operation := dig(item, [verb]), dict):
                name = _unique(str(operation.get("operationId") or f"{verb} {path}"), taken)
                taken.add(name)
                yield name, (path, verb)


def _unique(text: str, taken: Collection[str]) -> str:
    """A name that every model provider accepts, and that is not taken."""
    stem = name = re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_")[:60] or "unnamed"
    copies = 1
    while name in taken:
        copies += 1
        name = f"{stem}_{copies}"
    return name


def _json_type(content: dict[str, Any]) -> str | None:
    return next((kind for kind in content if re.match(r"application/([\w.-]+\+)?json|\*/\*", kind)), None)


class _Reader:
    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document

    def target(self, reference: str) -> Any:
        if not reference.startswith("#/"):
            raise _Unsupported(f"it refers to {reference}, outside the document: bundle the files into one")
        steps = [unquote(step).replace("~1", "/").replace("~0", "~") for step in reference[2:].split("/")]
        if (found := dig(self._document, steps)) is MISSING:
            raise _Unsupported(f"it refers to {reference}, which is not there")
        return found

    def _follow(self, part: Any) -> Any:
        seen = set()
        while isinstance(part, dict) and "$ref" in part:
            if part["$ref"] in seen:
                raise _Unsupported(f"{part['$ref']} refers to itself")
            seen.add(part["$ref"])
            part = self.target(part["$ref"])
        return part

    def method(self, name: str, path: str, verb: str) -> dict[str, Any]:
        item = self._document["paths"][path]
        operation, schemas = item[verb], _Schemas(self, unsent="readOnly")
        request: dict[str, Any] = {"method": verb.upper(), "query": {}, "headers": {}, "separators": {}}
        properties: dict[str, Any] = {}
        required: list[str] = []
        in_path: dict[str, str] = {}
        listed = map(self._follow, [*item.get("parameters", []), *operation.get("parameters", [])])
        for (location, remote), parameter in {(each["in"], each["name"]): each for each in listed}.items():
            if location == "header" and remote.lower() in _SET_ELSEWHERE:
                continue
            if location == "cookie":
                if parameter.get("required"):
                    raise _Unsupported(f"it needs the cookie '{remote}'")
                continue
            is_key = location == "header" and remote.lower().endswith("idempotency-key")
            argument = KEY if is_key else _unique(remote, {*properties, "body"})
            about = {"description": parameter["description"]} if "description" in parameter else {}
            properties[argument] = schemas.convert(parameter.get("schema", {})) | about
            if parameter.get("required") or location == "path":
                required.append(argument)
            by_location = {"path": in_path, "query": request["query"], "header": request["headers"]}
            by_location[location][remote] = "{{" + argument + "}}"
            self._read_style(parameter, request)
        request["path"] = re.sub(r"\{([^{}]*)\}", lambda found: in_path[found[1]], path)
        if body := self._follow(operation.get("requestBody")):
            properties["body"] = schemas.convert(self._read_body(body["content"], request))
            required += ["body"] if body.get("required") else []
        arguments = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        about_it = [operation[part].strip() for part in ("summary", "description") if operation.get(part)]
        return {
            "name": name,
            "description": "\n\n".join(dict.fromkeys(about_it)),
            "inputSchema": schemas.completed(arguments),
            "outputSchema": self._output(operation.get("responses", {})),
            "request": request,
            "idempotent": verb == "put",
        }

    def _read_style(self, parameter: dict[str, Any], request: dict[str, Any]) -> None:
        name, style = parameter["name"], parameter.get("style", "form" if parameter["in"] == "query" else "simple")
        is_object = self._follow(parameter.get("schema", {})).get("type") == "object"
        if "content" in parameter or style in ("matrix", "label") or (is_object and style != "deepObject"):
            raise _Unsupported(f"its parameter '{name}' is written in a style that operators do not have")
        if style in _SEPARATORS and not parameter.get("explode", style == "form"):
            request["separators"][name] = _SEPARATORS[style]

    def _read_body(self, content: dict[str, Any], request: dict[str, Any]) -> Any:
        kind = _json_type(content) or _FORM
        if kind not in content:
            raise _Unsupported(f"its body is {', '.join(content)}, and not JSON or a form")
        request |= {"body": "{{body}}", "encoding": "form" if kind == _FORM else "json"}
        if "+json" in kind:
            request["headers"]["Content-Type"] = kind
        return content[kind].get("schema", {})

    def _output(self, responses: dict[Any, Any]) -> dict[str, Any]:
        schemas, shapes = _Schemas(self, unsent="writeOnly"), []
        for status, response in responses.items():
            if str(status).startswith("2"):
                content = self._follow(response).get("content", {})
                kind = _json_type(content)
                if kind is None or "schema" not in content[kind]:
                    return {}
                shapes.append(schemas.convert(content[kind]["schema"]))
        return schemas.completed(shapes[0] if len(shapes) == 1 else {"anyOf": shapes}) if shapes else {}


class _Schemas:
    """Turns OpenAPI's schemas into one JSON Schema that stands alone. What they refer to goes in its `$defs`."""

    def __init__(self, reader: _Reader, unsent: str) -> None:
        self._reader = reader
        self._unsent = unsent
        self._names: dict[str, str] = {}
        self._pending: list[str] = []

    def completed(self, schema: dict[str, Any]) -> dict[str, Any]:
        definitions = {}
        while self._pending:
            reference = self._pending.pop()
            definitions[self._names[reference]] = self.convert(self._reader.target(reference))
        return schema | {"$defs": definitions} if definitions else schema

    def convert(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return [self.convert(part) for part in schema] if isinstance(schema, list) else schema
        converted = {
            keyword: self._member(keyword, value)
            for keyword, value in schema.items()
            if keyword not in _NOT_JSON_SCHEMA and not keyword.startswith("x-")
        }
        for bound, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if isinstance(converted.get(flag), bool) and converted.pop(flag) and bound in converted:
                converted[flag] = converted.pop(bound)
        if isinstance(schema.get("required"), list):
            converted["required"] = [
                name for name in schema["required"] if dig(schema, ["properties", name, self._unsent]) is not True
            ]
        return {"anyOf": [converted, {"type": "null"}]} if schema.get("nullable") is True else converted

    def _member(self, keyword: str, value: Any) -> Any:
        if keyword == "$ref":
            if value not in self._names:
                self._names[value] = _unique(value.rpartition("/")[2], self._names.values())
                self._pending.append(value)
            return f"#/$defs/{self._names[value]}"
        if keyword in _NAME_SCHEMAS:
            return {name: self.convert(part) for name, part in value.items()}
        return self.convert(value) if keyword in _HOLD_SCHEMAS else value
