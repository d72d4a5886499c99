"""JSON values as they enter the journal: nothing is rounded, dropped or changed silently."""

import json
import math
import threading
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec

from sealflow.flows.errors import SealflowError, TooLarge
from sealflow.flows.limits import MIB, Limits, limit_variable


class NotJson(SealflowError):
    """A value that JSON cannot hold."""


def convert_model(value: object) -> object:
    if dump := getattr(value, "model_dump", None):
        return dump()
    raise TypeError(f"a {type(value).__name__} has no JSON form")


_ENCODER = msgspec.json.Encoder(enc_hook=convert_model)
SORTED = msgspec.json.Encoder(enc_hook=convert_model, order="sorted")
encode, encode_sorted = _ENCODER.encode, SORTED.encode
decode = msgspec.json.Decoder().decode

LONGEST_JSON = 128 * MIB
"""No line of a trace holds more, whatever the limits are."""
LARGE_BYTES = 256 * 1024
_SMALL_BUFFER, _MEDIUM_BUFFER = 480, 100_000


def encode_within(value: Any, most: int, encoder: msgspec.json.Encoder = _ENCODER) -> bytes | None:
    """The JSON of `value`, or None as soon as it grows past `most` bytes.

    A value that mentions one list a thousand times is small in memory, and its JSON is not. msgspec has no limit of
    its own, so it is given a buffer that cannot grow: Python does not resize a bytearray while a view of it exists.
    """
    buffer = bytearray(_SMALL_BUFFER)
    while True:
        view = memoryview(buffer)
        try:
            encoder.encode_into(value, buffer)
        except BufferError:
            if len(view) > most + _SMALL_BUFFER:  # The encoder reserves a little more than it writes.
                return None
        else:
            return bytes(buffer) if len(buffer) <= most else None
        # A buffer is filled with zeros, so one of the full size would cost every value as much as the largest.
        buffer = bytearray(min(max(4 * len(view), _MEDIUM_BUFFER), most + _SMALL_BUFFER + 1))


def encode_checked(value: Any, limits: Limits, subject: str) -> bytes:
    """The JSON of `value`. Raises TooLarge soon after it grows past the limit on a value."""
    most = limits.value_bytes
    data = encode_within(value, most + most // 8)  # A value that is only a little too large is told its size.
    if data is None:
        raise TooLarge(
            f"the size in bytes of {subject} is over the limit of {most:,} ({limit_variable('value_bytes')})"
        )
    if len(data) > most:
        limits.check("value_bytes", len(data), f"the size in bytes of {subject}")
    return data


def is_large(value: Any) -> bool:
    """Whether copying or masking it would hold up an event loop. The answer costs little, however large it is."""
    if value is None or isinstance(value, (int, float)):
        return False
    try:
        return encode_within(value, LARGE_BYTES) is None
    except Exception:
        return False  # `freeze` says what is wrong with it.


def should_take_steps(data: bytes | str) -> bool:
    """Whether a thread that parses this must let others run. A parser in C keeps the GIL until it calls Python."""
    return len(data) > LARGE_BYTES and threading.current_thread() is not threading.main_thread()


def read_integer(digits: str) -> int:
    """`int`, as a Python function: each call of it lets other threads run."""
    return int(digits)


def decode_in_steps(data: bytes) -> Any:
    """As `decode`, more slowly, and letting other threads run."""
    return json.loads(
        data, object_hook=lambda members: members, parse_int=read_integer, parse_float=lambda number: float(number)
    )


def freeze(value: Any, limits: Limits, subject: str) -> tuple[Any, bytes]:
    """The JSON of `value`, and a private copy that equals that JSON."""
    try:
        data = encode_checked(value, limits, subject)
        copy = decode_in_steps(data) if should_take_steps(data) else decode(data)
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
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list) and encode_within(value, LONGEST_JSON) is None:
        raise TooLarge(f"a value that is to be written as text is over {LONGEST_JSON:,} bytes long")
    return encode(_javascript_numbers(value)).decode()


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


def epoch_of(timestamp: str) -> float:
    """An event's time, in seconds since the epoch."""
    return datetime.fromisoformat(timestamp).timestamp()
