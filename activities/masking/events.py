"""How each field of a node's events is masked. That depends on who reads it: later nodes, people or the engine."""

from collections.abc import Sequence
from typing import Any

from sealflow.activities.masking.credentials import declared_in_text, mentions_credential
from sealflow.activities.masking.masker import Masker
from sealflow.activities.model_messages import Reply
from sealflow.flows.limits import Limits
from sealflow.flows.values import NotJson, freeze

_DATA = ("output", "result", "items", "fallbackResult")
_PROSE = ("error", "details")
_PROSE_EVENTS = ("node_error", "node_retry", "node_warning", "node_progress", "node_stream")
"""Events that are prose in all their fields."""


def frozen(masker: Masker | None, value: Any, limits: Limits, subject: str) -> tuple[Any, bytes]:
    """As `freeze`, for a value that may hold a `SecretStr`. Only one that has no JSON form is searched for that."""
    try:
        return freeze(value, limits, subject)
    except NotJson as error:
        if masker is None:
            raise
        try:
            return freeze(masker.plain(value), limits, subject)
        except NotJson:
            raise error from None


def masked_field(masker: Masker, kind: str, name: str, value: Any, data: bytes, sensitive: Sequence[str] = ()) -> Any:
    """Mask one field of an event, and return `value` itself if nothing changes.

    `data` is the JSON of `value`, and `sensitive` has the paths that the node declares.
    """
    if masker.run and isinstance(value, (str, dict, list)) and mentions_credential(data):
        masker.notice(value)
    if sensitive and name == "error":
        masker.hold(declared_in_text(str(value), sensitive))
    if sensitive and name == "result" and masker.run:
        # The node's paths say nothing of the shape of a call's result, which may hold the same values.
        return masker.run.placeholder("result", name, _data(masker, kind, masker.run.result_of(value)))
    return value if masker.is_idle else _by_reader(masker, kind, name, value)


def _by_reader(masker: Masker, kind: str, name: str, value: Any) -> Any:
    if kind in _PROSE_EVENTS or name in _PROSE:
        return masker.prose(value)
    if name in _DATA:
        return _data(masker, kind, value)
    if (name == "arguments" and kind != "approval_required") or (kind, name) == ("undo_registered", "values"):
        return masker.arguments(value)
    if (kind, name) == ("tool.execution", "metadata"):
        # A sign-off's arguments were masked before its digest was taken, and must stay as they were.
        approved = "arguments" if value.get("mutating") else None
        return {key: one if key == approved else _by_reader(masker, kind, key, one) for key, one in value.items()}
    return masker.fixed(value)


def _data(masker: Masker, kind: str, value: Any) -> Any:
    if kind != "call_complete" or not isinstance(value, dict) or tuple(value) != Reply.__struct_fields__:
        return masker.data(value)
    # Of a model's reply, only the texts are data. The engine reads the rest back.
    return masker.fixed(value | {"parts": [part | {"text": masker.data(part["text"])} for part in value["parts"]]})
