"""Stored procedures as tools. Arguments are bound by name, and the result holds the OUT parameters."""

import re
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from pydantic import Field, ValidationError

from sealflow.activities.connections.databases import as_json, database_session
from sealflow.activities.connections.kinds import DatabaseConnection, PostgresConnection
from sealflow.activities.connections.managed import Connections, use_connection
from sealflow.activities.errors import NodeError
from sealflow.activities.extras import import_late
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.registry import Registry
from sealflow.activities.tools.calling import BoundTool, ToolRef, tool_source
from sealflow.flows.catalog import Settings
from sealflow.flows.values import as_text, encode

NAME = r"[A-Za-z_][A-Za-z0-9_$#]*"
LIST_PROCEDURE = (
    "add it to a connection's `procedures`, with `sealflow connections set`, "
    "or for `plsql_exec` register a tool of its name, and pass that file with --app"
)
_SIGNATURES = """
SELECT n.nspname, p.proname, p.proargnames, p.proargmodes::text[], p.pronargdefaults,
       coalesce(p.proallargtypes, p.proargtypes::oid[])::regtype[]::text[]
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
WHERE p.prokind = 'p' AND lower(n.nspname) = lower(%s) AND lower(p.proname) = lower(%s)"""
_JSON_TYPES = {"smallint": "integer", "integer": "integer", "bigint": "integer", "boolean": "boolean"}
_JSON_TYPES |= {"real": "number", "double precision": "number", "numeric": "number"}


class Procedure(Settings):
    procedure: str = Field(pattern=f"^{NAME}(\\.{NAME}){{0,2}}$", description="As `package.procedure`, in any case.")
    connection: str | None = Field(None, description="By default, the one whose `procedures` lists it.")
    outputs: dict[str, str] = Field({}, description="The JSON type of each OUT parameter. Only Oracle needs them.")


def _lists(entries: Iterable[str], procedure: str) -> bool:
    listed = {entry.lower() for entry in entries}
    return procedure.lower() in listed or procedure.lower().rpartition(".")[0] in listed


def allows(connection: DatabaseConnection, procedure: str) -> bool:
    return _lists(connection.procedures, procedure)


async def _connection_for(context: NodeContext, wanted: Procedure) -> DatabaseConnection:
    names = [wanted.connection] if wanted.connection else await Connections.of(context).named("postgresql", "oracle")
    found = {name: await use_connection(context, name, DatabaseConnection) for name in names}
    allowing = [name for name, connection in found.items() if allows(connection, wanted.procedure)]
    if len(allowing) == 1:
        return found[allowing[0]]
    if allowing:
        message = f"the connections {' and '.join(allowing)} both list {wanted.procedure}: keep it in one, or name one"
    else:
        message = f"no database connection lets flows call {wanted.procedure}: {LIST_PROCEDURE}"
    raise NodeError(message, permanent=True)


async def is_repeatable(context: NodeContext, wanted: Procedure) -> bool:
    """Any procedure may write, so one that a crash interrupts is called again only if its connection says so."""
    try:
        return _lists((await _connection_for(context, wanted)).idempotent_procedures, wanted.procedure)
    except NodeError:
        return False  # An agent may never call it. If it does, the call says what is wrong.


async def host_of(context: NodeContext, wanted: Procedure) -> str:
    return (await _connection_for(context, wanted)).host


