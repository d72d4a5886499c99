"""Datasets: records with a schema, and the four ways to ask for them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from sealflow.activities.connections.kinds import Strict
from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.bases import (
    EmbedQuery,
    Searchable,
    open_indexed,
)
from sealflow.activities.knowledge.documents.jobs import Table
from sealflow.activities.knowledge.search.waiting import Caller
from sealflow.activities.services import Services
from sealflow.activities.spreadsheets.numbers import plain_number
from sealflow.flows.errors import Invalid, Problem, did_you_mean
from sealflow.flows.values import as_text, decode, is_number
from sealflow.store.knowledge.chunks import Found
from sealflow.store.knowledge.collections import Collection, Collections
from sealflow.store.knowledge.filters import Condition, conditions_in, indexed
from sealflow.store.knowledge.sources import Chunk

Operation = Literal["auto", "query", "count", "fulltext", "vector", "hybrid"]
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SET_THE_MARK = "set `decimalMark` to the file's"
_SHORTENED = re.compile(r"\d[.,]\d{1,5}E\+\d\d")
"""How a spreadsheet saves a long id that it took for a number."""
_ERROR_CELL = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!)|Err:5\d\d")


class Notation(Strict):
    """How a file writes what could be read in two ways."""

    decimal_mark: Literal[".", ","] | None = Field(None, description="With it, thousands may be grouped by the other.")
    date_format: str | None = Field(None, description="Such as `%d/%m/%Y`. By default, only ISO dates are read.")

    def number(self, value: Any) -> int | float:
        if isinstance(value, str):
            value = unicodedata.normalize("NFKC", value).strip().replace("\u2212", "-")
            if (plain := plain_number(value, self.decimal_mark)) is None:
                has_marks = re.fullmatch(r"[\d\s.,'+-]+", value)
                raise ValueError(f"write plain digits, or {_SET_THE_MARK if has_marks else 'leave it empty'}")
            value = int(plain) if plain.lstrip("+-").isdecimal() else float(plain)
        if not is_number(value) or not math.isfinite(value):
            raise ValueError("write a number")
        return value  # type: ignore[no-any-return]

    def integer(self, value: Any) -> int:
        number = self.number(value)
        # 1.000 is a thousand in much of the world.
        is_unclear = isinstance(value, str) and (
            _SHORTENED.fullmatch(value) or (not self.decimal_mark and re.search(r"\.\d{3}$", value))
        )
        if is_unclear or (isinstance(number, float) and not (number.is_integer() and abs(number) < 1e15)):
            raise ValueError(f"write a whole number in plain digits, or {_SET_THE_MARK}")
        return int(number)

    def moment(self, value: Any) -> datetime:
        try:
            return datetime.fromisoformat(value) if as_text(value)[4:5] == "-" else self._formatted(value)
        except (ValueError, TypeError):
            raise ValueError("write it as 2024-01-31, or set `dateFormat` to the file's, such as %d/%m/%Y") from None

    def _formatted(self, value: str) -> datetime:
        return datetime.strptime(value, self.date_format or "%Y/%m/%d")


class Column(Strict):
    name: str = Field(min_length=1, max_length=128)
    type: Literal["string", "integer", "number", "boolean", "date", "datetime", "json"] = "string"
    required: bool = False
    description: str = ""

    def read(self, value: Any, notation: Notation) -> Any:
        """The value as this type. Raises ValueError with the fix."""
        match self.type:
            case "integer":
                return notation.integer(value)
            case "number":
                return notation.number(value)
            case "boolean":
                if (flag := _BOOLEANS.get(as_text(value).lower())) is None:
                    raise ValueError("write true or false")
                return flag
            case "date":
                if (moment := notation.moment(value)).time() != datetime.min.time():
                    raise ValueError("leave out the time of day, or make the field a datetime")
                return date.isoformat(moment)
            case "datetime":
                return notation.moment(value).isoformat()
            case "json":
                return decode(value) if isinstance(value, str) and value.startswith(("[", "{")) else value
        if isinstance(value, dict | list):
            raise ValueError("write text, or make the field json")
        return as_text(value)


class Dataset(Searchable):
    fields: list[Column] = Field(min_length=1, max_length=500)
    id_field: str = Field("id", description="A string or an integer, which every record has and no two share.")
    vector_fields: list[str] = Field([], description="Their text is embedded together, for vector search.")

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {column.name: column for column in self.fields}

    @model_validator(mode="after")
    def _names_its_own_fields(self) -> Self:
        if len(self.columns) < len(self.fields):
            raise ValueError("two fields have the same name")
        for name in (self.id_field, *self.vector_fields):
            if name not in self.columns:
                raise ValueError(f"`idField` or `vectorFields` names '{name}', which is not among the `fields`")
        if self.columns[self.id_field].type not in ("string", "integer"):
            raise ValueError("the `idField` must be a string or an integer")
        return self

    def unknown_fields(self, names: Iterable[str], place: str, node_id: str | None = None) -> list[Problem]:
        return [
            Problem(
                "UNKNOWN_FIELD",
                f"{place} names '{name}', which is not a field of the dataset",
                did_you_mean(name, self.columns, f"use one of {', '.join(self.columns)}"),
                node_id,
            )
            for name in names
            if name not in self.columns
        ]

    def check_fields(self, names: Iterable[str], place: str) -> None:
        if problems := self.unknown_fields(names, place):
            raise Invalid(*problems)

    def typed(self, name: str, value: Any, place: str, notation: Notation | None = None) -> Any:
        column = self.columns[name]
        try:
            return None if value is None else column.read(value, notation or Notation())
        except (ValueError, OverflowError) as fix:
            cause = f"{place} has {as_text(value)[:80]!r} for '{name}', which is of the type {column.type}"
            raise NodeError(f"{cause}: {fix}", permanent=True) from None

    def partial_ids(self, table: Table, notation: Notation) -> list[str]:
        """The ids of the records that lack some of the fields."""
        given = ((place, record.get(self.id_field)) for place, record in table if self.columns.keys() - record.keys())
        return [indexed(self.typed(self.id_field, value, place, notation)) for place, value in given]

    def chunks(self, table: Table, notation: Notation, stored: Mapping[str | None, dict[str, Any]]) -> list[Chunk]:
        """Turn a table into chunks. Every record is checked before any is stored.

        A field that a record lacks keeps its value in `stored`, which holds records by their ids.
        """
        chunks: dict[str, Chunk] = {}
        needed = [self.id_field, *(column.name for column in self.fields if column.required)]
        for place, given in table:
            self.check_fields(given, place)
            for name, value in given.items():
                if isinstance(value, str) and _ERROR_CELL.fullmatch(value):
                    cause = f"{place} has the spreadsheet error {value} for '{name}'"
                    raise NodeError(f"{cause}: mend its formula, or empty the cell", permanent=True)
            record = {name: self.typed(name, given.get(name), place, notation) for name in self.columns}
            before = stored.get(indexed(record[self.id_field]), {})
            record |= {name: before.get(name) for name in self.columns if name not in given}
            for name in needed:
                if record[name] in (None, ""):
                    raise NodeError(f"{place} has no '{name}': fill it in, or remove the record", permanent=True)
            if _SHORTENED.fullmatch(record_id := indexed(record[self.id_field])):
                raise NodeError(
                    f"{place} has the id {record_id}, which a spreadsheet has rounded: save ids as text", permanent=True
                )
            if record_id in chunks:
                raise NodeError(
                    f"{place} repeats the id {record_id} of {chunks[record_id].place}: keep one", permanent=True
                )
            text = _text_of(record, self.columns)
            chunks[record_id] = Chunk(text, place, record, "record", record_id, _text_of(record, self.vector_fields))
        return list(chunks.values())

    def conditions(self, filters: Any, ids: Any) -> list[Condition]:
        conditions = conditions_in(filters) + (conditions_in({self.id_field: {"in": ids}}) if ids is not None else [])
        self.check_fields((condition.field for condition in conditions), "a filter")
        return [
            Condition(
                field,
                operator,
                [self.typed(field, value, "the query") for value in values],
                of_times=self.columns[field].type == "datetime",
            )
            for field, operator, values, _ in conditions
        ]


def _text_of(record: dict[str, Any], names: Iterable[str]) -> str:
    return "\n".join(as_text(record[name]) for name in names if record[name] is not None).replace("\0", "")


def datasets(services: Services, tenant: str) -> Collections:
    return Collections(services.database, tenant, "dataset")


class DatasetQuery(Strict):
    operation: Operation = Field("auto", description="`auto` searches if there is `text`, and otherwise queries.")
    text: str = Field("", description="What to search for.")
    ids: list[Any] | None = Field(None, description="Values of the id field.")
    filters: dict[str, Any] = Field({}, description="`{field: value}`, or `{field: {operator: value}}`.")
    output_fields: list[str] | None = Field(None, description="By default, all.")
    limit: int = Field(10, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9, description="For `query`.")


async def query_dataset(
    services: Services,
    collection: Collection,
    query: DatasetQuery,
    embed_query: EmbedQuery,
    caller: Caller | None = None,
) -> dict[str, Any]:
    dataset = Dataset.model_validate(collection.settings)
    dataset.check_fields(query.output_fields or (), "`outputFields`")
    conditions, operation = dataset.conditions(query.filters, query.ids), _operation(dataset, query)
    collection_index, names = await open_indexed(services, collection, caller), query.output_fields or dataset.columns

    def shown(chunk: Found) -> dict[str, Any]:
        return {name: chunk.fields.get(name) for name in names}

    results, more = [], dict[str, Any]()
    if operation in ("query", "count"):
        more["count"] = await collection_index.chunks.count(conditions)
        if operation == "query":
            results = list(
                map(
                    shown,
                    await collection_index.chunks.get(
                        await collection_index.chunks.keys(conditions, query.limit, query.offset)
                    ),
                )
            )
    else:
        by_vector = operation != "fulltext" and collection.dimensions
        vector = await embed_query(collection.model, query.text) if by_vector else None
        hits = await collection_index.search(
            "" if operation == "vector" else query.text, vector, query.limit, conditions, {"record": 0}
        )
        results = [shown(hit.chunk) | {"_score": hit.score} for hit in hits]
    return {
        "collection": collection.name,
        "operation": operation,
        "results": results,
        "resultCount": len(results),
        **more,
    }


def _operation(dataset: Dataset, query: DatasetQuery) -> str:
    operation, has_text = query.operation, bool(query.text.strip())
    if operation == "auto":
        return ("hybrid" if dataset.vector_fields else "fulltext") if has_text else "query"
    if has_text == (operation in ("query", "count")):
        cause = "takes `ids` and `filters`, and no text" if has_text else "needs text to search for"
        raise NodeError(f"the operation '{operation}' {cause}", permanent=True)
    if operation in ("vector", "hybrid") and not dataset.vector_fields:
        raise NodeError("the dataset has no `vectorFields`: use the operation 'fulltext'", permanent=True)
    return operation


class Reading(Notation):
    """How a file is to be read."""

    mode: Literal["merge", "replace"] = Field("merge", description="`merge` keeps other records, and absent columns.")
    ignore_columns: list[str] = Field([], description="Columns that the schema lacks, and that are to be left out.")
    sheet: str | None = Field(None, description="Needed if several sheets have a header that fits.")
    delimiter: str | None = Field(None, pattern=r'^[^"\r\n]$')
    encoding: str | None = Field(None, description="Of text that is not Unicode, such as `cp1252` or `gb18030`.")
