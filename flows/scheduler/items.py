"""Recognises the items of a loop that runs again, although its list was edited or reordered in between.

An item keeps the identity of the earlier one that it is, or is the edited form of. The identity is part of an effect's
site, so correcting a row that was paid does not make it another row. Only digests are kept, as a fork records them.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from sealflow.flows.scheduler.effects import digest_of


class Item(NamedTuple):
    position: int
    id: str | None
    value: str
    identity: str


_MATCHED_BY: tuple[Callable[[Item], Hashable], ...] = (
    lambda item: (item.value, item.position),
    lambda item: item.value,
    lambda item: item.id,
    lambda item: item.position,
)
"""The keys by which items are matched, in order. Each is tried on the items that are still unmatched."""


def recognise(earlier: Sequence[Item], values: Sequence[Any]) -> tuple[list[Item], list[Item]]:
    """The items for these values, and the earlier items that are gone. `earlier` ends with the newest."""
    items, gone, new = _as_new(values), dict(enumerate(earlier)), dict.fromkeys(range(len(values)))
    for key_of in _MATCHED_BY:
        candidates: dict[Hashable, list[int]] = {}
        for number, old in gone.items():
            candidates.setdefault(key_of(old), []).append(number)
        candidates.pop(None, None)
        for position in list(new) if candidates else ():
            item = items[position]
            found = candidates.get(key_of(item))
            if found and _may_be_the_same(item, gone[found[-1]]):
                items[position] = item._replace(identity=gone.pop(found.pop()).identity)
                del new[position]
    return items, list(gone.values())


def _may_be_the_same(item: Item, old: Item) -> bool:
    return item.id is None or old.id is None or item.id == old.id


def _as_new(values: Sequence[Any]) -> list[Item]:
    """Make an item for each value. Equal values are told apart by how many of them came before."""
    items, seen = [], Counter[str]()
    for position, value in enumerate(values):
        digest, own_id = _short_digest(value), value.get("id") if isinstance(value, dict) else None
        items.append(Item(position, _digest_of_id(own_id), digest, f"{digest}-{seen[digest]}"))
        seen[digest] += 1
    return items


def _digest_of_id(own_id: Any) -> str | None:
    # A list that was read from CSV has its ids as text, and a blank cell for none.
    return None if own_id in (None, "") else _short_digest(str(own_id) if isinstance(own_id, int) else own_id)


def _short_digest(value: Any) -> str:
    return digest_of(value)[:24]
