"""Conditions on the fields of chunks, as SQL that both databases answer from an index."""

import hashlib
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from sealflow.flows.checks.ordering import instant_in
from sealflow.flows.errors import SealflowError
from sealflow.flows.values import as_text, is_number

_ORDERS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_OPERATORS = ("eq", "ne", "in", "nin", *_ORDERS)
_MAX_INDEXED_LENGTH = 200
_MAX_VALUES = 10_000


class Condition(NamedTuple):
    field: str
    operator: str
    values: list[Any]
    of_times: bool = False
    """Whether the values are times, which match any spelling of the same instant."""


def conditions_in(filters: Any) -> list[Condition]:
    """Parse `{field: value}`, `{field: [any, of, these]}` and `{field: {operator: value}}`. All must hold."""
    if not isinstance(filters or {}, dict):
        raise SealflowError('the filters are not a JSON object: write {"field": value}')
    conditions = []
    for field, wanted in (filters or {}).items():
        for written, value in (wanted if isinstance(wanted, dict) else {"eq": wanted}).items():
            if (operator := written.removeprefix("$")) not in _OPERATORS:
                raise SealflowError(f"the filter on '{field}' has '{written}': use one of {', '.join(_OPERATORS)}")
            is_many = isinstance(value, list) and operator not in _ORDERS
            conditions.append(Condition(field, operator, value if is_many else [value]))
    if sum(len(condition.values) for condition in conditions) > _MAX_VALUES:
        raise SealflowError(f"the filters name over {_MAX_VALUES:,} values: ask in several steps")
    return conditions


def indexed(value: Any) -> str:
    """Return text that is equal for equal values, and short enough for an index."""
    text = unicodedata.normalize("NFC", as_text(value))
    return text if len(text) <= _MAX_INDEXED_LENGTH and "\0" not in text else hashlib.sha256(text.encode()).hexdigest()


def _magnitude(value: Any) -> float | None:
    """Return a number, or an ISO date or time, as a float that can be compared. Other values give None."""
    with suppress(ValueError, OverflowError):
        if is_number(value):
            return float(value)
        if moment := instant_in(value):
            return moment.timestamp()
    return None


def field_rows(fields: Mapping[str, Any]) -> Iterator[tuple[str, str, float | None]]:
    for name, value in fields.items():
        for item in value if isinstance(value, list) else [value]:
            if item is not None:
                yield indexed(name), indexed(item), _magnitude(item)


def as_sql(collection: int, conditions: list[Condition]) -> tuple[str, list[Any]]:
    """Return SQL and parameters to append to the WHERE clause of a query on `chunks`."""
    sql, parameters = "", list[Any]()

    def rows(field: str, test: str, *values: Any) -> str:
        parameters.extend((collection, indexed(field), *values))
        return f"SELECT chunk FROM chunk_fields WHERE collection = ? AND name = ? {test}"

    def exists(field: str, test: str = "", *values: Any) -> str:
        # Under NOT or OR, PostgreSQL reads a large IN (SELECT ...) anew for every chunk.
        return f"EXISTS ({rows(field, test, *values)} AND chunk = chunks.key)"

    for field, operator, values, of_times in conditions:
        if operator in _ORDERS:
            if (bound := _magnitude(values[0])) is None:
                raise SealflowError(f"'{operator}' on '{field}' needs a number or an ISO date, not {values[0]!r}")
            sql += f" AND chunks.key IN ({rows(field, f'AND number {_ORDERS[operator]} ?', bound)})"
            continue
        column, form = ("number", _magnitude) if of_times else ("value", indexed)
        present, excludes = [form(value) for value in values if value is not None], operator in ("ne", "nin")
        listed = f"AND {column} IN ({', '.join('?' * len(present))})"
        if present and not excludes and None not in values:
            sql += f" AND chunks.key IN ({rows(field, listed, *present)})"
            continue
        either = [exists(field, listed, *present)] if present else []
        either += [f"NOT {exists(field)}"] if None in values else []
        sql += f" AND {'NOT ' if excludes else ''}({' OR '.join(either) or '0 = 1'})"
    return sql, parameters
