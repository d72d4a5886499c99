import asyncio
from itertools import repeat

import pytest

from tests.support.flows import chain, flow, node
from tests.support.people import new_tenant
from tests.support.processes import Server
from tests.support.runs import events_in, eventually
from tests.support.stand_ins.models import MODEL, Fault, Turn, model_server

RATES = {"rates": {MODEL: {"input": 1000, "output": 1000}}}
"""A call of ten tokens costs a cent."""


def ask(node_id, **data):
    return node(node_id, "llm_completion", prompt="Hello", **data)


def asking(times, **settings):
    return chain(*(ask(f"ask{number}", onError="continue") for number in range(times)), settings=settings)


@pytest.fixture
async def tenant(api):
    tenant = new_tenant(api)
    await tenant.ok("PUT", "/api/admin/settings", RATES)
    return tenant


@pytest.fixture
async def server(settings):
    async with model_server("Hi") as server:
        await settings(**server.settings)
        yield server


async def run(tenant, document, run_input=None):
    path = f"/api/workflows/{await tenant.save(document)}/execute"
    return (await tenant.ok("POST", path, {"input": run_input or {}}))["execution"]


async def decide(tenant, execution, act):
    await tenant.ok("POST", f"/api/workflows/approvals/{execution['waiting_for'][0]['id']}/{act}")
    await tenant.send("GET", f"/api/workflows/executions/{execution['id']}/stream?until=waiting")
    return await tenant.execution(execution["id"])


@pytest.mark.parametrize(
    "each",
    [node("each", "loop", iterateOver="{{trigger.items}}"), node("each", "map_reduce", items="{{trigger.items}}")],
    ids=["in sequence", "in parallel"],
)
async def test_cost_and_budget_count_each_call_once(tenant, server, each):
    def document(max_tokens):
        edges = "start>once once>each each>inner each>last@done"
        return flow(
            [ask("once"), each, ask("inner"), ask("last")], edges, settings={"budget": {"maxTokens": max_tokens}}
        )

    stopped = await run(tenant, document(130), {"items": list(range(12))})
    assert stopped["error"] == "the flow's budget for a run is spent: 130 of 130 tokens"
    assert (stopped["usage"]["total_tokens"], stopped["cost"], len(server.requests)) == (130, 0.13, 13)
    assert stopped["node_outputs"]["inner"]["cost"] == 0.12
    assert (await run(tenant, document(131), {"items": list(range(12))}))["status"] == "completed"
    listed = (await tenant.ok("GET", "/api/workflows/executions"))["executions"]
    used = await tenant.ok("GET", "/api/workflows/usage")
    assert [one["cost"] for one in listed] == [0.14, 0.13]
    assert (used["cost"], sorted(group["cost"] for group in used["groups"])) == (0.27, [0.13, 0.14])


async def test_a_spent_budget_asks_and_each_approval_allows_as_much_again(tenant, server):
    waiting = await run(tenant, asking(6, budget={"maxCost": 0.02, "onExceeded": "ask"}))
    assert (waiting["status"], len(server.requests)) == ("awaiting_approval", 2)
    waiting = await decide(tenant, waiting, "approve")
    assert (waiting["status"], len(server.requests)) == ("awaiting_approval", 4)
    ended = await decide(tenant, waiting, "reject")
    assert (ended["status"], len(server.requests), ended["cost"]) == ("failed", 4, 0.04)


async def test_a_months_budget_spans_the_runs_of_one_tenant(tenant, server, api):
    await tenant.ok("PUT", "/api/admin/settings", {"monthlyBudget": {"maxCost": 0.03}})
    assert (await run(tenant, asking(2)))["status"] == "completed"
    assert "budget for the month is spent" in (await run(tenant, asking(2)))["error"]
    assert len(server.requests) == 3
    assert (await run(new_tenant(api), asking(4)))["status"] == "completed"


async def test_an_unknown_price_is_never_zero_and_cannot_slip_under_a_budget(tenant, server):
    mixed = await run(tenant, chain(ask("priced"), ask("own", model="our-own-model")))
    assert (mixed["cost"], mixed["usage"]["known_cost"], mixed["usage"]["unpriced_calls"]) == (None, 0.01, 1)
    refused = await run(tenant, chain(ask("own", model="our-own-model"), settings={"budget": {"maxCost": 5}}))
    assert "has no price" in refused["error"] and len(server.requests) == 2


