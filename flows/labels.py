"""Labels: the names and values, such as a claim's number, by which people find a run."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from sealflow.flows.values import as_text

MAX_LABELS = 32
"""A flow may declare this many, and whoever starts a run may give as many again."""
MAX_VALUE_LENGTH = 256

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,62}")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


def label_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name[:80]!a} cannot name a label: use 1 to 63 letters, digits and `_ . -`, a letter first")
    return name


def label_value(value: Any) -> str:
    """Return a value as a label's text, or raise a ValueError that says why it cannot be one, without quoting it."""
    if value is None or value == "":
        raise ValueError("it has no value")
    if not isinstance(value, str | int | float):
        raise ValueError("its value must be text, a number, true or false")
    text = value if isinstance(value, str) else as_text(value)
    if len(text) > MAX_VALUE_LENGTH:
        raise ValueError(f"its value has {len(text):,} characters, and may have {MAX_VALUE_LENGTH}")
    if _UNPRINTABLE.search(text):
        raise ValueError("its value holds a line break or another control character")
    return text


def split_label(pair: str) -> tuple[str, str]:
    """Read `name=value`. The value may hold further equals signs."""
    name, equals, value = pair.partition("=")
    if not equals:
        raise ValueError("write a label as name=value")
    return label_name(name), label_value(value)


def label_pairs(labels: dict[str, Any]) -> list[str]:
    return [f"{name}={label_value(value)}" for name, value in labels.items()]


_Name = Annotated[str, AfterValidator(label_name)]
_Value = Annotated[str, BeforeValidator(label_value, json_schema_input_type=str | float | bool)]
Labels = Annotated[dict[_Name, _Value], Field(max_length=MAX_LABELS)]
LabelTemplates = Annotated[dict[_Name, str], Field(max_length=MAX_LABELS)]
