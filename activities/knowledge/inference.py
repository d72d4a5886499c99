"""Proposes a dataset's fields from the records of a file."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sealflow.activities.knowledge.datasets import Column, Notation
from sealflow.activities.knowledge.documents.jobs import Table
from sealflow.flows.values import as_text

_CODE = re.compile(r"(\+|0)\d+")
"""A postcode or a telephone number, which would lose its first characters as a number."""
_NARROWEST_FIRST = ("integer", "number", "boolean", "date", "datetime", "string")


def columns_of(table: Table, notation: Notation) -> list[Column]:
    """Each column with the narrowest type that holds all its values."""
    names = dict.fromkeys(name for _, record in table for name in record)
    return [_column(name, _values(table, name), notation) for name in names]


def id_field_of(table: Table, columns: Sequence[Column]) -> str | None:
    """A column that every record has and no two share: one that is named like an id, or else the first."""
    unique = [
        column.name
        for column in columns
        if column.type in ("string", "integer") and len(set(map(as_text, _values(table, column.name)))) == len(table)
    ]
    return min(unique, key=lambda name: name.casefold() != "id", default=None)


def _values(table: Table, name: str) -> list[Any]:
    return [record[name] for _, record in table if record.get(name) not in (None, "")]


def _column(name: str, values: list[Any], notation: Notation) -> Column:
    is_text = not values or any(isinstance(value, str) and _CODE.fullmatch(value) for value in values)
    for kind in ("string",) if is_text else _NARROWEST_FIRST:
        column = Column.model_validate({"name": name, "type": kind})
        with suppress(ValueError, OverflowError):
            for value in values:
                column.read(value, notation)
            return column
    return Column(name=name, type="json")
