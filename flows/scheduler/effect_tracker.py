"""Matches each attempt at an effect with the record of an earlier one. `effects.py` says why."""

from collections.abc import Iterator
from typing import Any

from sealflow.flows.scheduler.effects import Effect, EffectPool, Rounds, digest_of
from sealflow.flows.scheduler.items import Item, recognise
from sealflow.flows.scheduler.state import Activation, Event, Scope, Unit

ITEMS_UNIT = "items"
"""The key of the unit in which a node runs its body for each item of a list."""


class EffectTracker:
    """Finds or creates the `Effect` record for each attempt in a run, and blocks those that may not be repeated."""

    def __init__(self) -> None:
        self.inherited = EffectPool()
        """The effects of the parent run, if this run is a fork."""
        self.lists: dict[str, list[Item]] = {}
        """Every item that a loop with an at-most-once effect has had, by a digest of the loop's location."""
        self._unknown: set[str] = set()

    def begin(self, activation: Activation, event: Event, nonce: str) -> Effect:
        """The record for a `node_start` or `call_start` that has an `argumentsDigest`."""
        digest, rounds = event["argumentsDigest"], activation.scope.rounds
        location = (*activation.location, event.get("unit", ""))
        site = self.site_of(activation, event.get("name")) if event.get("atMostOnce") else None
        pools = list(self._pools(rounds))
        effect = next(filter(None, (pool.take(digest, location) for pool in pools)), None)
        effect = effect or Effect(activation.node.id, digest, [nonce, *location])
        effect.site = site or effect.site
        if site and not (effect.result or effect.blocked_reason):
            effect.blocked_reason = next(filter(None, (pool.blocked_reason_at(site) for pool in pools)), None)
            if effect.blocked_reason:
                effect.site = None
                return effect  # A blocked effect is never attempted, so no later round can take it over.
        # A model that is told of an unknown outcome may well call the tool again with other arguments.
        if digest in self._unknown or (site and activation.in_doubt and _has_unknown_call(activation, site)):
            effect.blocked_reason = None if effect.result else "outcome_unknown"
        if rounds:
            rounds.current.append(effect)
        return effect

    def _pools(self, rounds: Rounds | None) -> Iterator[EffectPool]:
        while rounds:
            yield rounds.earlier
            rounds = rounds.outer
        yield self.inherited

    def inherit(self, event: Event, result: Event | None) -> None:
        """Take in an `effect_inherited`, and the event that holds its result."""
        if "argumentsDigest" in event:
            effect = Effect(event["forNode"], event["argumentsDigest"], event["origin"], event.get("site"), result)
            effect.blocked_reason = "outcome_unknown" if event.get("unknown") else None
            effect.is_parents = bool(event.get("standing"))
            self.inherited.add(effect)

    def inherit_items(self, event: Event) -> None:
        if "itemDigests" in event:
            self.lists[event["site"]] = [Item(*fields) for fields in event["itemDigests"]]

    def site_of(self, activation: Activation, tool: str | None) -> str:
        """Where an effect is done, whatever its arguments: its node and tool, and the item of each loop around it."""
        return digest_of([activation.node.id, activation.number, tool, self._items_around(activation.scope)])

    def _items_around(self, scope: Scope) -> list[Any]:
        if (unit := scope.unit) is None:
            return []
        owner = unit.activation
        around = [*self._items_around(owner.scope), owner.node.id]
        if not _is_over_a_list(unit):
            return [*around, scope.index]
        if unit.items is None:
            passes = [outer.activation.number for outer in (unit, *owner.units_around())]
            location = digest_of([around, passes])
            unit.items, gone = recognise(self.lists.get(location, ()), unit.opened["items"])
            self.lists[location] = gone + unit.items
        return [*around, unit.items[scope.index].identity]

    def note_unknown(self, activation: Activation, effect: Effect | None) -> None:
        """Record that the outcome of an at-most-once effect is unknown, on the node and on every node around it."""
        if effect:
            effect.blocked_reason = "outcome_unknown"
            self._unknown.add(effect.digest)
        for around in (activation, *(unit.activation for unit in activation.units_around())):
            around.in_doubt = around.in_doubt or activation.node.id


def _has_unknown_call(activation: Activation, site: str) -> bool:
    return any(call.site == site and call.blocked_reason == "outcome_unknown" for call in activation.calls.values())


def _is_over_a_list(unit: Unit) -> bool:
    """Whether the unit is a loop over items. A flow call has one item too, its input, and a redacted event has none."""
    opened = unit.opened
    is_loop = unit.key == ITEMS_UNIT or "itemVariable" in opened or (opened["count"] > 1 and "bodies" not in opened)
    return is_loop and "items" in opened
