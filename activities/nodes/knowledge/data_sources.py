"""Asking an outside database, in SQL or in words."""

import asyncio
import re
import time
from typing import Any, Literal, Self

from pydantic import AliasChoices, Field, model_validator

from sealflow.activities.connections.kinds import Connection, DatabaseConnection, SqliteConnection
from sealflow.activities.connections.managed import use_connection
from sealflow.activities.errors import NodeError
from sealflow.activities.extras import import_late
from sealflow.activities.knowledge.for_nodes import query_source, tables_in
from sealflow.activities.knowledge.sql.querying import SCHEMAS, Source, Statement
from sealflow.activities.model_messages import Message, Prompt, Said
from sealflow.activities.models.turns import ask_model
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.required_values import require_values
from sealflow.activities.node_support.bookkeeping import committed
from sealflow.activities.nodes.data.operands import Filled
from sealflow.activities.nodes.knowledge.ingesting import knowledge_node
from sealflow.activities.nodes.models.common import ChoosesModel, model_ref, text_in
from sealflow.flows.errors import did_you_mean
from sealflow.flows.values import as_text

_ROWS_IN_CONTENT = 50
_TRIES = 3
_LONGEST_SCHEMA = 200_000
_FENCED = re.compile(r"```(?:\w*\n)?(.*?)```", re.DOTALL)
_INSTRUCTION = """Write one {kind} SELECT statement that answers the user's question. It must not change anything, \
and may use only standard functions and these tables. Today is {today}. Reply with the SQL and nothing else.

{schema}"""


class DataSourceQuery(ChoosesModel):
    """Reads from a SQLite, PostgreSQL or MySQL connection, with SQL or with a question that a model turns into SQL."""

    data_source_id: Filled = Field(
        validation_alias=AliasChoices("dataSourceId", "connection", "dataSource"), description="The connection's name."
    )
    mode: Literal["raw", "nl", "supplied", "range", "instant"] | None = Field(
        None,
        description="`raw` runs `query`, and `nl` answers `question`. `supplied` fills in `query` as text, and checks "
        "it as a model's SQL. `range` and `instant` are `raw`, which is the default if there is a query.",
    )
    query: str = Field("", description="A SELECT. Its templates are bound as values.")
    parameters: dict[str, Any] = Field({}, description="Values for `:name` in the query.")
    question: str = Field("", description="By default, the node's input.")
    tables: list[str] = Field([], description="The model is told only of these. By default, of all.")
    limit: int = Field(1000, ge=1, le=100_000, description="The most rows. `truncated` says if there were more.")

    @model_validator(mode="after")
    def _has_what_its_mode_needs(self) -> Self:
        if self.mode not in ("nl", None) and not self.query.strip():
            raise ValueError(f"the mode '{self.mode}' needs a `query`")
        return self


async def _statements() -> Any:
    return await import_late("sealflow.activities.knowledge.sql.statements")


async def _run(context: NodeContext, source: Source, statement: Statement, limit: int) -> dict[str, Any]:
    # Before it runs, so that the trace has it even if it fails.
    context.progress("sql", {"sql": statement.shown, "values": statement.values})
    await committed(context)
    began = time.perf_counter()
    result = await query_source(context, source, statement, limit)
    return {
        "rows": result.rows,
        "columns": result.columns,
        "rowCount": len(result.rows),
        "truncated": result.truncated,
        "executionTimeMs": round((time.perf_counter() - began) * 1000),
        "generatedQuery": statement.shown,
        "content": as_text(result.rows[:_ROWS_IN_CONTENT]),
    }


async def _schema(context: NodeContext, source: Source, wanted: list[str]) -> str:
    tables = await tables_in(context, source)
    for name in wanted:
        if name not in tables:
            raise NodeError(
                f"there is no table '{name}': {did_you_mean(name, tables, 'check `tables`')}", permanent=True
            )
    schema = "\n".join(f"{name}: {tables[name]}" for name in wanted or tables)
    if len(schema) > _LONGEST_SCHEMA:
        raise NodeError("the schema is too long for a prompt: list the `tables` that matter", permanent=True)
    return f"{source.description}\n{schema}".strip()


async def _answer(settings: DataSourceQuery, context: NodeContext, source: Source) -> dict[str, Any]:
    written = settings.question or settings.query
    question = context.render(written) if written else text_in(context.input, "question", "query", "USER_INPUT")
    if not question.strip():
        raise NodeError("its question is blank", permanent=True)
    schema, model = await _schema(context, source, settings.tables), model_ref(context, settings.model)
    instruction = _INSTRUCTION.format(kind=source.kind, today=context.now().date(), schema=schema)
    messages: list[Message] = [Said("system", instruction), Said("user", question)]
    for number in range(_TRIES):
        reply = await ask_model(context, f"sql {number}", model, Prompt(messages), afresh=True)
        sql = fenced[1] if (fenced := _FENCED.search(reply.content)) else reply.content
        try:
            statement = await asyncio.to_thread((await _statements()).untrusted, sql, source.kind)
            return await _run(context, source, statement, settings.limit)
        except NodeError as error:
            if not error.permanent:
                raise
            failure = error
            messages = [*messages, reply, Said("user", f"That failed: {error}. Write the statement again.")]
    raise NodeError(f"the model wrote no usable SQL in {_TRIES} tries: {failure}", reason=failure.reason)


@knowledge_node("data_source_query", version=2, earlier_versions=(1,), aliases=("data_source",), primary="content")
async def data_source_query(settings: DataSourceQuery, context: NodeContext) -> dict[str, Any]:
    require_values(context, dataSourceId=settings.data_source_id)
    source = await use_connection(context, context.render(settings.data_source_id), Connection)
    if not isinstance(source, SqliteConnection | DatabaseConnection) or source.kind not in SCHEMAS:
        raise NodeError(f"a data source is one of {', '.join(SCHEMAS)}, and not {source.kind}", permanent=True)
    if settings.mode == "nl" or not settings.query:
        return await _answer(settings, context, source)
    statements, templates = await _statements(), context.templates
    if settings.mode == "supplied":
        statement = await asyncio.to_thread(statements.untrusted, context.render(settings.query), source.kind)
    else:
        statement = statements.authored(
            settings.query, source.kind, templates.value, templates.fill(settings.parameters)
        )
    return await _run(context, source, statement, settings.limit)
