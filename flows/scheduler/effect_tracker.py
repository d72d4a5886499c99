"""Matches each attempt at an effect with the record of an earlier one. `effects.py` says why."""

from collections.abc import Iterator
from typing import Any

from sealflow.flows.scheduler.effects import Effect, Pool, Rounds, digest_of
from sealflow.flows.scheduler.state import Activation, Event


class Effects:
    def __init__(self) -> None:
        self.inherited = Pool()
        """Those of the run that this one is a fork of."""
        self._unknown: set[str] = set()

    def begin(self, activation: Activation, event: Event, nonce: str) -> Effect:
        """The record for a `node_start` or `call_start` that has an `argumentsDigest`."""
        digest, rounds = event["argumentsDigest"], activation.scope.rounds
        place = (*activation.place_in_run, event.get("unit", ""))
        site = site_of(activation, event.get("name")) if event.get("atMostOnce") else None
        pools = list(self._pools(rounds))
        effect = next(filter(None, (pool.take(digest, place) for pool in pools)), None)
        if effect is None:
            effect = Effect(activation.node.id, digest, [nonce, *place], site)
            effect.bar = next(filter(None, (pool.bar_at(site) for pool in pools)), None) if site else None
            if effect.bar:
                effect.site = None
                return effect  # It is never attempted, so no later round has anything to take over.
        # A model that is told of an unknown outcome may well try again with other words.
        if digest in self._unknown or (site and any(_is_unknown_at(site, call) for call in activation.calls.values())):
            effect.bar = "outcome_unknown"
        if rounds:
            rounds.current.append(effect)
        return effect

    def _pools(self, rounds: Rounds | None) -> Iterator[Pool]:
        while rounds:
            yield rounds.earlier
            rounds = rounds.outer
        yield self.inherited

    def inherit(self, event: Event, result: Event | None) -> None:
        """Take in an `effect_inherited`, and the event that holds its result."""
        if "argumentsDigest" in event:
            effect = Effect(event["forNode"], event["argumentsDigest"], event["origin"], event.get("site"), result)
            effect.bar = "outcome_unknown" if event.get("unknown") else None
            self.inherited.add(effect)

    def note_unknown(self, activation: Activation, effect: Effect | None) -> None:
        """Nobody knows whether something that may not be repeated has happened."""
        if effect:
            effect.bar = "outcome_unknown"
            self._unknown.add(effect.digest)
        for around in (activation, *(unit.activation for unit in activation.units_around())):
            around.in_doubt = around.in_doubt or activation.node.id


def _is_unknown_at(site: str, effect: Effect) -> bool:
    return effect.site == site and effect.bar == "outcome_unknown"


def site_of(activation: Activation, tool: str | None) -> str:
    parts: list[Any] = [activation.node.id, activation.number, tool]
    scope = activation.scope
    while unit := scope.unit:
        variable = unit.opened.get("itemVariable")
        item = scope.variables[variable] if variable else scope.input.value if unit.opened["count"] > 1 else None
        parts += [unit.activation.node.id, item]
        scope = unit.activation.scope
    return digest_of(parts)
