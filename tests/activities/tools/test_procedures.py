import asyncio
import json
from decimal import Decimal
from unittest.mock import create_autospec

import oracledb
import pytest

from sealflow.activities.registry import DEFAULT
from sealflow.supervision.fair_share import FairShare
from tests.support.connections import Tenant
from tests.support.flows import chain, node
from tests.support.processes import Server
from tests.support.runs import eventually
from tests.support.servers.postgres import PASSWORD
from tests.support.shared import SHARED, needs_shared
from tests.support.stand_ins.models import calls, model_server

SCHEMA = """
CREATE SCHEMA order_support_tools;
CREATE PROCEDURE order_support_tools.lookup_order(order_id varchar, OUT order_status varchar) LANGUAGE sql
AS $$ SELECT CASE order_id WHEN '7812' THEN 'OUT_FOR_DELIVERY' ELSE 'PROCESSING' END $$;
CREATE PROCEDURE order_support_tools.check_return_eligibility(order_id varchar, OUT response varchar) LANGUAGE sql
AS $$ SELECT 'The database allows a return of ' || order_id $$;

CREATE SCHEMA shop;
CREATE TABLE shop.notes (note text, key text);
CREATE PROCEDURE shop."Echo"(
    INOUT big bigint, INOUT price numeric, INOUT exact numeric, INOUT tags int[], INOUT doc jsonb, INOUT day date,
    OUT unit text, scale text DEFAULT 'kg'
) LANGUAGE plpgsql AS $$ BEGIN unit := scale; END $$;
CREATE PROCEDURE shop.note(note text, fail boolean DEFAULT false) LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO shop.notes VALUES (note, current_setting('sealflow.idempotency_key'));
    IF fail THEN RAISE EXCEPTION 'out of paper'; END IF;
END $$;
CREATE PROCEDURE shop.nap(seconds float, OUT pid int) LANGUAGE sql
AS $$ SELECT pg_backend_pid() FROM pg_sleep(seconds) $$;
CREATE TABLE shop.payments (payer text);
CREATE PROCEDURE shop.pay(payer text) LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO shop.payments VALUES (payer);
    COMMIT;
    PERFORM pg_sleep(200) FROM shop.payments p WHERE p.payer = pay.payer HAVING count(*) = 1;
END $$;
CREATE PROCEDURE public.private() LANGUAGE sql AS $$ SELECT 1 $$;
"""


@pytest.fixture(scope="module")
def orders(postgres):
    made = postgres.new_database()
    made.sql(SCHEMA)
    return made


@pytest.fixture
async def shop(tenant, orders):
    await tenant.connect("db", **orders.connection, procedures=["SHOP", "order_support_tools"], poolSize=2)
    return tenant


@pytest.fixture
def order_support(monkeypatch):
    # Other tests register functions that would stand in for these procedures.
    monkeypatch.setattr(DEFAULT, "tools", {})
    return json.loads((SHARED / "seeds/order-support.json").read_text())


@needs_shared
@pytest.mark.parametrize(
    ("request_type", "order_id", "response"),
    [
        ("where_is_order", "7812", "OUT_FOR_DELIVERY"),
        ("where_is_order", "1", "PROCESSING"),
        ("start_return", "7812", "The database allows a return of 7812"),
    ],
)
async def test_order_support_runs_its_procedures_in_postgresql(shop, order_support, request_type, order_id, response):
    run = await shop.run(order_support, {"request": "Help", "request_type": request_type, "order_id": order_id})
    assert run.output == {"response": response}, run.error


@needs_shared
async def test_the_order_support_agent_calls_its_procedure_in_postgresql(shop, order_support):
    await shop.api.ok("POST", "/api/admin/workflow-secrets", {"name": "AI_PROVIDER_CREDENTIAL", "value": "a-model-key"})
    async with model_server(calls(lookup_order={"order_id": "7812"}), lambda asked: asked.tool_results[0]) as model:
        document = json.dumps(order_support).replace("https://api.openai.com/v1", model.url)
        run = await shop.run(json.loads(document), {"request": "Where?", "request_type": "other", "order_id": "7812"})
    assert run.output == {"response": "OUT_FOR_DELIVERY"}, run.error


async def test_values_come_back_as_they_went_in(shop):
    given = {"big": 9007199254740993, "price": 19.99, "exact": "0.1234567890123456789012", "tags": [1, None]}
    given |= {"doc": {"a": ["'); --"]}, "day": "2027-01-02"}
    assert await shop.output_of("procedure", procedure="SHOP.ECHO", arguments=given) == given | {"unit": "kg"}
    assert (await shop.output_of("procedure", procedure="shop.echo", arguments={"SCALE": "g"}))["unit"] == "g"


async def test_a_call_commits_with_its_idempotency_key_and_a_failed_one_leaves_nothing(shop, orders):
    data = {"procedure": "shop.note", "arguments": {"note": "{{note}}", "fail": "{{fail}}"}}
    assert await shop.output_of("procedure", {"note": "it's %s", "fail": False}, **data) == {}
    assert "out of paper" in await shop.error_of("procedure", {"note": "second", "fail": True}, **data)
    assert orders.sql("SELECT note, length(key) FROM shop.notes") == [("it's %s", 32)]


@pytest.mark.parametrize(
    ("procedure", "arguments", "cause"),
    [
        ("shop.missing", {}, "has no procedure shop.missing"),
        ("shop.note", {"nite": "x"}, "takes (note, fail), and was given (nite)"),
        ("shop.echo", {"big": 1.5}, "invalid input syntax for type bigint"),
    ],
)
async def test_a_wrong_call_says_what_is_wrong(shop, procedure, arguments, cause):
    assert cause in await shop.error_of("procedure", procedure=procedure, arguments=arguments)


