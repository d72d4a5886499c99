"""Conditions on an effect, in the Common Expression Language (CEL)."""

import re
from dataclasses import dataclass
from typing import Any

_VARIABLES = ("arguments", "tool", "host", "model", "nodeType")
_TYPE_NAMES = ("bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint")
_LONGEST = 4000


class InvalidPolicy(ValueError):
    """A policy or a condition cannot be read."""


class Undecided(Exception):
    """A condition cannot be evaluated for an effect. That never counts as false."""


@dataclass(slots=True)
class Target:
    """What an effect is aimed at."""

    via: str
    """`tool` for a Python function, `connector` for any other tool, `http`, `model`, `sql`, `smtp` or `node`."""
    node_type: str = ""
    tool: str | None = None
    source: str | None = None
    """The operator, MCP server or agent that the tool belongs to."""
    host: str | None = None
    model: str | None = None
    """As `provider:name`."""

    @property
    def title(self) -> str:
        """The name by which an approver is asked about it."""
        return self.tool or self.model or self.host or self.node_type


class Facts:
    """What conditions read of one effect. It is converted for CEL once, and only if a condition needs it."""

    __slots__ = ("_arguments", "_context", "_target")

    def __init__(self, target: Target, arguments: Any) -> None:
        """`arguments` is None if they cannot be read."""
        self._target, self._arguments = target, arguments
        self._context: Any = None

    def context(self) -> Any:
        if self._context is None:
            if self._arguments is None:
                raise Undecided("its arguments cannot be read")
            target = self._target
            values = self._arguments, target.tool, target.host, target.model, target.node_type
            self._context = _cel().Context(dict(zip(_VARIABLES, values, strict=True)))
        return self._context


def _cel() -> Any:
    try:
        import cel  # Late, as it takes a third of a second, and most runs have no condition.
    except ModuleNotFoundError:
        raise InvalidPolicy("a condition needs a library: pip install 'sealflow[policies]'") from None
    return cel


class Condition:
    def __init__(self, text: str) -> None:
        self.text = text
        if len(text) > _LONGEST:
            raise InvalidPolicy(f"a condition is at most {_LONGEST:,} characters long")
        cel = _cel()
        try:
            self._program = cel.compile(text)
        except ValueError as error:
            cause = str(error).rpartition("ERROR: <input>:")[2].splitlines()[0]
            raise InvalidPolicy(f"the condition `{text}` is not valid CEL: at {cause}") from None
        for name in self._program.variables():
            # The library also lists the names that a macro binds, such as the `x` of `exists(x, x > 1)`.
            if name not in _VARIABLES + _TYPE_NAMES and not re.search(rf"[(,]\s*{re.escape(name)}\s*,", text):
                fix = f"use one of {', '.join(_VARIABLES)}, as in `arguments.{name}`"
                raise InvalidPolicy(f"the condition `{text}` reads `{name}`, which does not exist: {fix}")

    def holds(self, facts: Facts) -> bool:
        """Raises Undecided, whose message has none of the arguments' values."""
        try:
            verdict = self._program.execute(facts.context())
        except Undecided:
            raise
        except KeyError as missing:
            named = f" {missing}" if str(missing.args[0]) in self.text else ""
            raise Undecided(f"the member{named} that it reads is missing or masked") from None
        except TypeError:
            raise Undecided("a value has another type than it needs, such as text in place of a number") from None
        except Exception as error:
            is_unknown_name = str(error).startswith("Undefined variable or function")
            raise Undecided(str(error).partition(". ")[0] if is_unknown_name else type(error).__name__) from None
        if not isinstance(verdict, bool):
            raise Undecided("it gives neither true nor false")
        return verdict
