"""A Python function as a tool: its options, and the schema that its annotations give."""

import hashlib
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_type_hints

from pydantic import ValidationError

from sealflow.activities.errors import NodeError
from sealflow.activities.registry.arguments import CheckedArguments, as_recorded
from sealflow.activities.registry.parameters import Parameters
from sealflow.activities.registry.recorded_types import RecordedType, causes_of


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
    undo: "Tool | None" = None
    retries: int = 0
    timeout: float | None = None
    """In seconds."""

    @cached_property
    def _parameters(self) -> Parameters:
        return Parameters(self.name, self.function)

    @cached_property
    def _result(self) -> RecordedType:
        return RecordedType(get_type_hints(self.function, include_extras=True).get("return", Any))

    @property
    def parameters(self) -> Collection[str]:
        return self._parameters.fields.keys()

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of its arguments, from its annotations and its docstring."""
        return self._parameters.schema

    @property
    def by_name(self) -> Callable[..., Any]:
        """The function, to be called with what `checked` gives as keyword arguments."""
        return self._parameters.by_name

    def known_arguments(self, offered: Mapping[str, Any]) -> Mapping[str, Any]:
        return self._parameters.known(offered)

    def checked(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as the function takes them. Raises NodeError for wrong ones."""
        try:
            return self._parameters.checked(arguments)
        except ValidationError as error:
            message = f"the arguments for tool '{self.name}' are wrong: {causes_of(error)}"
            raise NodeError(message, permanent=True) from None

    def as_sent(self, arguments: Mapping[str, Any]) -> CheckedArguments:
        """What the function will get, with its defaults. A policy must judge that, and not what it was made from."""
        typed = self.checked(arguments)
        sent = CheckedArguments(as_recorded(typed, arguments))
        sent.typed = typed
        return sent

    def dump_result(self, result: Any) -> Any:
        """What the function returned, as it is to be recorded."""
        try:
            return self._result.dump(result)
        except ValueError as error:
            message = f"the result of tool '{self.name}' cannot be serialized: {error}"
            raise NodeError(message, permanent=True) from None

    def load_result(self, recorded: Any) -> Any:
        """A recorded result, in the type that the function returns. Raises NodeError if it does not fit."""
        try:
            return self._result.load(recorded)
        except ValueError as error:
            message = f"the result of tool '{self.name}' does not fit its return type: {causes_of(error)}"
            raise NodeError(message, permanent=True) from None
