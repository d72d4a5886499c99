"""One tenant takes all that it can of a pool, and another's work finishes meanwhile."""

import asyncio
import os
import threading
from contextlib import asynccontextmanager

import pytest

from sealflow.activities.knowledge.documents.jobs import Job
from sealflow.activities.knowledge.documents.reading import read_sections
from sealflow.activities.net import sockets
from sealflow.activities.sandbox import bash, javascript, python
from sealflow.supervision.fair_share import TENANT, FairShare
from tests.support.connections import Tenant
from tests.support.flows import call, chain, node
from tests.support.people import new_tenant
from tests.support.processes import Server
from tests.support.runs import eventually
from tests.support.stand_ins.mcp_server import new_server, served
from tests.support.stand_ins.models import Turn, default_model
from tests.support.stress.chaos import effects_in

POOL, RUNS = 4, 6


@pytest.fixture
def greedy(api):
    return Tenant(new_tenant(api))


@pytest.fixture
def refused(monkeypatch):
    """The tenants that have found some pool without a slot for them."""
    tenants, try_acquire = [], FairShare.try_acquire

    def watched(pool, tenant):
        if not (taken := try_acquire(pool, tenant)) and pool._total == POOL:
            tenants.append(tenant)
        return taken

    monkeypatch.setattr(FairShare, "try_acquire", watched)
    return tenants


@pytest.fixture
async def few_sockets(monkeypatch):
    monkeypatch.setitem(sockets._pools, asyncio.get_running_loop(), FairShare(POOL))


@pytest.fixture
def saturated(greedy, refused):
    """Within the block the greedy tenant has more endless runs than a pool has slots."""

    @asynccontextmanager
    async def saturated(endless, runs=RUNS, **top):
        api = greedy.api
        flow = await api.save(chain(endless, **top))
        started = [await api.start(flow) for _ in range(runs)]
        await eventually(lambda: len(refused) >= runs - POOL + 1)
        async with asyncio.timeout(60):
            yield
        assert {(await api.execution(run))["status"] for run in started} <= {"pending", "running"}
        for run in started:
            await api.ok("POST", f"/api/workflows/executions/{run}/cancel", {})
        for run in started:
            await api.finished(run)

    return saturated


@pytest.mark.parametrize(
    ("language", "module", "size", "endless", "quick"),
    [
        ("javascript", javascript, "_MOST_PROCESSES", "while (true) {}", "return 7"),
        ("python", python, "_MOST_PROCESSES", "while True: pass", "return 7"),
        ("bash", bash, "_AT_ONCE", "sleep 600", "echo 7"),
    ],
    ids=["javascript", "python", "bash"],
)
async def test_sandboxes(tenant, saturated, monkeypatch, language, module, size, endless, quick):
    monkeypatch.setattr(module, size, POOL)
    async with saturated(node("it", "code", language=language, code=endless, timeoutMs=600_000)):
        assert await tenant.output_of("code", language=language, code=quick) == 7


@pytest.mark.parametrize("fuse", [True, False], ids=["local", "regular"])
async def test_activity_slots(tenant, saturated, settings, service, fuse):
    await settings(SEALFLOW_WORKER_SLOTS=str(POOL))
    service.answer = lambda received: asyncio.Event().wait() if received.path == "/never" else {}
    endless = node("it", "http_request", url=f"{service.url}/never", timeout=300_000)
    async with saturated(endless, runs=12, settings={"fuse": fuse}):
        for fused in (True, False):
            run = await tenant.run(chain(node("it", "http_request", url=service.url), settings={"fuse": fused}))
            assert run.status == "completed"


async def test_steps_that_made_way_are_done_later(tenant, greedy, refused, settings, service):
    await settings(SEALFLOW_WORKER_SLOTS=str(POOL))
    gate = asyncio.Event()
    service.answer = lambda received: gate.wait()
    runs = [asyncio.create_task(greedy.run_node("http_request", url=service.url)) for _ in range(RUNS)]
    await eventually(lambda: len(refused) >= RUNS - POOL + 1)
    # The other tenant's step gets a slot only when those that wait in the reserve have made way.
    runs.append(asyncio.create_task(tenant.run_node("http_request", url=f"{service.url}/other")))
    await eventually(lambda: any(request.path == "/other" for request in service.requests))
    gate.set()
    assert {run.status for run in await asyncio.gather(*runs)} == {"completed"}
    assert len(service.requests) == RUNS + 1


