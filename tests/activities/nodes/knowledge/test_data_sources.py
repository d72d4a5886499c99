import sqlite3
from contextlib import closing
from typing import Any, NamedTuple

import pytest

from sealflow.activities.connections.kinds import AnyConnection
from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.sql.querying import Statement, run_query
from sealflow.activities.knowledge.sql.statements import RefusedStatement, untrusted
from tests.support.servers.mysql import running_mysql
from tests.support.stand_ins.knowledge import upload
from tests.support.stand_ins.models import model_server

TABLE = [
    "CREATE TABLE tickets (id INTEGER, title VARCHAR(80), cost DECIMAL(8, 2))",
    "INSERT INTO tickets VALUES (1, 'O''Neil 100%', 1.5), (2, '打印机', 2), (3, 'third', NULL)",
]


class Source(NamedTuple):
    connection: dict
    sql: Any


@pytest.fixture(scope="module")
async def mysql(tmp_path_factory):
    async with running_mysql(tmp_path_factory.mktemp("mysql")) as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", "postgresql", "mysql"])
def source(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "shop.db"

    def on_sqlite(sql):
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            return connection.execute(sql).fetchall()

    found = Source({"kind": "sqlite", "path": str(path)}, on_sqlite)
    if request.param != "sqlite":
        server = request.getfixturevalue("mysql" if request.param == "mysql" else "postgres")
        server = server if request.param == "mysql" else server.new_database()
        found = Source(server.connection, server.sql)
    for statement in ("DROP TABLE IF EXISTS tickets", *TABLE):
        found.sql(statement)
    return found


@pytest.fixture
async def shop(tenant, source, settings):
    await settings(SEALFLOW_ALLOW_FILES=source.connection.get("path", ""))
    await tenant.connect("shop", **source.connection)
    return tenant


async def rows(shop, query, run_input=None, **data):
    return (await shop.output_of("data_source_query", run_input, dataSourceId="shop", query=query, **data))["rows"]


async def test_templates_and_parameters_are_bound_as_values(shop):
    by_title = "SELECT id FROM tickets WHERE title = '{{input.t}}' -- {{input.t}} :a ?"
    assert await rows(shop, by_title, {"t": "O'Neil 100%"}) == [{"id": 1}]
    assert await rows(shop, by_title, {"t": "x\\' OR 1=1 -- "}) == []
    query = (
        "SELECT title, cost FROM tickets WHERE id IN ({{input.ids}}) AND title LIKE '%{{input.t}}%' AND id > :least;"
    )
    found = await rows(shop, query, {"ids": [1, 2], "t": "印"}, parameters={"least": 0})
    assert found == [{"title": "打印机", "cost": 2}]
    assert "whole query" in await shop.error_of(
        "data_source", {"q": "SELECT 1"}, connection="shop", query="{{input.q}}"
    )


async def test_rows_are_limited_and_no_column_is_lost(shop):
    query = "SELECT a.id, b.id FROM tickets a, tickets b ORDER BY 1, 2"
    output = await shop.output_of("data_source_query", dataSourceId="shop", query=query, limit=2)
    assert output["rows"] == [{"id": 1, "id_2": 1}, {"id": 1, "id_2": 2}] and output["truncated"]


async def test_a_slow_query_is_stopped(shop, source):
    await shop.connect("shop", **source.connection, timeoutMs=1500)
    endless = f"SELECT sum(t0.id) FROM {', '.join(f'tickets t{n}' for n in range(24))}"
    error = await shop.error_of("data_source_query", dataSourceId="shop", query=endless)
    assert any(cause in error for cause in ("stopped after 1500 ms", "statement timeout", "execution time exceeded"))


async def test_a_question_becomes_sql_that_is_in_the_trace_and_cannot_write(shop, source, settings):
    replies = ("DELETE FROM tickets", "SELECT nope FROM tickets", "```sql\nSELECT count(*) AS n FROM tickets;\n```")
    async with model_server(*replies) as server:
        await settings(**server.settings)
        run = await shop.run_node("data_source", {"question": "How many?"}, connection="shop")
    assert run.status == "completed", run.error
    assert run.output["rows"] == [{"n": 3}] and "title" in server.requests[0].texts[0]
    ran = [event["payload"]["sql"] for event in run.of("node_progress") if event.get("eventType") == "sql"]
    assert ran == ["SELECT nope FROM tickets", run.output["generatedQuery"]]


async def test_the_database_itself_refuses_a_write_that_got_past_the_check(app, shop, source):
    connection, write = AnyConnection.model_validate(source.connection).root, "DELETE FROM tickets"
    if connection.kind == "postgresql":
        source.sql("CREATE OR REPLACE FUNCTION wipe() RETURNS int AS 'DELETE FROM tickets RETURNING 1' LANGUAGE sql")
        write = "SELECT wipe()"
    with pytest.raises(NodeError, match=r"(?i)read.?only"):
        await run_query(app.runtime.services, shop.api.tenant, connection, Statement([write], []), 10)
    assert source.sql("SELECT count(*) FROM tickets") == [(3,)]


@pytest.mark.parametrize(
    ("kind", "sql"),
    [
        ("sqlite", "SELECT 1; DROP TABLE tickets"),
        ("sqlite", "ATTACH 'other.db' AS other"),
        ("sqlite", "PRAGMA query_only = OFF"),
        ("sqlite", "VACUUM INTO 'copy.db'"),
        ("sqlite", "SELECT load_extension('x')"),
        ("postgresql", "WITH gone AS (DELETE FROM tickets RETURNING *) SELECT * FROM gone"),
        ("postgresql", "SELECT * INTO copy FROM tickets"),
        ("postgresql", "SELECT * FROM tickets FOR UPDATE"),
        ("postgresql", "SELECT set_config('transaction_read_only', 'off', false)"),
        ("postgresql", "SELECT * FROM dblink_exec('x', 'DELETE FROM tickets')"),
        ("postgresql", "SELECT p.pg_terminate_backend FROM unnest(ARRAY[1]) p"),
        ("postgresql", "SELECT public.lower(title) FROM tickets"),
        ("postgresql", "COPY tickets TO 'copy'"),
        ("mysql", "SELECT * FROM tickets INTO OUTFILE 'copy'"),
        ("mysql", "SELECT load_file('x')"),
        ("mysql", "SELECT @kept := 1"),
        ("mysql", "SELECT /*+ MAX_EXECUTION_TIME(0) */ 1"),
    ],
)
def test_a_models_sql_is_refused_unless_it_only_reads(kind, sql):
    with pytest.raises(RefusedStatement):
        untrusted(sql, kind)


@pytest.mark.parametrize(
    ("kind", "sql"),
    [
        (
            "sqlite",
            "SELECT strftime('%Y', d), julianday('now'), date(d, '-1 day'), ifnull(a, 0), round(avg(b), 1) FROM t",
        ),
        ("postgresql", "SELECT date_trunc('month', d), age(d), now(), string_agg(a, ','), rank() OVER () FROM s.t"),
        ("mysql", "SELECT date_format(d, '%Y'), datediff(now(), d), curdate() FROM t UNION SELECT 1, 2, 3"),
    ],
)
def test_ordinary_functions_pass_and_comments_do_not(kind, sql):
    assert "OUTFILE" not in untrusted(f"{sql} /*! INTO OUTFILE 'copy' */", kind).shown


async def test_sqlite_is_an_upload_or_a_file_that_the_operator_allows(tenant, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop.db")) as connection:
        connection.executescript(";".join(TABLE))
    await tenant.connect(
        "shop", kind="sqlite", fileId=(await upload(tenant.api, "shop.db", path.read_bytes()))["fileId"]
    )
    assert await rows(tenant, "{{input.sql}}", {"sql": "SELECT max(id) AS n FROM tickets"}, mode="supplied") == [
        {"n": 3}
    ]
    await tenant.connect("shop", kind="sqlite", path=str(path))
    assert "SEALFLOW_ALLOW_FILES" in await tenant.error_of("data_source", connection="shop", query="SELECT 1")