async def call_procedure(context: NodeContext, wanted: Procedure, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The OUT parameters, spelt as in `outputs` or else in lower case."""
    connection = await _connection_for(context, wanted)
    given = {name.lower(): value for name, value in arguments.items()}
    call = partial(_call_postgres, connection) if isinstance(connection, PostgresConnection) else _call_oracle
    async with database_session(attempt_of(context).host.resources, context.tenant, connection) as session:
        found = await call(session, wanted, given, context.idempotency_key)
    spelling = {name.lower(): name for name in wanted.outputs}
    return {spelling.get(name.lower(), name.lower()): as_json(value) for name, value in found.items()}


async def _describe(context: NodeContext, wanted: Procedure) -> dict[str, Any]:
    """The JSON Schema of the procedure's arguments."""
    connection = await _connection_for(context, wanted)
    if connection.kind == "oracle":
        raise NodeError(f"give the tool for {wanted.procedure} its `parameters`, as a JSON Schema", permanent=True)
    async with database_session(attempt_of(context).host.resources, context.tenant, connection) as session:
        signature = (await _signatures(session, wanted.procedure))[0]
    properties = {name: _schema_of(parameter.type) for name, parameter in signature.inputs.items()}
    return {"type": "object", "properties": properties, "required": signature.required, "additionalProperties": False}


def procedure_of(ref: ToolRef) -> str:
    """`name` is `package.procedure`, unless `config` has those two."""
    return ".".join(filter(None, (ref.config.get("package"), ref.config.get("procedure")))) or ref.name


@tool_source("procedure")
async def _bind(ref: ToolRef, context: NodeContext) -> list[BoundTool]:
    config, procedure = ref.config, procedure_of(ref)
    outputs = {name: str(schema.get("type")) for name, schema in config.get("outputs", {}).items()}
    try:
        wanted = Procedure(procedure=procedure, connection=config.get("connection"), outputs=outputs)
    except ValidationError:
        raise NodeError(f"{procedure!r} is not the name of a procedure", permanent=True) from None

    async def run(arguments: dict[str, Any]) -> Any:
        found = await call_procedure(context, wanted, arguments)
        if missing := outputs.keys() - found.keys():
            raise NodeError(f"{procedure} has no OUT parameter '{min(missing)}'", permanent=True)
        return found[next(iter(outputs))] if len(outputs) == 1 else found

    name, description = re.sub(r"[.$#]", "_", ref.name), ref.description or f"Call the procedure {procedure}."
    schema = ref.parameters or await _describe(context, wanted)
    at_most_once = not await is_repeatable(context, wanted)
    locate = partial(host_of, context, wanted)
    return [
        BoundTool(name, description, schema, run, ref.requires_confirmation, at_most_once, procedure, locate=locate)
    ]


def _schema_of(kind: str) -> dict[str, Any]:
    if kind.endswith("[]"):
        return {"type": "array", "items": _schema_of(kind[:-2])}
    return {} if kind in ("json", "jsonb") else {"type": _JSON_TYPES.get(kind, "string"), "description": kind}


class _Parameter(NamedTuple):
    name: str
    mode: str
    type: str


@dataclass(frozen=True)
class _Signature:
    name: tuple[str, str]
    parameters: list[_Parameter]
    defaults: int

    @property
    def inputs(self) -> dict[str, _Parameter]:
        return {parameter.name.lower(): parameter for parameter in self.parameters if parameter.mode != "o"}

    @property
    def required(self) -> list[str]:
        """An INOUT parameter may be left out, as before PostgreSQL 14 it was the only way to give a result."""
        without_default = list(self.inputs.items())[: len(self.inputs) - self.defaults]
        return [name for name, parameter in without_default if parameter.mode == "i"]

    def takes(self, given: Mapping[str, Any]) -> bool:
        return set(self.required) <= given.keys() <= self.inputs.keys()


async def _signatures(session: Any, procedure: str) -> list[_Signature]:
    schema, _, name = procedure.rpartition(".")
    rows = await (await session.execute(_SIGNATURES, (schema or "public", name))).fetchall()
    if not rows:
        raise NodeError(f"the database has no procedure {procedure}", permanent=True)
    named = [row for row in rows if len(row[2] or ()) == len(row[5]) and all(row[2] or ())]
    if not named:
        raise NodeError(f"the parameters of {procedure} have no names, so nothing can be bound to them", permanent=True)
    return [
        _Signature((schema, name), list(map(_Parameter, names or (), modes or "i" * len(types), types)), defaults)
        for schema, name, names, modes, defaults, types in named
    ]


def _as_literal(kind: str, value: Any) -> Any:
    """Text of no declared type, which PostgreSQL reads as the parameter's own, and refuses if it does not fit."""
    if value is None:
        return None
    if kind.endswith("[]") and isinstance(value, list):
        return [_as_literal(kind[:-2], item) for item in value]
    return encode(value).decode() if kind in ("json", "jsonb") else as_text(value)


async def _call_postgres(
    connection: PostgresConnection, session: Any, wanted: Procedure, given: dict[str, Any], key: str
) -> dict[str, Any]:
    sql = await import_late("psycopg.sql")
    signatures = await _signatures(session, wanted.procedure)
    signature = next((candidate for candidate in signatures if candidate.takes(given)), None)
    if signature is None:
        takes = " or ".join(f"({', '.join(candidate.inputs)})" for candidate in signatures)
        raise NodeError(f"{wanted.procedure} takes {takes}, and was given ({', '.join(given)})", permanent=True)
    optional = list(signature.inputs)[len(signature.inputs) - signature.defaults :]
    passed = [each for each in signature.parameters if each.name.lower() in given or each.name.lower() not in optional]
    named_arguments = sql.SQL(", ").join(sql.SQL("{} => %s").format(sql.Identifier(each.name)) for each in passed)
    async with _with_settings(connection, session, key):
        cursor = await session.execute(
            sql.SQL("CALL {}({})").format(sql.Identifier(*signature.name), named_arguments),
            [_as_literal(each.type, given.get(each.name.lower())) for each in passed],
        )
    names = [column.name for column in cursor.description or ()]
    return dict(zip(names, await cursor.fetchone(), strict=True)) if names else {}


@asynccontextmanager
async def _with_settings(connection: PostgresConnection, session: Any, key: str) -> AsyncIterator[None]:
    """Give a call its idempotency key and its time-out.

    A pooler may run each transaction in another session, where the call would read another call's key. So behind one,
    both are set within one transaction with the call. Elsewhere there is none, so that a procedure can commit.
    """
    (process,) = await (await session.execute("SELECT pg_catalog.pg_backend_pid()")).fetchone()
    is_shared = process != session.info.backend_pid and connection.pool_mode == "transaction"
    errors = await import_late("psycopg.errors")
    try:
        async with session.transaction() if is_shared else nullcontext():
            await session.execute(
                "SELECT pg_catalog.set_config('sealflow.idempotency_key', %(key)s, %(local)s), "
                "pg_catalog.set_config('statement_timeout', %(timeout)s, %(local)s)",
                {"key": key, "timeout": str(connection.timeout_ms), "local": is_shared},
            )
            yield
    except errors.InvalidTransactionTermination:
        if not is_shared:
            raise
        fix = "connect to the database itself, or to a pool of sessions with `poolMode: session`"
        raise NodeError(
            f"a procedure cannot commit behind a pooler, and was rolled back: {fix}", permanent=True
        ) from None


async def _call_oracle(session: Any, wanted: Procedure, given: dict[str, Any], key: str) -> dict[str, Any]:
    # The driver writes parameters' names into the block that it runs.
    for name in (*given, *wanted.outputs):
        if not re.fullmatch(NAME, name):
            raise NodeError(f"{name!r} cannot be a parameter of {wanted.procedure}", permanent=True)
    bound: dict[str, Any] = {
        name: as_text(value) if isinstance(value, dict | list) else value for name, value in given.items()
    }
    session.client_identifier = key
    with session.cursor() as cursor:
        for name, kind in wanted.outputs.items():
            variable = {"integer": Decimal, "number": Decimal, "boolean": bool}.get(kind)
            out = cursor.var(variable) if variable else cursor.var(str, 32_767)
            out.setvalue(0, bound.get(name.lower()))
            bound[name.lower()] = out
        await cursor.callproc(wanted.procedure, keyword_parameters=bound)
    await session.commit()
    return {name: bound[name.lower()].getvalue() for name in wanted.outputs}


def stand_in(ref: ToolRef, registry: Registry) -> str | None:
    """The registered function that has the procedure's name, or else the tool's."""
    qualified = ref.config.get("standIns", ())[:1]
    name = next((name for name in registry.tools if name.upper() in qualified), ref.name)
    return name if name in registry.tools else None