async def test_sessions_are_pooled_and_one_that_the_server_ended_is_replaced(shop, orders):
    def nap():
        return shop.output_of("procedure", procedure="shop.nap", arguments={"seconds": 0.02})

    pids = {output["pid"] for output in await asyncio.gather(*(nap() for _ in range(6)))}
    assert len(pids) <= 2
    orders.sql("SELECT pg_terminate_backend(pid, 10000) FROM unnest(%s::int[]) pid", [list(pids)])
    assert (await nap())["pid"] not in pids


async def test_a_session_beyond_a_tenants_share_of_idle_ones_is_closed(shop, orders, monkeypatch):
    places = FairShare(1)
    monkeypatch.setattr("sealflow.activities.connections.databases.idle_sessions", lambda: places)
    naps = (shop.output_of("procedure", procedure="shop.nap", arguments={"seconds": 0.2}) for _ in range(2))
    pids = [output["pid"] for output in await asyncio.gather(*naps)]
    await eventually(lambda: len(orders.sql("SELECT 1 FROM pg_stat_activity WHERE pid = ANY(%s)", [pids])) == 1)
    assert not places.idle


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"timeoutMs": 1500}, "statement timeout"),
        ({"password": "not-" + PASSWORD}, "password authentication failed"),
        ({"sslMode": "verify-full"}, "does not support SSL"),
    ],
)
async def test_a_connection_that_does_not_work_says_why(tenant, orders, change, cause):
    await tenant.connect("db", **orders.connection | change, procedures=["shop.nap"])
    assert cause in await tenant.error_of("procedure", procedure="shop.nap", arguments={"seconds": 200})


async def test_a_call_that_a_crash_interrupts_is_repeated_only_if_it_is_listed_as_idempotent(tmp_path, orders):
    async with Server(tmp_path / "data") as server:
        runs = {}
        for payer, listed in (("unlisted", []), ("listed", ["shop.pay"])):
            connection = orders.connection | {"procedures": ["shop"], "idempotentProcedures": listed}
            await Tenant(server.api).connect(payer, **connection, timeoutMs=200_000)
            paying = node("it", "procedure", procedure="shop.pay", connection=payer, arguments={"payer": payer})
            runs[payer] = await server.api.start(await server.api.save(chain(paying), payer))
        await eventually(lambda: len(orders.sql("SELECT * FROM shop.payments")) == 2)
        await server.restart()
        assert "outcome unknown" in (await server.api.finished(runs["unlisted"]))["error"]
        assert (await server.api.finished(runs["listed"]))["status"] == "completed"
    assert sorted(orders.sql("SELECT * FROM shop.payments")) == [("listed",), ("listed",), ("unlisted",)]


async def test_a_secret_reaches_a_database_only_on_one_of_its_allowed_hosts(shop):
    for name, host in (("here", "127.0.0.1"), ("elsewhere", "db.example")):
        secret = {"name": name, "value": f"the-secret-for-{name}", "allowedHosts": [host]}
        await shop.api.ok("POST", "/api/admin/workflow-secrets", secret)
    allowed = await shop.output_of("procedure", procedure="shop.echo", arguments={"scale": "{{secret:here}}"})
    assert allowed["unit"] == "[redacted:here]"
    refused = await shop.error_of("procedure", procedure="shop.echo", arguments={"scale": "{{secret:elsewhere}}"})
    assert "allowedHosts" in refused


async def test_the_outbound_guard_holds_for_a_database(shop, settings):
    await settings(SEALFLOW_ALLOW_HOSTS="")
    assert "SEALFLOW_ALLOW_HOSTS" in (await shop.api.ok("POST", "/api/connections/db/test"))["message"]


async def test_oracle_is_called_with_named_parameters_and_committed(tenant, monkeypatch):
    """No Oracle server runs here. This holds our calls to the signatures of the real driver."""
    session, cursor = (
        create_autospec(kind, instance=True) for kind in (oracledb.AsyncConnection, oracledb.AsyncCursor)
    )
    session.cursor.return_value = cursor.__enter__.return_value = cursor
    cursor.var.return_value.getvalue.return_value = Decimal("12.5")

    async def connect(**parameters):
        assert oracledb.ConnectParams(**parameters).service_name == "ORDERS"
        return session

    monkeypatch.setattr(oracledb, "connect_async", connect)
    connection = {"kind": "oracle", "host": "127.0.0.1", "database": "ORDERS", "user": "app", "password": PASSWORD}
    await tenant.connect("db", **connection, procedures=["tools"])
    data = {"procedure": "TOOLS.TOTAL", "outputs": {"Total": "number"}}
    assert await tenant.output_of("procedure", arguments={"ORDER_ID": "7"}, **data) == {"Total": 12.5}
    bound = {"order_id": "7", "total": cursor.var.return_value}
    cursor.callproc.assert_awaited_once_with("TOOLS.TOTAL", keyword_parameters=bound)
    session.commit.assert_awaited_once()
    assert "cannot be a parameter" in await tenant.error_of("procedure", arguments={"a => 1, b": "7"}, **data)


async def test_a_procedure_that_no_connection_lists_is_refused(shop):
    refusal = await shop.refusal_of("procedure", procedure="public.private")
    assert "no database connection lets flows call public.private" in refusal
