"""A tenant's policy holds for every effect, whatever makes it."""

from decimal import Decimal

import pytest
from aiohttp import web

from sealflow import StepFailed, flow, load_flow, tool
from sealflow.flows.errors import Forbidden
from sealflow.service.access.callers import Caller
from sealflow.service.runs.forks import fork
from sealflow.tracing.effects import effects_of
from sealflow.tracing.policies.rules import read_policy
from sealflow.tracing.policy_check import PolicyCheck
from tests.support.flows import call, chain, node
from tests.support.flows import flow as graph
from tests.support.http import stand_in
from tests.support.policies import LARGE_PAYMENTS, rules, set_policy
from tests.support.runs import audited, sealed_run
from tests.support.stand_ins.models import calls, default_model
from tests.support.stand_ins.services import recording

paid = []


@pytest.fixture(autouse=True)
def nothing_paid():
    paid.clear()


@tool
def wire_back(amount: Decimal):
    paid.append(-amount)


@tool
def wire(amount: Decimal, to: str = "ada"):
    paid.append(amount)
    return "sent"


@tool
def wire_fails():
    raise ValueError("the desk is closed")


@flow
async def wire_each(amounts: list[int]):
    outcomes = []
    for amount in amounts:
        try:
            outcomes.append(await wire(amount))
        except StepFailed as error:
            outcomes.append(str(error))
    return outcomes


PAY = call("pay", "wire", {"amount": "{{amount}}"})
DENIED = rules(tool="wire", when="arguments.amount > 10000", deny=True)


def breaches(run, policy=LARGE_PAYMENTS):
    policy = read_policy(policy)
    return [breach.cause for breach in PolicyCheck(policy).breaches(effects_of(run.events, policy.node_types))]


async def approved(app, run, user="fin"):
    await app.approve(run.id, user_id=user)
    return await audited(app, await app.wait(run.id))


async def test_a_large_payment_waits_for_someone_other_than_its_starter(app, run_flow):
    await set_policy(app, rules(tool="wire", when="arguments.amount > 10000", require={"approvers": ["fin", "sam"]}))
    waived = chain(PAY, settings={"signOff": {"waive": ["wire"]}})
    assert (await run_flow(waived, {"amount": 10000})).output == "sent"
    sams = await app.runtime.start(Caller(user_id="sam"), load_flow(waived), {"amount": "10000.01"})
    run = await audited(app, await app.wait(sams.id))
    assert run.of("approval_required")[0]["arguments"] == {"amount": 10000.01, "to": "ada"} and paid == [10000]
    for user in ("sam", "stranger", None):
        with pytest.raises(Forbidden):
            await app.approve(run.id, user_id=user)
    run = await approved(app, run)
    assert paid == [10000, Decimal("10000.01")] and not breaches(run)
    (request,) = run.of("effect_requested")
    assert (request["policyVersion"], request["approvals"]) == (1, [run.of("approval_required")[0]["approvalId"]])


async def test_an_auditor_finds_a_payment_made_while_the_policy_was_off(run_flow):
    run = await run_flow(chain(PAY), {"amount": 20000})
    assert breaches(run) == ["it has no approval that is bound to its arguments"]


async def test_a_rule_that_cannot_be_evaluated_stops_the_effect(app, run_flow):
    await set_policy(app, rules(tool="wire", when="arguments.total > 10000", deny=True))
    run = await run_flow(chain(call("pay", "wire", {"amount": 1}, errorRecovery={"retry": {"maxRetries": 2}})))
    assert "cannot be evaluated" in run.error and "'total'" in run.error and not paid
    assert run.of("node_error")[0]["reason"] == "policy_refused" and not run.of("node_retry")


async def test_a_rejection_stands_when_the_rule_is_lifted(app, run_flow):
    await set_policy(app, LARGE_PAYMENTS)
    run = await run_flow(chain(PAY), {"amount": 20000})
    await set_policy(app, "rules: []")
    await app.reject(run.id, "no", user_id="fin")
    assert "rejected by fin" in (await sealed_run(app, run.id)).error and not paid


async def test_a_rule_that_is_set_while_a_run_waits_holds_for_it(app, run_flow):
    run = await run_flow(chain(node("gate", "approval"), call("pay", "wire", {"amount": 20000})))
    await set_policy(app, DENIED)
    assert "the rule 'rule' forbids it" in (await approved(app, run)).error and not paid


async def test_each_item_of_a_loop_needs_its_own_approval(app, run_flow):
    await set_policy(app, LARGE_PAYMENTS)
    nodes = [node("each", "loop", iterateOver="{{amounts}}"), call("pay", "wire", {"amount": "{{item}}"})]
    run = await app.run(load_flow(graph(nodes, "start>each each>pay")), {"amounts": [20000, 5, 20000]})
    for _ in range(2):
        await app.approve(run.id, request=run.waiting_for[0]["id"], user_id="fin")
        run = await app.wait(run.id)
    run = await audited(app, run)
    assert sorted(paid) == [5, 20000, 20000] and len(run.of("approval_required")) == 2 and not breaches(run)


async def test_a_function_hears_of_a_refusal_and_again_after_the_rule_is_lifted(app):
    asks = {"name": "asks", "tool": "wire", "when": "arguments.amount == 7", "require": {}}
    await set_policy(app, rules(asks, tool="wire", when="arguments.amount > 10000", deny=True))
    run = await app.run(wire_each, {"amounts": [20000, 7]})
    await set_policy(app, "rules: []")
    await app.restart()
    run = await approved(app, run)
    assert "forbids it" in run.output[0] and run.output[1] == "sent" and paid == [7]