@pytest.mark.parametrize("pool", ["origin", "sockets"])
async def test_requests_to_a_web_server(tenant, saturated, service, monkeypatch, pool):
    if pool == "origin":
        monkeypatch.setattr(sockets, "_EACH_ORIGIN", POOL)
    else:
        monkeypatch.setitem(sockets._pools, asyncio.get_running_loop(), FairShare(POOL))
    service.answer = lambda received: asyncio.Event().wait() if received.path == "/never" else {}
    async with saturated(node("it", "http_request", url=f"{service.url}/never", timeout=300_000)):
        await tenant.output_of("http_request", url=service.url)


async def test_model_calls(tenant, saturated, settings, few_sockets):
    async with default_model(settings, lambda request: Turn("Yes", pause=600 * ("Dawdle" in str(request.texts)))):
        async with saturated(node("it", "llm_completion", prompt="Dawdle")):
            assert (await tenant.output_of("llm_completion", prompt="Hurry"))["content"] == "Yes"
        await eventually(lambda: sockets.sockets().idle)


async def test_mcp_calls(tenant, greedy, saturated, few_sockets):
    async with served(new_server()) as url:
        for one in (tenant, greedy):
            await one.connect("shop", kind="mcp", url=url, trustAnnotations=True)
        async with saturated(node("it", "mcp_tool", toolServer="shop", toolName="dawdle")):
            await tenant.output_of("mcp_tool", toolServer="shop", toolName="greet", arguments={"name": "Ann"})


async def test_outside_databases(tenant, greedy, saturated, postgres, few_sockets):
    shop = postgres.new_database()
    shop.sql("CREATE VIEW slow AS SELECT pg_sleep(600)::text AS never")
    for one in (tenant, greedy):
        await one.connect("shop", **shop.connection)
    async with saturated(node("it", "data_source_query", dataSourceId="shop", query="SELECT never FROM slow")):
        output = await tenant.output_of("data_source_query", dataSourceId="shop", query="SELECT 7 AS n")
        assert output["rows"] == [{"n": 7}]


async def test_document_parsers(app, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    os.mkfifo(tmp_path / "endless")
    (tmp_path / "short").write_text("Plain words.")

    async def read(tenant, name):
        TENANT.set(tenant)
        return await read_sections(app.runtime.services.resources, tmp_path / name, name, Job("text/plain"))

    endless = [asyncio.create_task(read("greedy", "endless")) for _ in range(RUNS)]
    (section,) = await asyncio.wait_for(asyncio.create_task(read("modest", "short")), 60)
    assert section.text == "Plain words."
    for task in endless:
        assert task.cancel()
    await asyncio.wait(endless)


async def test_the_stores_readers(app, tenant, monkeypatch):
    database, gate = app.runtime.services.database, threading.Event()
    query = database.query
    monkeypatch.setattr(database, "query", lambda sql, *rest: gate.wait(60) if sql == "slow" else query(sql, *rest))
    before = TENANT.set("greedy")
    slow = [asyncio.create_task(database.read("slow")) for _ in range(20)]
    TENANT.reset(before)
    assert await tenant.output_of("code", code="return 7") == 7
    assert not any(read.done() for read in slow)
    gate.set()
    await asyncio.gather(*slow)


async def test_the_event_loops_threads(tmp_path):
    (tmp_path / "effects").touch()
    app = "tests.support.stress.hogging_app"
    async with Server(tmp_path / "data", app, EFFECTS_FILE=str(tmp_path / "effects")) as server:
        greedy = new_tenant(server.api)
        await greedy.start(await greedy.save(chain(call("it", "hold_every_thread"))))
        await eventually(lambda: effects_in(tmp_path))
        assert (await asyncio.wait_for(Tenant(server.api).run(chain(call("it", "use_a_thread"))), 60)).output == 1
