"""The results that a fork inherits from its parent. They are copied into its journal before any node starts.

A node that finds a result made from its present arguments ends with that result, and is not called. Other nodes, such
as approvals and loops, run again. If one of those ends differently than in the parent, the fork has diverged, and
inherits nothing more.
"""

from collections.abc import Iterator, Mapping
from hashlib import sha256

from sealflow.flows.scheduler.state import Activation, Event, Scope, Unit
from sealflow.flows.values import encode

INHERITED_FIELDS = ("output", "fallbackResult", "error")


def scope_digest(scope: Scope) -> str:
    """Tells apart nested scopes that have the same path in two runs, but another item or another called flow."""
    return sha256(encode([scope.input.value, scope.flow.digest if scope.depth else None])).hexdigest()


def control_outcome(activation: Activation, result: Event) -> Event:
    """How an execution ended, as far as that can decide what runs after it."""
    approvals = [unit for unit in activation.units.values() if unit.opened["type"] == "approval_required"]
    approved = [(unit.result or {}).get("approved") for unit in approvals]
    return {"ended": result["type"], "branch": result.get("branch"), "approved": approved or None}


def _location(inherited: Event) -> tuple[str, str, int]:
    return inherited["forPath"], inherited["forNode"], inherited["forPass"]


def _fits(inherited: Event, scope: Scope) -> bool:
    return not inherited.get("runsAgain") and (not scope.path or inherited.get("scope") == scope_digest(scope))


def _is_for(inherited: Event, activation: Activation) -> bool:
    if "argumentsDigest" not in inherited:  # Semantics 1 matched by location alone.
        return _fits(inherited, activation.scope)
    return bool(inherited["argumentsDigest"] == (activation.started or {}).get("argumentsDigest"))


class Inheritance:
    """The inherited results of one fork that its nodes have not yet used."""

    def __init__(self) -> None:
        self._results: dict[tuple[str, str, int], Event] = {}
        self._claims: dict[str, list[Event]] = {}
        """The results with which the parent claimed each key."""
        self._units: dict[tuple[str, str, int], list[Event]] = {}
        self._taken: set[int] = set()
        self._copies: dict[int | None, Event] = {}

    def add(self, event: Event) -> None:
        self._results[_location(event)] = event
        if not event.get("runsAgain"):
            self._copies[event.get("parentSeq")] = event
        if claim := event.get("claim"):
            self._claims.setdefault(claim["key"], []).append(event)

    def add_unit(self, event: Event) -> None:
        self._units.setdefault(_location(event), []).append(event)

    def units_for(self, activation: Activation) -> list[Event]:
        return self._units.get(activation.location, [])

    def hand_units_to(self, activation: Activation) -> None:
        """A node that starts with the arguments that it had in the parent finds its settled units as it left them."""
        for inherited in self._units.pop(activation.location, ()):
            if "events" in inherited and _is_for(inherited, activation):
                opened, *later = (event | {"seq": inherited["seq"]} for event in inherited["events"])
                unit = Unit(activation, opened["unit"], opened, later[-1], later[:-1], inherited=True, resumed=True)
                unit.timed_out = later[-1]["type"] in ("wait_end", "unit_withdrawn")
                activation.units[unit.key] = unit
        if activation.settled is None:
            activation.settled, activation.inherited_units = [*activation.units.values()], len(activation.units)

    def unused(self) -> list[Event]:
        """What the run never reached, and so passes on to a retry."""
        return [*self._results.values(), *(event for events in self._units.values() for event in events)]

    def result_for(self, effect: Event) -> Event | None:
        """The event with an inherited effect's result: a `result_inherited`, or else the `effect_inherited` itself."""
        return self._copies.get(effect["parentSeq"], effect) if "ended" in effect else None

    def claims_on(self, key: str, scopes: Mapping[str, Scope]) -> Iterator[Event]:
        """Yield the claims on a key that hold in this run: their node has inherited its result, or will if it runs."""
        for event in self._claims.get(key, ()):
            scope = scopes.get(event["forPath"])
            if event["seq"] in self._taken or (_location(event) in self._results and scope and _fits(event, scope)):
                yield event["claim"]

    def find(self, activation: Activation) -> Event | None:
        scope = activation.scope
        found = self._results.get((scope.path, activation.node.id, activation.number))
        return found if found and _is_for(found, activation) else None

    def note_result(self, activation: Activation, result: Event) -> None:
        earlier = self._results.pop((activation.scope.path, activation.node.id, activation.number), None)
        if earlier and result.get("inherited"):
            self._taken.add(earlier["seq"])
        if (
            earlier
            and earlier.get("runsAgain")
            and any(earlier.get(name) != now for name, now in control_outcome(activation, result).items())
        ):
            self._results.clear()