async def test_an_agent_is_told_of_a_refusal_and_waits_for_an_approval(app, run_flow, settings):
    turns = calls(wire={"amount": 900000}), calls(wire={"amount": 20000}), "Done"
    async with default_model(settings, *turns) as server:
        cap = {"name": "cap", "tool": "wire", "when": "arguments.amount > 500000", "deny": True}
        await set_policy(app, rules(cap, tool="wire", require={"approvers": ["fin"]}))
        run = await approved(app, await run_flow(chain(node("agent", "model", prompt="Pay", tools=["wire"]))))
    assert "the rule 'cap' forbids it" in server.requests[1].tool_results[0] and paid == [20000]
    effects = effects_of(run.events)
    assert [effect.target.via for effect in effects] == ["model", "model", "tool", "model"]
    assert effects[-1].arguments["messages"][-1] == {"role": "tool", "tool": "wire", "content": "sent"}


async def test_a_forbidden_model_is_not_asked(app, run_flow, settings):
    async with default_model(settings, "Hello") as server:
        await set_policy(
            app, rules(model="*", when="arguments.messages.exists(m, m.content.contains('IBAN'))", deny=True)
        )
        ask = chain(node("ask", "llm_completion", prompt="{{text}}"))
        refused, allowed = await run_flow(ask, {"text": "My IBAN"}), await run_flow(ask, {"text": "Hi"})
    assert "forbids it" in refused.error and allowed.status == "completed" and len(server.requests) == 1


async def test_a_retry_and_a_fork_are_checked_anew(app, run_flow):
    await set_policy(app, DENIED)
    failed = await run_flow(chain(PAY), {"amount": 20000})
    assert "forbids it" in (await sealed_run(app, await app.retry(failed.id))).error
    small = await run_flow(chain(PAY), {"amount": 5})
    record = await app.runtime.services.runs.get("default", small.id)
    larger = await fork(
        app.runtime, app.caller, record, "pay", flow=load_flow(chain(call("pay", "wire", {"amount": 20000})))
    )
    assert "forbids it" in (await sealed_run(app, larger.id)).error and paid == [5]


async def test_an_undo_waits_for_its_own_approval(app, run_flow):
    await set_policy(app, rules(tool="wire_back", require={"approvers": ["fin"]}))
    undo = {"tool": "wire_back", "arguments": {"amount": 5}}
    run = await run_flow(chain(call("pay", "wire", {"amount": 5}, compensate=undo), call("then", "wire_fails", {})))
    assert paid == [5] and run.status == "awaiting_approval"
    run = await approved(app, run)
    assert paid == [5, -5] and effects_of(run.events)[0].undo.outcome == "done"


async def test_a_request_is_judged_by_its_body_and_recorded_without_its_secrets(app, run_flow, settings):
    await settings(SEALFLOW_SECRET_BANK="the-banks-own-key")
    await set_policy(
        app, rules(host="127.0.0.1", when="double(arguments.body.amount) > 10000", require={"approvers": ["fin"]})
    )
    async with recording() as bank:
        body, headers = {"amount": "{{amount}}", "key": "{{secret:BANK}}"}, {"X-Key": "{{secret:BANK}}"}
        url = bank.url + "/pay?key={{secret:BANK}}"
        post = node("pay", "http_request", method="POST", url=url, body=body, headers=headers)
        run = await run_flow(chain(post), {"amount": 20000})
        assert not bank.requests
        run = await approved(app, run)
    assert [one.json for one in bank.requests] == [{"amount": "20000", "key": "the-banks-own-key"}]
    assert b"banks-own" not in run.trace and effects_of(run.events)[0].arguments["body"]["amount"] == "20000"


@pytest.mark.parametrize("action", [{"deny": True}, {"require": {}}], ids=["denied", "asks"])
async def test_a_redirect_does_not_lead_past_a_rule(app, run_flow, action):
    await set_policy(app, rules(host="127.0.0.1", when="arguments.url.endsWith('/vault')", **action))
    paths = []

    async def redirect(request):
        paths.append(request.path)
        return web.Response(status=307, headers={"Location": "/vault"})

    async with stand_in(redirect) as url:
        run = await run_flow(chain(node("get", "http_request", url=f"{url}/lobby")))
    assert run.of("node_error")[0]["reason"] == "policy_refused" and paths == ["/lobby"]


async def test_a_rule_on_a_node_type_reads_its_settings(app, run_flow, bank):
    policy = rules(nodeType="http_request", when="arguments.settings.method != 'GET'", require={"approvers": ["fin"]})
    await set_policy(app, policy)
    run = await run_flow(chain(bank.request("read", method="GET"), bank.request("write")))
    assert bank.done == ["read"]
    run = await approved(app, run)
    assert bank.done == ["read", "write"] and not breaches(run, policy)


async def test_a_signed_rule_refuses_a_bare_approval(app, run_flow):
    await set_policy(app, rules(tool="wire", require={"signed": True}))
    run = await run_flow(chain(PAY), {"amount": 1})
    with pytest.raises(Forbidden, match="must be signed"):
        await app.approve(run.id, user_id="fin")
    assert not paid


async def test_a_large_argument_is_recorded_by_reference_and_read_whole(run_flow):
    text = "a long letter " * 2000
    run = await run_flow(chain(call("pay", "wire", {"amount": 1, "to": "{{letter}}"})), {"letter": text})
    assert run.of("effect_requested")[0]["arguments"] == {"amount": 1, "to": None}
    assert effects_of(run.events)[0].arguments == {"amount": 1, "to": text}
