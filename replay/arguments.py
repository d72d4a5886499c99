"""Checks in replay that an effect's recorded arguments are those that its flow gives it, and that none is unrecorded.

A masked value is not known here, so it matches anything. A policy never takes it for a harmless one.
"""

from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import Any
from urllib.parse import urlsplit

from sealflow.activities.engine.executor import call_node
from sealflow.activities.errors import ControlFlow, NodeError
from sealflow.activities.masking import MARK
from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.services import Resources
from sealflow.flows.errors import SealflowError
from sealflow.flows.limits import Limits
from sealflow.flows.scheduler.run_state import InvalidTransition, RunState
from sealflow.flows.scheduler.state import Activation, Event
from sealflow.flows.templates.rendering import MISSING, dig
from sealflow.flows.values import as_text, decode
from sealflow.replay.attempt import RESULTS, Diverged, ReplayHost
from sealflow.replay.offline import Interrupt, NotChecked, OfflineHost
from sealflow.tracing.comparison import excerpt, same
from sealflow.tracing.effects import is_masked
from sealflow.tracing.policies.rules import plain_host
from sealflow.tracing.references import EarlierValues

_CALLS_A_TOOL = ("tool", "operator", "builtin_tool", "procedure", "mcp_tool")
_RUN_TO_THEIR_REQUEST = ("http_request", "llm_completion", "model", "reasoning", "structured_output")
"""These do nothing before their request, so they can safely be run up to it."""


class _Match(Enum):
    EXACT = auto()
    SPELLING = auto()
    """A tool may read "20" as 20, and add defaults."""
    NUMBERS = auto()
    """As that, and any text may have been rewritten."""


class _Foreseen(ControlFlow):
    def __init__(self, arguments: Any) -> None:
        self.arguments = arguments


class _ForeseeingHost(OfflineHost):
    def foresee(self, arguments: Any) -> None:
        raise _Foreseen(arguments)

    def take(self, event: Event, author: Attempt | None) -> Event:
        if event["type"] != "node_warning":
            raise Interrupt(NotChecked("the node does more before its request"))
        return event


