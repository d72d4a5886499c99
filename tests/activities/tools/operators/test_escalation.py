"""The example in `examples/escalation`, against its own help desk."""

import asyncio
import json
import runpy

import pytest
from aiohttp import web

from tests.support.connections import Tenant
from tests.support.http import stand_in
from tests.support.processes import Server
from tests.support.runs import eventually
from tests.support.shared import ROOT
from tests.support.stand_ins.models import model_server

EXAMPLE = ROOT / "examples/escalation"
HIGH, LOW = ({"priority": priority, "title": "Checkout is down"} for priority in ("HIGH", "LOW"))
Helpdesk = runpy.run_path(EXAMPLE / "helpdesk.py")["Helpdesk"]


def read(name):
    return json.loads((EXAMPLE / f"{name}.json").read_text())


class Desk(Helpdesk):
    """It fails, or does its work and keeps silent, for as many ticket requests as it is told to."""

    failures = silences = 0

    def __init__(self):
        super().__init__()
        self.keys = []

    async def handle(self, request):
        if request.method != "POST":
            return await super().handle(request)
        self.keys.append(request.headers["Idempotency-Key"])
        if len(self.keys) <= self.failures:
            return web.json_response({"error": "the database is down"}, status=503)
        reply = await super().handle(request)
        if len(self.keys) <= self.silences:
            await asyncio.Event().wait()
        return reply

    async def set_up(self, tenant, ticket_timeout_ms=60_000):
        operator = read("operator")
        operator["methods"][1]["timeoutMs"] = ticket_timeout_ms
        await tenant.connect("helpdesk", **read("connection") | {"baseUrl": self.url})
        await tenant.api.ok("PUT", "/api/operators/helpdesk", operator)


@pytest.fixture
async def desk():
    desk = Desk()
    async with stand_in(desk.handle) as desk.url:
        yield desk


@pytest.fixture
async def model(settings):
    async with model_server(lambda request: json.dumps(LOW if "typo" in request.texts[-1] else HIGH)) as server:
        await settings(**server.settings)
        yield server


@pytest.fixture
async def escalate(tenant, desk, model):
    await desk.set_up(tenant)
    return lambda **changes: tenant.run(read("flow"), read("input") | changes)


async def test_a_customer_who_is_found_is_named_to_the_model(escalate, model):
    run = await escalate()
    assert run.output_of("customer")["found"] is True
    assert "Example Shop" in model.requests[0].texts[-1]


async def test_an_unknown_customer_ends_the_run_with_a_clear_result(escalate, model):
    run = await escalate(customerId="c-0")
    assert run.output_of("customer") == {"found": False, "customer": None}
    assert run.output == {"ticketId": None, "status": "customer_not_found", "classification": None}
    assert not model.requests


async def test_a_low_priority_opens_no_ticket(escalate, desk):
    run = await escalate(issue="There is a typo on the help page.")
    assert run.output == {"ticketId": None, "status": "not_escalated", "classification": LOW}
    assert not desk.keys


async def test_a_high_priority_opens_a_ticket_once_it_is_approved(escalate, tenant, desk):
    waiting = await escalate()
    assert not desk.keys
    run = await tenant.decide(waiting)
    assert run.output == {"ticketId": "T-1", "status": "open", "created": True, "classification": HIGH}


async def test_a_duplicate_event_gives_the_same_ticket(escalate, tenant, desk):
    first, second = [(await tenant.decide(await escalate())).output for _ in range(2)]
    assert second == first | {"created": False}
    assert len(desk.tickets) == 1


async def test_a_remote_failure_fails_the_run_in_the_services_words(escalate, tenant, desk):
    desk.failures = 100
    run = await tenant.decide(await escalate())
    assert "HTTP 503" in run.error
    assert "the database is down" in run.error
    assert (len(desk.keys), desk.tickets) == (3, {})


async def test_a_time_out_is_retried_under_the_same_key(escalate, tenant, desk):
    desk.silences = 1
    await desk.set_up(tenant, ticket_timeout_ms=1500)
    run = await tenant.decide(await escalate())
    assert "timed out" in run.of("node_warning")[0]["message"]
    assert (run.output["ticketId"], run.output["created"], len(desk.tickets)) == ("T-1", False, 1)


async def test_a_kill_between_sending_and_hearing_back_ends_with_one_ticket(tmp_path, desk, model):
    desk.silences = 1
    async with Server(tmp_path / "data", **model.settings) as server:
        tenant = Tenant(server.api.acting(user="tester"))
        await desk.set_up(tenant)
        waiting = await tenant.run(read("flow"), read("input"))
        await tenant.answer(waiting, "approve")
        await eventually(lambda: desk.tickets)
        await server.restart()
        execution = await server.api.finished(waiting.id)
    assert execution["output"] == {"ticketId": "T-1", "status": "open", "created": False, "classification": HIGH}
    assert (desk.keys, len(desk.tickets), len(model.requests)) == (["escalation-evt-1001"] * 2, 1, 1)
