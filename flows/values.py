"""JSON values as they enter the journal: nothing is rounded, dropped or changed silently."""

import math
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec

from sealflow.flows.errors import SealflowError
from sealflow.flows.limits import Limits


class NotJson(SealflowError):
    """A value that JSON cannot hold."""


def convert_model(value: object) -> object:
    if dump := getattr(value, "model_dump", None):
        return dump()
    raise TypeError(f"a {type(value).__name__} has no JSON form")


encode = msgspec.json.Encoder(enc_hook=convert_model).encode
encode_sorted = msgspec.json.Encoder(enc_hook=convert_model, order="sorted").encode
decode = msgspec.json.Decoder().decode


def freeze(value: Any, limits: Limits, subject: str) -> tuple[Any, bytes]:
    """The JSON of `value`, and a private copy that equals that JSON."""
    try:
        data = encode(value)
        limits.check("value_bytes", len(data), f"the size in bytes of {subject}")
        copy = decode(data)
        if copy != value:
            # Dates, tuples and number keys change shape harmlessly; NaN and colliding keys would lose data.
            _refuse_losses(msgspec.to_builtins(value, enc_hook=convert_model))
    except RecursionError:
        raise NotJson(f"{subject} contains itself, or is nested too deeply") from None
    except (TypeError, ValueError, msgspec.MsgspecError) as error:
        raise NotJson(f"{subject} is not JSON: {error}") from None
    if data.count(b"[") + data.count(b"{") > limits.json_depth:
        limits.check("json_depth", depth(copy), f"the depth of {subject}")
    return copy, data


def _refuse_losses(value: Any) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"it holds the number {value}")
    if isinstance(value, dict):
        if len({str(key) for key in value}) < len(value):
            raise ValueError("two of its keys are the same once written as text")
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            _refuse_losses(item)


def depth(value: Any) -> int:
    """How many lists and objects enclose the deepest member."""
    level, levels = [value], 0
    while level := [item for item in level if isinstance(item, dict | list)]:
        levels += 1
        level = [member for item in level for member in (item.values() if isinstance(item, dict) else item)]
    return levels


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def instant(moment: datetime) -> str:
    """A time as events write it, so that text order is time order. One without an offset is taken for UTC."""
    utc = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return utc.isoformat(timespec="milliseconds") + "Z"


def as_text(value: Any) -> str:
    """A value as JavaScript prints it into text: strings as they are, the rest as compact JSON."""
    return value if isinstance(value, str) else encode(_javascript_numbers(value)).decode()


def _javascript_numbers(value: Any) -> Any:
    # Between these, a fraction is written the same way here as there.
    if isinstance(value, float) and (value.is_integer() or not 1e-4 < abs(value) < 1e15):
        shortest = Decimal(repr(value or 0)).normalize()
        return msgspec.Raw(format(shortest, "f" if 1e-6 <= abs(value or 1) < 1e21 else "e").encode())
    if isinstance(value, dict):
        return {key: _javascript_numbers(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_javascript_numbers(item) for item in value]
    return value
