"""`{{path}}` and `{{path || default}}` in settings. Text that was filled in is never scanned again."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import lru_cache
from random import Random
from string import ascii_letters, digits
from typing import Any, Final, NamedTuple

from sealflow.flows.errors import TooLarge
from sealflow.flows.limits import Limits, limit_variable
from sealflow.flows.placeholders import OPENING
from sealflow.flows.scheduler.state import Activation, Event, StoredOutput
from sealflow.flows.templates.variables import SYSTEM, is_secret, system_variables
from sealflow.flows.values import as_text, decode, encode_within, instant

MISSING: Final[Any] = object()
SECRET = "secret:"
_TEMPLATE = re.compile(r"\{\{([^{}]+)\}\}")
_CONTENT_FIELDS = ("content", "text", "answer", "result", "results", "data")


class Reference(NamedTuple):
    text: str
    path: tuple[str, ...]
    default: str | None

    @property
    def secret(self) -> str | None:
        return self.text.removeprefix(SECRET).strip() if self.text.startswith(SECRET) else None


@lru_cache(maxsize=65_536)
def parse(template: str) -> tuple[str | Reference, ...]:
    """The literal text and the references of a template, in order."""
    pieces = _TEMPLATE.split(template)
    return tuple(_reference(piece) if index % 2 else piece for index, piece in enumerate(pieces) if index % 2 or piece)


def _reference(source: str) -> Reference:
    text, bar, default = (part.strip() for part in source.partition("||"))
    if len(default) > 1 and default[0] == default[-1] and default[0] in "\"'":
        default = default[1:-1]
    return Reference(text, tuple(text.split(".")), default if bar else None)


def references(value: Any) -> Iterator[Reference]:
    """Every reference in the strings of a setting, at any depth."""
    if isinstance(value, Reference):
        yield value
    elif isinstance(value, str) and "{{" in value:
        yield from (part for part in parse(value) if isinstance(part, Reference))
    elif isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from references(member)


def normalise(name: str) -> str:
    """The form in which a template's name for a node is compared with labels and ids."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def read_json(text: str | bytes) -> Any:
    """The value that the text spells, or MISSING if it is not JSON."""
    try:
        return decode(text)
    except (ValueError, RecursionError):
        return MISSING


def dig(value: Any, path: Sequence[str]) -> Any:
    """The member at a path, or MISSING. Positions are segments, and lists and text have a `length`."""
    for segment in path:
        if isinstance(value, dict):
            value = value.get(segment, MISSING)
        elif isinstance(value, list | str) and segment == "length":
            value = len(value)
        elif isinstance(value, list) and segment.isdecimal() and int(segment) < len(value):
            value = value[int(segment)]
        else:
            return MISSING
    return value


_LONG_TEXT = 64 * 1024
_UNMEASURED = 2
"""A setting may name this many lists or objects unmeasured, so that a loop does not measure its list on each pass."""


@dataclass(slots=True)
class _Total:
    """The size of what several templates have given. Each is within the limit, and there may be thousands."""

    size: int = 0
    collections: int = 0

    @staticmethod
    def most(limits: Limits) -> int:
        return 4 * limits.value_bytes

    def add(self, size: int, limits: Limits) -> None:
        self.size += size
        if self.size > (most := self.most(limits)):
            limit = f"four times the limit of {limits.value_bytes:,} ({limit_variable('value_bytes')})"
            raise TooLarge(f"its templates give more than {most:,} bytes in all, which is {limit}")

    def add_value(self, value: Any, limits: Limits) -> None:
        if isinstance(value, str):
            self.add(len(value), limits)
        elif isinstance(value, dict | list):
            self.collections += 1
            if self.collections > _UNMEASURED:
                room = self.most(limits) - self.size
                self.add(len(data) if (data := encode_within(value, room)) else room + 1, limits)


