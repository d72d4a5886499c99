"""A Python function as a tool: its options, and the schema that its annotations give."""

import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from sealflow.activities.errors import NodeError
from sealflow.flows.values import encode


def code_digest(code: Any) -> str:
    """Identifies the source of a function or class, so that a run notices when it resumes on other code."""
    try:
        source = inspect.getsource(code)
    except (OSError, TypeError):
        source = getattr(code, "__qualname__", type(code).__qualname__)
    return hashlib.sha256(source.encode()).hexdigest()


@dataclass(frozen=True)
class Tool:
    """A registered function and its options. Call it with `run_tool`, which masks what is sensitive in its result."""

    name: str
    description: str
    function: Callable[..., Any]
    digest: str
    at_most_once: bool = False
    mutating: bool = False
    sensitive: Sequence[str] = ()
    isolated: bool = False

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        hints = get_type_hints(self.function, include_extras=True)
        parameters = inspect.signature(self.function).parameters.values()
        # Fields get neutral names, because a parameter may be called `json`, `copy` or `_private`.
        fields: dict[str, Any] = {
            f"argument_{index}": (
                hints.get(parameter.name, Any),
                Field(... if parameter.default is parameter.empty else parameter.default, alias=parameter.name),
            )
            for index, parameter in enumerate(parameters)
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        config = ConfigDict(extra="allow" if takes_any else "forbid", coerce_numbers_to_str=True)
        return create_model(self.name, __config__=config, **fields)

    @cached_property
    def parameters(self) -> dict[str, str]:
        """The model's field for each parameter."""
        return {str(field.alias): name for name, field in self._arguments.model_fields.items()}

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of its arguments, from its annotations."""
        return self._arguments.model_json_schema()

    def known_arguments(self, offered: Mapping[str, Any]) -> Mapping[str, Any]:
        if self._arguments.model_config["extra"] == "allow":
            return offered
        return {name: offered[name] for name in self.parameters if name in offered}

    def checked(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as the function takes them. Raises NodeError for wrong ones."""
        try:
            # Through JSON, so that the function gets copies and cannot change what other nodes read.
            checked = self._arguments.model_validate_json(encode(arguments))
        except ValidationError as error:
            causes = "; ".join(f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors())
            raise NodeError(f"the arguments for tool '{self.name}' are wrong: {causes}", permanent=True) from None
        named = {name: getattr(checked, field) for name, field in self.parameters.items()}
        return named | (checked.model_extra or {})
