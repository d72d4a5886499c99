"""Decides what SQL may be sent. It is the first of two defences: the second is the read-only transaction."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.sql.querying import Statement
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.templates.rendering import Reference, parse
from sealflow.flows.values import as_text

_IN_OUR_CALL = ContextVar("in_our_call", default=False)
logging.getLogger("sqlglot").addFilter(lambda _: not _IN_OUR_CALL.get())
_DIALECTS = {"sqlite": "sqlite", "postgresql": "postgres", "mysql": "mysql"}
_MARK = re.compile(r"sealflow_value_(\d+)_")
_LONGEST = 100_000
_WRITES = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command, exp.NextValueFor)
_INDIRECT = (exp.Dot, exp.Hint, exp.Operator, exp.Placeholder, exp.Parameter, exp.SessionParameter, exp.PropertyEQ)
_SERVER_NAMES = re.compile(r"pg_.*|dblink.*|lo_(import|export|unlink|creat|create|get)|ts_stat", re.IGNORECASE)
"""PostgreSQL lets `value.name` call a function, so these may not appear even as columns."""
_OTHER_FUNCTIONS = re.compile(
    r"age|cardinality|date|datetime|day(name|ofweek)|every|field|find_in_set|(from_)?unix(epoch|time|_timestamp)|julianday"
    r"|jsonb?_\w+|make_(date|time|timestamp|interval)|(mid|instr|printf|strftime|time|timediff|total|typeof|now)"
    r"|num_(non)?nulls|octet_length|regexp_\w+|row_to_json|to_jsonb?|(add|sub)date|weekday|yearweek|width_bucket",
    re.IGNORECASE,
)
"""Harmless functions that sqlglot does not know. Any other may be user-defined, and act outside the transaction."""


class RefusedStatement(NodeError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the SQL was refused: {cause}", permanent=True, reason=Reason.SQL_REFUSED)


@contextmanager
def _unlogged() -> Iterator[None]:
    """sqlglot would log users' SQL. What it logs for the host program is left alone."""
    token = _IN_OUR_CALL.set(True)
    try:
        yield
    finally:
        _IN_OUR_CALL.reset(token)


def _read(work: Callable[[], Any], sql: str) -> Any:
    if len(sql) > _LONGEST:
        raise RefusedStatement(f"it has over {_LONGEST:,} characters")
    try:
        return work()
    except (SqlglotError, RecursionError) as error:
        raise RefusedStatement(f"it cannot be read ({str(error).splitlines()[0]})") from None


def _one_query(sql: str, kind: str) -> exp.Query:
    parsed = _read(lambda: sqlglot.parse(sql, dialect=_DIALECTS[kind]), sql)
    statements = [one for one in parsed if one and not isinstance(one, exp.Semicolon)]
    if len(statements) != 1:
        raise RefusedStatement(f"it has {len(statements)} statements, and must have one")
    if not isinstance(query := statements[0], exp.Query) or query.find(*_WRITES):
        raise RefusedStatement("a data source is read-only, so it must be a SELECT that writes and locks nothing")
    return query


@_unlogged()
def untrusted(sql: str, kind: str) -> Statement:
    """Check SQL from a model. What runs is regenerated from the checked tree, so no comment or quote can hide more."""
    query = _one_query(sql, kind)
    for part in query.walk():
        if isinstance(part, exp.Anonymous | exp.AnonymousAggFunc) and not _OTHER_FUNCTIONS.fullmatch(part.name):
            raise RefusedStatement(f"the function {part.name} is not known to be harmless")
        if isinstance(part, _INDIRECT) or (isinstance(part, exp.Identifier) and _SERVER_NAMES.fullmatch(part.name)):
            raise RefusedStatement(
                f"it may use only the tables' own columns and standard functions, and has {part.sql()[:80]}"
            )
    return Statement([query.sql(_DIALECTS[kind], comments=False)], [])


@_unlogged()
def authored(template: str, kind: str, value_of: Callable[[Reference], Any], named: Mapping[str, Any]) -> Statement:
    """An author's SQL, in which each template and each `:name` becomes a bound value."""
    parts = parse(template)
    references = [part for part in parts if not isinstance(part, str)]
    if len(references) == 1 and not "".join(part for part in parts if isinstance(part, str)).strip():
        raise RefusedStatement(
            "a template is a value, and cannot be the whole query: for SQL from a model, set `mode` to supplied"
        )
    filled, numbers = [value_of(reference) for reference in references], iter(range(len(references)))
    sql = "".join(part if isinstance(part, str) else f"sealflow_value_{next(numbers)}_" for part in parts)
    tokens = _read(lambda: sqlglot.tokenize(sql, dialect=_DIALECTS[kind]), sql)
    statement, at = Statement([""], []), 0
    for before, token in zip([None, *tokens], tokens, strict=False):
        start = token.start
        if before and before.token_type == TokenType.COLON and before.end + 1 == start and token.text in named:
            start, value = before.start, named[token.text]
        elif not (mark := _MARK.search(token.text)):
            continue
        elif token.token_type == TokenType.STRING:
            value = _MARK.sub(lambda found: as_text(filled[int(found[1])]), token.text)
        elif token.token_type == TokenType.VAR and mark[0] == token.text:
            value = filled[int(mark[1])]
        else:
            raise RefusedStatement(
                f"{{{{{references[int(mark[1])].text}}}}} stands in a name, and a template can only be a value"
            )
        statement.pieces[-1] += sql[at:start]
        _bind(statement, (value or [None]) if isinstance(value, list) else [value])
        at = token.end + 1
    statement.pieces[-1] += sql[at:]
    _one_query(" '' ".join(statement.pieces), kind)
    return statement


def _bind(statement: Statement, values: Sequence[Any]) -> None:
    """A list is bound item by item, for `IN (...)`."""
    statement.values.extend(as_text(value) if isinstance(value, dict | list) else value for value in values)
    statement.pieces.extend([*[", "] * (len(values) - 1), ""])
