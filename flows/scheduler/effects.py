"""Recognises an effect that has been attempted before, so that trying again repeats nothing.

`retry_with_backoff` runs its body again from the top, and a fork runs a flow again. Neither can tell an effect by
its place, as a list may have changed in between. So the event that starts an effect carries a digest of its
arguments, and takes over the record of an earlier effect with the same digest. The record gives it that effect's
idempotency key and, where the effect may not be repeated, its result.

Nothing here decides which node runs next, so a redacted trace, which lacks the digests, folds the same.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Literal

from sealflow.flows.placeholders import without_credential_ids
from sealflow.flows.values import LONGEST_JSON, SORTED, encode, encode_within

BlockedReason = Literal["outcome_unknown", "already_done"]


def key_of(origin: list[Any]) -> str:
    return sha256(encode(origin)).hexdigest()[:32]


def digest_of(value: Any) -> str:
    return _digest_of(value, {})


def _digest_of(value: Any, known: dict[int, str]) -> str:
    """A value that is too long to write out is known by the digests of its members. A shared one is read once."""
    if id(value) not in known:
        data = encode_within(value, LONGEST_JSON, SORTED)
        if data is None and isinstance(value, dict):
            data = b"members" + SORTED.encode({key: _digest_of(member, known) for key, member in value.items()})
        elif data is None and isinstance(value, list):
            data = b"items" + SORTED.encode([_digest_of(item, known) for item in value])
        known[id(value)] = sha256(without_credential_ids(data or SORTED.encode(value))).hexdigest()
    return known[id(value)]


@dataclass(slots=True, eq=False)
class Effect:
    """One side effect, across all the node executions or calls that attempt it."""

    node_id: str
    digest: str
    origin: list[Any]
    """The source of the idempotency key: the run's nonce and the location of the first attempt."""
    site: str | None = None
    """For an at-most-once effect, a digest of its node, tool and loop items, which ignores its arguments."""
    result: dict[str, Any] | None = None
    """The result event, if a later attempt is to reuse it instead of acting."""
    blocked_reason: BlockedReason | None = None
    """Why the effect may not be attempted."""
    is_parents: bool = False
    """A fork's parent has done it under the same key, so it is not the fork's to undo."""


class EffectPool:
    """Earlier effects, each of which one later attempt may take over."""

    def __init__(self) -> None:
        self._by_digest: dict[str, dict[Effect, None]] = {}
        self._by_site: dict[str, dict[Effect, None]] = {}
        self._by_location: dict[tuple[Any, ...], Effect] = {}

    def __iter__(self) -> Iterator[Effect]:
        return (effect for equals in self._by_digest.values() for effect in equals)

    def add(self, effect: Effect) -> None:
        self._by_digest.setdefault(effect.digest, {})[effect] = None
        self._by_location[tuple(effect.origin[1:])] = effect
        if effect.site and (effect.result or effect.blocked_reason == "outcome_unknown"):
            self._by_site.setdefault(effect.site, {})[effect] = None

    def take(self, digest: str, location: tuple[Any, ...]) -> Effect | None:
        """Remove and return an effect with this digest: the one at the same location, or else the first."""
        if not (equals := self._by_digest.get(digest)):
            return None
        found = self._by_location.get(location)
        effect = found if found in equals else next(iter(equals))
        assert effect
        del equals[effect]
        self._by_site.get(effect.site or "", {}).pop(effect, None)
        return effect

    def blocked_reason_at(self, site: str) -> BlockedReason | None:
        """Why a new effect at this site is blocked: an at-most-once effect was attempted here with other arguments."""
        return next((effect.blocked_reason or "already_done" for effect in self._by_site.get(site, ())), None)


@dataclass(slots=True, eq=False)
class Rounds:
    """The effects under a node that runs its body again after a failure."""

    outer: "Rounds | None"
    earlier: EffectPool = field(default_factory=EffectPool)
    current: list[Effect] = field(default_factory=list)
    inner: list["Rounds"] = field(default_factory=list)

    def begin(self) -> None:
        """Start a round. The previous one has failed, so the new one may take over its effects."""
        for effect in self._drain():
            self.earlier.add(effect)

    def _drain(self) -> Iterable[Effect]:
        effects, inner, self.current, self.inner = self.current, self.inner, [], []
        for rounds in inner:
            effects += (*rounds.earlier, *rounds._drain())
        return effects