@dataclass(slots=True)
class Templates:
    """Fills in templates with what one node may see."""

    activation: Activation
    start: Event
    secrets: Mapping[str, str]
    now: Callable[[], datetime]
    random: Callable[[], Random]
    on_missing: Callable[[Reference], None]
    limits: Limits
    names: Mapping[str, Any] | None = None
    """Values that take precedence over any other meaning of their names. By default, the node's input variables."""
    resolve: Callable[[Any], Any] | None = None
    """Replaces the placeholders in a value, as far as the node may see what they stand for."""
    long_texts: _Total = field(default_factory=_Total)

    def input_variables(self) -> Mapping[str, Any]:
        if self.names is None:
            declared = self.activation.node.input_variables
            self.names = replace(self, names={}).fill(declared) if declared else {}
        return self.names

    def with_names(self, names: Mapping[str, Any]) -> "Templates":
        return replace(self, names={**self.input_variables(), **names})

    def aside(self, random: Random) -> "Templates":
        """A copy whose use leaves no trace: no warning, no random numbers drawn, and nothing counted toward a limit."""
        return replace(self, random=lambda: random, on_missing=lambda _: None, long_texts=_Total())

    def variable(self, name: str) -> Any:
        """A chat variable or other slot that the node is bound to, as it was when the node started; or MISSING."""
        if (bound := self.activation.bound.get(name)) is not None:
            return bound.value
        declared = self.activation.scope.flow.chat_variables.get(name)
        return declared.initial if declared else MISSING

    def render(self, template: str, escape: Callable[[str], str] = str) -> str:
        """The template as text. `escape` is applied to what is filled in, and not to what the author wrote."""
        if "{{" not in template:
            return template
        parts = parse(template)
        return self.join(part if isinstance(part, str) else escape(as_text(self.value(part))) for part in parts)

    def join(self, pieces: Iterable[str]) -> str:
        """Join text, and fail as soon as it is too long, so that repeating a large value cannot exhaust memory."""
        joined, length = [], 0
        for piece in pieces:
            joined.append(piece)
            length += len(piece)
            self.limits.check("value_bytes", length, "the length of a filled-in template")
        if length > _LONG_TEXT:
            self.long_texts.add(length, self.limits)
        return "".join(joined)

    def render_within(self, setting: Any) -> Any:
        """A setting with its strings filled in at any depth. They stay text."""
        if isinstance(setting, dict):
            return {key: self.render_within(member) for key, member in setting.items()}
        if isinstance(setting, list):
            return [self.render_within(item) for item in setting]
        return self.render(setting) if isinstance(setting, str) else setting

    def fill(self, setting: Any) -> Any:
        """A setting with its strings filled in at any depth. A string that is one reference keeps the value's type."""
        return self._fill(setting, _Total())

    def check_total(self, values: Iterable[Any]) -> None:
        """Raise TooLarge if values that the caller has looked up are together more than `fill` would give."""
        total = _Total()
        for value in values:
            total.add_value(value, self.limits)

    def _fill(self, setting: Any, total: _Total) -> Any:
        if isinstance(setting, dict):
            return {key: self._fill(member, total) for key, member in setting.items()}
        if isinstance(setting, list):
            return [self._fill(item, total) for item in setting]
        if not (isinstance(setting, str) and "{{" in setting):
            return setting
        parts = parse(setting)
        value = self.value(parts[0]) if len(parts) == 1 and not isinstance(parts[0], str) else self.render(setting)
        total.add_value(value, self.limits)
        return value

    def value(self, reference: Reference) -> Any:
        """What a reference stands for: its value, else its default, else empty text with a warning."""
        value = self.lookup(reference)
        if value is not MISSING:
            return value
        if reference.default is None:
            self.on_missing(reference)
        return reference.default or ""

    def lookup(self, reference: Reference) -> Any:
        if self.resolve is None:
            return self._lookup(reference)
        if reference.path[1:][-1:] == ("length",) and reference.secret is None:
            measured = self._lookup(_reference(reference.text.removesuffix(".length")))
            if isinstance(measured, str) and OPENING in measured:
                return dig(self.resolve(measured), ["length"])
        return self.resolve(self._lookup(reference))

    def _lookup(self, reference: Reference) -> Any:
        root, *rest = reference.path
        scope, own = self.activation.scope, self.activation.input
        if (secret := reference.secret) is not None:
            return self.secrets.get(secret, MISSING)
        if reference.text in _BUILT_IN:
            return _BUILT_IN[reference.text](self)
        if root in (names := self.input_variables()):
            return dig(names[root], rest)
        if root == "steps" and rest:
            stored = self._stored_output(rest[0])
            return _dig_step(stored, rest[1:]) if stored else MISSING
        if reference.text in SYSTEM:
            return system_variables(scope.flow, self.start)[reference.text]
        if root == "env" and rest:
            if is_secret(scope.flow.variables.get(name := ".".join(rest))):
                return self.secrets.get(name, MISSING)
            return scope.flow.variables.get(reference.text, dig(scope.flow.variables, rest))
        if root == "vars" and rest and scope.flow.chat_variables:
            return dig(self.variable(rest[0]), rest[1:])
        if root == "trigger":
            # In a flow that another one calls, the trigger is that call.
            delivery = None if scope.flow_scope.unit else self.start.get("triggerData")
            return dig_trigger(scope.flow_scope.input.value, rest, delivery)
        if (stored := self._stored_output(root)) and (value := dig(stored.value, rest)) is not MISSING:
            return value
        if (value := self.variable(root)) is not MISSING:
            return dig(value, rest)
        if reference.text in scope.flow.variables:
            return scope.flow.variables[reference.text]
        if root == "input":
            return dig(own, rest) if not rest or dig(own, rest[:1]) is not MISSING else dig(own, reference.path)
        return dig(own if dig(own, [root]) is not MISSING else scope.variables, reference.path)

    def _stored_output(self, name: str) -> StoredOutput | None:
        node_id = self.activation.node.reads.get(name)
        return None if node_id is None else self.activation.reads.get(node_id)