async def test_failed_and_retried_calls_count(tenant, settings):
    async with model_server(Fault(500, headers={"Retry-After-Ms": "1"}), Turn(""), "Hi") as server:
        await settings(**server.settings)
        ended = await run(tenant, chain(ask("ask", retryPolicy={"maxRetries": 2, "delayMs": 1})))
    assert (ended["status"], ended["cost"]) == ("completed", 0.02)
    assert (ended["usage"]["calls"], ended["usage"]["unmetered_calls"]) == (3, 1)


async def test_a_cancelled_run_keeps_the_usage_known_so_far(tenant, settings):
    async with model_server("Hi", Turn(repeat("and on "), pause=0.01)) as server:
        await settings(**server.settings)
        run_id = await tenant.start(await tenant.save(asking(3, budget={"maxCost": 1})))
        await eventually(lambda: len(server.requests) == 2)
        await tenant.ok("POST", f"/api/workflows/executions/{run_id}/cancel")
        ended = await tenant.finished(run_id)
    assert (ended["status"], ended["usage"]["known_cost"], ended["usage"]["calls"]) == ("cancelled", 0.01, 2)
    assert events_in(await tenant.trace(run_id))[-1]["type"] == "execution_cancelled"


def fan_out(count, budget=None, **data):
    each = node("each", "loop", count=count, concurrency=count)
    return chain(each, ask("inner", **data), settings={"budget": budget} if budget else {})


async def reservations(app, tenant):
    return await app.runtime.services.database.read("SELECT id FROM reservations WHERE tenant = ?", (tenant.tenant,))


async def test_parallel_calls_stop_where_calls_in_sequence_would(app, tenant, server):
    stopped = await run(tenant, fan_out(20, {"maxTokens": 45}))
    assert (stopped["status"], stopped["usage"]["total_tokens"], len(server.requests)) == ("failed", 50, 5)

    async def all_released():
        return not await reservations(app, tenant)

    await eventually(all_released)


async def test_concurrent_runs_share_a_months_budget_without_passing_it(tenant, server):
    await tenant.ok("PUT", "/api/admin/settings", {"monthlyBudget": {"maxCost": 0.04}})
    flow_id = await tenant.save(asking(1))
    started = await asyncio.gather(*(tenant.start(flow_id) for _ in range(12)))
    statuses = [(await tenant.finished(run_id))["status"] for run_id in started]
    assert (statuses.count("completed"), len(server.requests)) == (4, 4)


async def test_calls_that_fit_in_a_budget_together_are_made_together(tenant, settings):
    async def once_all_have_come(_):
        await eventually(lambda: len(server.requests) == 6)
        return "Hi"

    async with model_server(once_all_have_come) as server:
        await settings(**server.settings)
        assert (await run(tenant, fan_out(6, {"maxTokens": 2000}, maxTokens=100)))["status"] == "completed"


async def test_a_call_that_was_approved_still_waits_its_turn_and_asks_again(tenant, server):
    waiting = await run(tenant, fan_out(3, {"maxCost": 0.01, "onExceeded": "ask"}))

    async def open_requests(count):
        requests = (await tenant.execution(waiting["id"]))["waiting_for"]
        return len(requests) == count and requests

    for request in await eventually(lambda: open_requests(2)):
        await tenant.ok("POST", f"/api/workflows/approvals/{request['id']}/approve")
    (again,) = await eventually(lambda: open_requests(1))
    assert "$0.02 of $0.01" in again["message"] and len(server.requests) == 2


async def test_what_a_killed_worker_had_reserved_is_free_again(tmp_path):
    async with (
        model_server(Turn(repeat("and on "), pause=0.05), "Hi") as models,
        Server(tmp_path / "data", **models.settings) as server,
    ):
        run_id = await server.api.start(await server.api.save(asking(1, budget={"maxTokens": 100})))
        await eventually(lambda: models.requests)
        await server.restart()
        assert (await server.api.finished(run_id))["status"] == "completed"
