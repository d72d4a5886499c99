"""Values on their way into the journal and back, as a type annotation describes them.

pydantic's JSON mode is followed, except where it would lose data or where the journal has a form of its own: a
`SecretStr` stays one until it is masked, NaN is refused later, and bytes are base64.
"""

from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any

import msgspec
from pydantic import BaseModel, PydanticUserError, Secret, SecretBytes, SecretStr, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from sealflow.flows.values import encode

_JSON_SCHEMAS = {"any", "none", "bool", "int", "float", "str", "list", "dict", "nullable", "union", "literal"}
_SECRETS = (Secret, SecretBytes, SecretStr)


class RecordedType:
    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        self._adapter: TypeAdapter[Any] | None = None
        schema: Any = {}
        with suppress(PydanticUserError):
            adapter = TypeAdapter(annotation)
            self._adapter, schema = (adapter, adapter.core_schema) if adapter.pydantic_complete else (None, {})
        kinds = {part["type"] for part in _parts(schema)}
        self._has_serializers = any(map(_is_customised, _parts(schema, within_models=False)))
        self._is_json, self._has_bytes = kinds <= _JSON_SCHEMAS, "bytes" in kinds

    def dump(self, value: Any) -> Any:
        """The value as it is to be recorded. It is not validated, as the effect that gave it has happened."""
        if self._adapter and self._has_serializers:
            return _dumped(partial(self._adapter.dump_python, value, warnings=False))
        try:
            return value if self._is_json else _by_own_type(value)
        except RecursionError:
            return value  # Recording it says what is wrong.

    def load(self, recorded: Any) -> Any:
        """A copy of a recorded value, in this type. Raises ValueError if it does not fit."""
        data = encode(recorded)
        if self._adapter is None:
            return msgspec.json.decode(data, type=self._annotation)
        options: dict[str, Any] = {"by_name": True}
        try:
            value = self._adapter.validate_json(data, **options)
        except ValidationError as error:
            # Computed fields are recorded too, and a model may forbid them as input.
            if any(found["type"] not in ("extra_forbidden", "unexpected_keyword_argument") for found in error.errors()):
                raise
            options["extra"] = "ignore"
            value = self._adapter.validate_json(data, **options)
        if not self._has_bytes:
            return value
        decoded = _paired(self._adapter.dump_python(value, warnings=False), recorded, _from_base64)
        return self._adapter.validate_python(decoded, strict=False, **options)


def causes_of(error: ValueError) -> str:
    """What a validation found, without the values, which may be private."""
    if not isinstance(error, ValidationError):
        return str(error)
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}".removeprefix(": ") for each in error.errors())


def _parts(schema: Any, *, within_models: bool = True) -> Iterator[dict[str, Any]]:
    """Each part of one of pydantic's core schemas."""
    if isinstance(schema, dict) and isinstance(schema.get("type"), str):
        yield schema
        if schema["type"] == "model" and not within_models:
            return
        schema = [member for key, member in schema.items() if key not in ("default", "metadata")]
    if isinstance(schema, dict | list | tuple):
        for member in schema.values() if isinstance(schema, dict) else schema:
            yield from _parts(member, within_models=within_models)


def _is_customised(part: dict[str, Any]) -> bool:
    """Whether the annotation says how to dump this part. A model says so itself."""
    if part["type"] == "model":
        return False
    if serializer := part.get("serialization", {}).get("function"):
        return not (getattr(serializer, "__module__", None) or "").startswith("pydantic.")
    by_alias = part.get("config", {}).get("serialize_by_alias")
    return bool(by_alias or part.get("serialization_exclude") or part.get("computed_fields"))


def _by_own_type(value: Any) -> Any:
    """Dumping by the annotation would drop the fields that a subclass adds, and the keys that a TypedDict omits."""
    if isinstance(value, BaseModel):
        return _dumped(value.model_dump)
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: _by_own_type(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _by_own_type(member) for key, member in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_by_own_type(item) for item in value]
    if not (_has_own_form(value) or hasattr(value, "model_dump")):
        with suppress(ValueError):
            return to_jsonable_python(value)
    return value


def _dumped(dump: Callable[..., Any]) -> Any:
    python = dump()
    try:
        json = dump(mode="json")
    except (TypeError, ValueError):
        return _by_own_type(python)  # Such as bytes that are not text.
    return _paired(python, json, _form_to_record)


def _form_to_record(python: Any, json: Any) -> Any:
    if isinstance(python, _SECRETS):
        return python if json == str(python) else json
    with suppress(ValueError):
        # The two differ only where a serializer has acted.
        if _has_own_form(python) and (python != python or to_jsonable_python(python) == json):
            return python
    return json


def _has_own_form(value: Any) -> bool:
    try:
        msgspec.to_builtins(value)
    except TypeError:
        return isinstance(value, _SECRETS)
    return True


def _from_base64(loaded: Any, recorded: Any) -> Any:
    if not (isinstance(loaded, bytes) and isinstance(recorded, str)):
        return recorded
    return b64decode(recorded) if loaded == recorded.encode() else loaded


def _paired(first: Any, second: Any, choose: Callable[[Any, Any], Any]) -> Any:
    """Walks two forms of one value together, and has `choose` decide at each leaf."""
    if isinstance(first, dict) and isinstance(second, dict):
        if all(isinstance(key, str) for key in first):
            return {key: _paired(first[key], got, choose) if key in first else got for key, got in second.items()}
        if len(first) != len(second):
            return first  # Two keys are the same as text, which recording refuses.
        pairs = zip(first.items(), second.items(), strict=True)
        return {choose(key, text): _paired(one, other, choose) for (key, one), (text, other) in pairs}
    if isinstance(first, list | tuple) and isinstance(second, list) and len(first) == len(second):
        return [_paired(one, other, choose) for one, other in zip(first, second, strict=True)]
    return choose(first, second)