def dig_trigger(run_input: Any, path: list[str], delivery: Any = None) -> Any:
    """The value in a run's input, or else in the `query` or `headers` of the delivery that started the run."""
    if path[:1] == ["body"] and (value := dig(run_input, path[1:])) is not MISSING:
        return value
    value = dig(run_input, path)
    value = dig(run_input, ["body", *path]) if value is MISSING else value
    if value is MISSING and len(path) > 1:
        if path[0] == "headers":
            return dig(delivery, ["headers", ".".join(path[1:]).lower()])
        if path[0] == "query":
            dotted = dig(delivery, ["query", ".".join(path[1:])])
            return dig(delivery, path) if dotted is MISSING else dotted
    return value


def _dig_step(stored: StoredOutput, path: list[str]) -> Any:
    output = stored.value
    fields = output if isinstance(output, dict) else {}
    if path[:1] == ["output"] and "output" not in fields:
        primary = stored.node.primary if stored.node else None
        value = dig(fields[primary] if primary in fields else _content(output), path[1:])
        value = dig(output, path[1:]) if value is MISSING else value
    else:
        value = dig(output, path[1:] if path[:1] == ["result"] and "result" not in fields else path)
    if value is MISSING and path[-1] in ("content", "text"):
        return next((fields[name] for name in ("content", "text", "result", "data") if fields.get(name)), MISSING)
    return value


def _content(output: Any) -> Any:
    for name in _CONTENT_FIELDS if isinstance(output, dict) else ():
        if name in output:
            return _content(output[name]) if name == "result" else output[name]
    return output


_BUILT_IN: dict[str, Callable[[Templates], str]] = {
    "now": lambda seen: instant(seen.now()),
    "fifteen_minutes_ago": lambda seen: instant(seen.now() - timedelta(minutes=15)),
    "today": lambda seen: f"{seen.now().date()}T00:00:00.000",
    "today_minus_1": lambda seen: f"{seen.now().date() - timedelta(days=1)}T00:00:00.000",
    "generated_temp_password": lambda seen: "".join(seen.random().choices(ascii_letters + digits, k=16)),
    "execution.id": lambda seen: seen.start["executionId"],
}
RESERVED = frozenset(("steps", "env", "vars", "trigger", *_BUILT_IN))
"""Names that a variable may not take."""
