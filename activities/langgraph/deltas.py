"""A JSON value as its difference from an earlier one, so that a channel that grows is not recorded whole each time.

A delta is the value itself, or an object with a key of this module's. Text is never cut: half a secret is not masked.
"""

from typing import Any

from sealflow.flows.values import encode

_SHORT = 64


def delta(old: Any, new: Any) -> Any:
    if isinstance(old, str) and isinstance(new, str) and len(old) > _SHORT:
        before, found, after = new.partition(old)
        return {"$around": [before, after]} if found else new
    if isinstance(old, list) and isinstance(new, list) and old and new:
        return {"$items": _pieces(old, new)}
    if isinstance(old, dict) and isinstance(new, dict) and (kept := [key for key in old if key in new]):
        if kept != [*new][: len(kept)]:
            return new
        changed = {key: one for key, one in new.items() if key not in old or encode(old[key]) != encode(one)}
        members = {key: delta(old.get(key), one) for key, one in changed.items()}
        return {"$members": members} | ({"$without": gone} if (gone := [key for key in old if key not in new]) else {})
    return new


def _pieces(old: list[Any], new: list[Any]) -> list[Any]:
    """Each piece is a range of the old items, or one item as a delta from the old one at its place."""
    encoded = [encode(item) for item in old]
    places = {item: place for place, item in reversed([*enumerate(encoded)])}
    pieces: list[Any] = []
    for index, item in enumerate(new):
        data, last = encode(item), pieces[-1] if pieces else None
        if isinstance(last, list) and encoded[last[1] : last[1] + 1] == [data]:
            last[1] += 1
        elif data in places:
            pieces.append([places[data], places[data] + 1])
        else:
            pieces.append({"item": delta(old[index] if index < len(old) else None, item)})
    return pieces


def applied(old: Any, change: Any) -> Any:
    """The new value. It shares what has not changed with the old one."""
    match change:
        case {"$around": [before, after]}:
            return before + old + after
        case {"$items": pieces}:
            new: list[Any] = []
            for piece in pieces:
                if isinstance(piece, list):
                    new += old[piece[0] : piece[1]]
                else:
                    new.append(applied(old[len(new)] if len(new) < len(old) else None, piece["item"]))
            return new
        case {"$members": members}:
            gone = set(change.get("$without", ()))
            kept = {key: one for key, one in old.items() if key not in gone}
            return kept | {key: applied(old.get(key), one) for key, one in members.items()}
    return change