class ArgumentCheck:
    """Give it each event before the scheduler folds it."""

    def __init__(self, state: RunState, host: ReplayHost, resources: Resources, limits: Limits) -> None:
        self._state, self._replay = state, host
        self._host = _ForeseeingHost(state, host.record.tenant, host.record.id, resources, limits)
        self._requests: dict[Activation, dict[str, Event]] = {}
        """What the attempts that are under way have asked for, by call."""

    async def take(self, event: Event, *, is_hidden: bool) -> None:
        kind = event["type"]
        if kind == "effect_requested":
            requests = self._requests.setdefault(activation := self._state.activation(event), {})
            if not (requests or is_hidden or self._replay.has_coincidences) and event["via"] != "node":
                await self._check_first(activation, event)
            if event["via"] != "node":
                requests.setdefault(event.get("call", ""), event)
        elif kind == "tool.execution":
            self._check_call(self._state.activation(event), event)
        elif kind in RESULTS or kind == "node_waiting":
            requests = self._requests.pop(activation := self._state.activation(event), {})
            if not requests and activation.node.type in ("tool", "http_request") and self._has_acted(activation, event):
                # A test's stand-in for a whole node leaves the same trace, which is therefore not called invalid.
                doubt = (
                    f"node '{activation.node.id}' has acted at event {event['seq']}, with no record of its arguments"
                )
                self._replay.mark_unverified(activation, "have no record of their arguments", doubt)

    def _has_acted(self, activation: Activation, result: Event) -> bool:
        if self._state.progress.semantics == 1 or activation.node.bypass or not self._is_built_in(activation):
            return False
        return result["type"] in ("node_complete", "tool.execution") and not (
            result.get("failed") or result.get("skipped") or "inherited" in result or _fell_back(activation)
        )

    def _is_built_in(self, activation: Activation) -> bool:
        kind = self._host.registry.node_types.get(activation.node.type)
        return kind is not None and kind.run.__module__.startswith("sealflow.")

    def _check_call(self, activation: Activation, result: Event) -> None:
        request, metadata = self._requests.get(activation, {}).get(result["unit"]), result.get("metadata")
        if request is None:
            if self._has_acted(activation, result):
                raise InvalidTransition("a tool was called, and its arguments are not recorded")
        elif metadata and "redacted" not in request and isinstance(metadata.get("arguments"), dict):
            self._compare(activation, request, metadata["arguments"], in_part=True)

    async def _check_first(self, activation: Activation, request: Event) -> None:
        node, attempt = activation.node, self._host.attempt_for(activation)
        if not self._is_built_in(activation) or any(unit.result for unit in _calls(activation)):
            return
        attempt.stand_in_for_secrets({name: f"{MARK}{name}]" for name in node.secrets})
        # What needs the store, as a file or a conversation does, cannot be worked out here.
        with suppress(Interrupt, NodeError, SealflowError):
            if node.type in _CALLS_A_TOOL:
                self._check_tool(attempt, request)
            elif node.type in _RUN_TO_THEIR_REQUEST:
                await self._check_request(attempt, request)

    async def _check_request(self, attempt: Attempt, request: Event) -> None:
        activation = attempt.activation
        units, activation.units = activation.units, {}
        try:
            await call_node(self._host.registry.node_types[activation.node.type], attempt)
        except _Foreseen as foreseen:
            if ("url" in foreseen.arguments) != (request["via"] == "http"):
                raise InvalidTransition(f"node '{activation.node.id}' makes no such effect") from None
            if "url" in foreseen.arguments and not _is_host_of(foreseen.arguments["url"], request.get("host", "")):
                raise InvalidTransition(f"node '{activation.node.id}' calls another host") from None
            self._compare(activation, request, foreseen.arguments, in_part=False)
        finally:
            activation.units = units

    def _check_tool(self, attempt: Attempt, request: Event) -> None:
        activation, settings = attempt.activation, attempt.activation.node.settings
        is_function = activation.node.type == "tool"
        if request["via"] != ("tool" if is_function else "connector") or (
            is_function and request["tool"] != settings["tool"]
        ):
            raise InvalidTransition(f"node '{activation.node.id}' calls another tool")
        written, recorded = settings.get("arguments"), request.get("arguments")
        if activation.node.type == "mcp_tool" and isinstance(written, dict):
            # JavaScript is not run here, and a blank argument may be taken from the input.
            written = {name: one for name, one in written.items() if _is_literal_or_path(one)}
        if isinstance(written, dict):
            expected = attempt.templates.fill(written)
        elif written is None and isinstance(attempt.input, dict) and isinstance(recorded, dict):
            expected = {name: value for name, value in attempt.input.items() if name in recorded}
        else:
            return
        if not is_function:
            expected = {name: value for name, value in expected.items() if as_text(value).strip()}
        self._compare(activation, request, expected, in_part=True)

    def _compare(self, activation: Activation, request: Event, expected: Any, *, in_part: bool) -> None:
        """With `in_part`, the record may have more members, which are the tool's defaults."""
        if "arguments" not in request:
            self._replay.mark_unverified(activation, "had arguments too large to record")
            return
        references = request.get("references", ())
        found, missing = EarlierValues(_referred_to(expected, references)).restored(request["arguments"], references)
        if _agrees(expected, found, _Match.SPELLING if in_part else _Match.EXACT):
            return
        if in_part and request.get("converted") and not missing:
            self._check_conversion(activation, request, expected, found)
            return
        cause = f"differs at node '{activation.node.id}': expected {excerpt(expected)}, found {excerpt(found)}"
        if not missing:
            raise Diverged(request["seq"], cause)
        # A large value is known here only by its digest, which its masking may have changed.
        doubt = None if is_masked(expected) else f"event {request['seq']} {cause}"
        self._replay.mark_unverified(activation, "had a large argument that is masked or differs", doubt)

    def _check_conversion(self, activation: Activation, request: Event, given: Any, sent: Any) -> None:
        """A tool's types may rewrite a value, as they do a date. Only the tool itself can show that they have."""
        if tool := self._host.registry.tools.get(request.get("tool", "")):
            with suppress(NodeError):
                if _agrees(dict(tool.as_sent(given)), sent, _Match.SPELLING):
                    return
        cause = f"differs at node '{activation.node.id}': expected {excerpt(given)}, found {excerpt(sent)}"
        doubt = None if not tool and _agrees(given, sent, _Match.NUMBERS) else f"event {request['seq']} {cause}"
        self._replay.mark_unverified(activation, "had arguments that their tool's types changed (see --app)", doubt)


def _calls(activation: Activation) -> Iterator[Any]:
    return (unit for unit in activation.units.values() if unit.opened["type"] == "call_start")


def _is_host_of(url: str, host: str) -> bool:
    return is_masked(host) or plain_host(urlsplit(url).hostname or "") == host


def _fell_back(activation: Activation) -> bool:
    return any(unit.opened["type"] == "scope_start" for unit in activation.units.values())


def _is_literal_or_path(written: Any) -> bool:
    text = written.strip() if isinstance(written, str) else ""
    return not text.startswith("{{") or text[2:-2].strip().replace(".", "").replace("_", "").isalnum()


def _referred_to(expected: Any, references: Any) -> Iterator[Any]:
    for reference in references:
        if (value := dig(expected, reference["at"])) is not MISSING and isinstance(value, str | list | dict):
            yield value[: reference["length"]] if isinstance(value, list) else value


def _agrees(expected: Any, found: Any, match: _Match) -> bool:
    if isinstance(expected, dict) and isinstance(found, dict):
        names = expected.keys() | (found.keys() if match is _Match.EXACT else set())
        return all(_agrees(expected.get(name), found.get(name), match) for name in names)
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return all(_agrees(one, other, match) for one, other in zip(expected, found, strict=True))
    if any(isinstance(one, str) and is_masked(one) for one in (expected, found)) or same(expected, found):
        return True
    one, other = _as_read(expected), _as_read(found)
    if match is _Match.NUMBERS and not isinstance(one, int | float | dict | list):
        return True
    return match is not _Match.EXACT and one == other


def _as_read(value: Any) -> Any:
    with suppress(ValueError, RecursionError):
        return decode(value) if isinstance(value, str) else value
    return value
