"""A credential that a run is given reaches later effects whole, and is in nothing that is recorded."""

import json
from urllib.parse import quote, urlencode

import pytest
from pydantic import BaseModel, SecretStr

from sealflow import InvalidFlow, InvalidInput, NodeContext, Settings, load_flow, tool
from sealflow import node as node_type
from sealflow.activities.net.http import Request, send
from sealflow.flows.placeholders import PLACEHOLDER
from sealflow.graph import BaseNode, FlowDefinition, NodeResult
from tests.support.documents.sign_in import assert_hidden, issuing, login, tokens_sent, use
from tests.support.flows import call, chain, flow, node
from tests.support.people import new_tenant
from tests.support.processes import stored_bytes
from tests.support.runs import sealed_run
from tests.support.stand_ins.models import Turn, calls, default_model
from tests.support.triggers import add_webhook, outsider

TOKEN = "tok_issued/9f8e7d6c5b4a"
given = []


class Session(BaseModel):
    user: str
    cookie: SecretStr


@tool
def issued_sign_in() -> dict:
    return {"access_token": TOKEN}


@tool
def issued_session() -> Session:
    return Session(user="ada", cookie=SecretStr("c00kie-of-the-session"))


@tool(sensitive=["card"])
def issued_card() -> dict:
    return {"card": {"number": 4111111111111111, "cvv": "987", "holder": "Zoë"}, "count": 987}


@tool
def issued_take(value):
    given.append(value)
    return "taken"


@tool(mutating=True)
def issued_refresh(value):
    given.append(value)
    return {"refresh_token": value}


class Renaming(Settings):
    url: str


@node_type("issued_renaming")
async def renaming(settings: Renaming, context: NodeContext):
    return {"pass": (await send(context, Request("POST", settings.url))).data["access_token"]}


async def test_a_token_is_sent_whole_and_recorded_nowhere_although_it_is_echoed(
    app, temporal, run_flow, service, caplog
):
    token, part = issuing(service)
    bystander = node("bystander", "http_request", url=service.url)
    run = await run_flow(chain(login(service), use(service), bystander, use(service, "fail", path="/?status=500")))
    assert tokens_sent(service) == [token, token]
    assert run.status == "failed" and "[secret:access_token:" in run.error
    assert run.output_of("login")["data"]["expires_in"] == 3600
    for recorded in (run.trace, stored_bytes(app), caplog.text.encode()):
        assert_hidden(part, recorded)


async def test_an_echo_reaches_the_next_service_as_it_was_spelt(run_flow, service):
    issuing(service)
    sending = node("send", "http_request", url=service.url, method="POST", body="{{steps.use.data}}")
    await run_flow(chain(login(service), use(service), sending))
    assert service.requests[2].json == service.answer(service.requests[1])[1]


async def test_it_is_escaped_for_each_place_that_it_is_put(run_flow, service):
    token, _ = issuing(service)
    reference, form = "{{steps.login.data.access_token}}", {"Content-Type": "application/x-www-form-urlencoded"}
    script = f"""const t = input.data.access_token;
        return {{json: JSON.stringify({{t}}), url: "{service.url}/?t=" + t, quoted: "t=" + encodeURIComponent(t)}}"""
    requests = [
        {"url": f"{service.url}/?t={reference}", "body": f'{{"t": "{reference}"}}'},
        {"url": "{{steps.build.url}}", "body": "{{steps.build.json}}"},
        {"url": service.url, "headers": form, "body": f"a=1&t={reference}"},
        {"url": service.url, "headers": form, "body": "{{steps.build.quoted}}"},
    ]
    sends = [node(f"send{number}", "http_request", method="POST", **data) for number, data in enumerate(requests)]
    await run_flow(chain(login(service), node("build", "code", code=script), *sends))
    assert [(request.query["t"], request.json["t"]) for request in service.requests[1:3]] == [(token, token)] * 2
    assert [request.form["t"] for request in service.requests[3:]] == [token] * 2


@pytest.mark.parametrize(
    ("spell", "script"),
    [
        (lambda reply: json.dumps(reply).replace("/", "\\/"), "JSON.parse(input.data).access_token"),
        (urlencode, "decodeURIComponent(input.data.split('&')[0].split('=')[1])"),
    ],
)
async def test_a_token_in_a_reply_that_is_text_can_be_picked_out(run_flow, service, spell, script):
    token, part = issuing(service)
    service.answers(spell({"access_token": token, "scope": "all"}))
    pick = node("pick", "code", code=f"return {{token: {script}}}")
    run = await run_flow(chain(login(service, responseType="text"), pick, use(service, token="{{steps.pick.token}}")))
    assert tokens_sent(service) == [token]
    assert_hidden(part, run.trace)


async def test_it_passes_through_a_loop_and_into_a_called_flow(tenant, service):
    token, part = issuing(service)
    child = await tenant.api.save(chain(use(service, token="{{input.t}}")))
    calling = node("child", "workflow", workflowId=child, inputMapping={"t": "{{steps.login.data.access_token}}"})
    run = await tenant.run(
        chain(login(service), node("each", "loop", iterateOver="{{trigger.n}}"), calling), {"n": [1, 2]}
    )
    assert (run.status, tokens_sent(service)) == ("completed", [token, token])
    assert_hidden(part, run.trace)


async def test_a_placeholder_from_another_run_or_tenant_stays_text(api, tenant, service):
    issuing(service)
    placeholder = (await tenant.run(chain(login(service)))).output["data"]["access_token"]
    document = chain(login(service), use(service, token="{{trigger.t}}"))
    await tenant.run(document, {"t": placeholder})
    other = new_tenant(api)
    await other.finished(await other.start(await other.save(document), {"t": placeholder}))
    assert tokens_sent(service) == [placeholder, placeholder]


async def test_a_person_who_reads_a_placeholder_cannot_send_it_back_into_the_run(app, run_flow, service):
    issuing(service)
    people = node("ask", "human_input", fields=[{"name": "note"}]), node("gate", "human_approval")
    typed = use(service, token="{{steps.ask.values.note}} {{steps.gate.comment}}")
    run = await run_flow(chain(login(service), *people, typed))
    placeholder = run.output_of("login")["data"]["access_token"]
    await app.answer(run.id, {"note": placeholder})
    await app.wait(run.id)
    await app.approve(run.id, quote(placeholder))
    await sealed_run(app, run.id)
    assert tokens_sent(service) == ["[secret:access_token] %5Bsecret%3Aaccess_token%3A%5D"]


async def test_a_password_that_a_person_types_reaches_the_next_effect(app, run_flow, service):
    fields = [{"name": "pin", "type": "password", "validation": {"minLength": 6}}, {"name": "user"}]
    sending = use(service, token="{{steps.ask.values.user}}:{{steps.ask.values.pin}}")
    service.answers((401, "no such login as ada:sesame"))
    run = await run_flow(chain(node("ask", "human_input", fields=fields), sending))
    with pytest.raises(InvalidInput):
        await app.answer(run.id, {"pin": "short"})
    await app.answer(run.id, {"pin": "sesame", "user": "ada"})
    assert b"sesame" not in (await sealed_run(app, run.id)).trace
    assert tokens_sent(service) == ["ada:sesame"]


async def test_a_node_declares_what_else_is_sensitive(run_flow, service):
    rows = [{"ssn": "078-05-1120", "name": "Ada"}, {"ssn": "219-09-9999", "name": "Bo"}]
    service.answers({"rows": rows}, (400, {"rows": [{"ssn": "457-55-5462"}]}))
    sending = node("send", "http_request", url=service.url, method="POST", body="{{steps.login.data.rows}}")
    sending["data"]["sensitive"] = ["data.rows.*.ssn"]
    run = await run_flow(chain(login(service, sensitive=["data.rows.*.ssn", "data.typo"]), sending))
    assert service.requests[1].json == rows
    assert b"Ada" in run.trace and not any(ssn in run.trace for ssn in (b"078-05", b"219-09", b"457-55"))
    assert ["data.typo" in event["message"] for event in run.of("node_warning")] == [True]
    with pytest.raises(InvalidFlow, match="sensitive"):
        load_flow(chain(node("pure", "transform", sensitive=["ssn"])))


async def test_a_models_sensitive_answer_is_neither_streamed_nor_recorded(run_flow, settings):
    extract = node("ask", "structured_output", prompt="Read it", schema={"type": "object"}, sensitive=["output.ssn"])
    async with default_model(settings, '{"ssn": "078-05-1120"}'):
        run = await run_flow(chain(extract, call("take", "issued_take", {"value": "{{steps.ask.output.ssn}}"})))
    assert given.pop() == "078-05-1120" and b"078-05" not in run.trace


async def test_a_tool_declares_it_by_path_or_by_type(app, run_flow):
    arguments = {"value": ["{{steps.card.card}}", "{{steps.session.cookie}}", "cvv {{steps.card.card.cvv}}"]}
    tools = call("card", "issued_card", {}), call("session", "issued_session", {})
    run = await run_flow(chain(*tools, call("take", "issued_take", arguments, requiresConfirmation=True)))
    await app.approve(run.id)
    run = await sealed_run(app, run.id)
    card = {"number": 4111111111111111, "cvv": "987", "holder": "Zoë"}
    assert given.pop() == [card, "c00kie-of-the-session", "cvv 987"]
    assert (run.output_of("card")["count"], run.output_of("session")["user"]) == (987, "ada")
    assert not any(text.encode() in run.trace for text in ("4111111111", '"987"', "cvv 987", "Zoë", "c00kie"))


async def test_an_agent_passes_a_token_that_its_model_never_sees(app, run_flow, settings):
    def pass_on(request):
        return calls(issued_refresh={"value": json.loads(request.tool_results[0])["access_token"]})

    async with default_model(settings, calls(issued_sign_in={}), pass_on, "Done") as model:
        agent = node("agent", "agent_single", task="Work", tools=["issued_sign_in", "issued_refresh"])
        run = await run_flow(chain(agent))
        assert PLACEHOLDER.fullmatch(run.of("approval_required")[0]["arguments"]["value"])
        await app.approve(run.id)
        run = await sealed_run(app, run.id)
    assert (run.status, given.pop()) == ("completed", TOKEN)
    assert "9f8e7d6c5b4a" not in run.trace.decode() + json.dumps([request.body for request in model.requests])


async def test_a_signed_off_argument_that_turns_out_to_be_a_token_still_replays(app, run_flow, settings):
    async with default_model(settings, calls(issued_refresh={"value": "typed-by-the-user-1"}), "Done"):
        run = await run_flow(chain(node("agent", "agent_single", task="Work", tools=["issued_refresh"])))
        await app.approve(run.id)
        assert (await sealed_run(app, run.id)).status == "completed"
    assert given.pop() == "typed-by-the-user-1"


async def test_a_prompt_has_the_placeholder_and_an_example_in_a_reply_is_left_alone(run_flow, settings):
    example = 'It answers {"access_token": "2YotnFZFEjr1zCsicMWpAA"}'
    ask = node("ask", "llm_completion", prompt="Explain {{steps.in}}")
    async with default_model(settings, Turn(example)) as model:
        run = await run_flow(chain(call("in", "issued_sign_in", {}), ask))
    assert run.output_of("in")["access_token"] in model.requests[0].texts[-1]
    assert run.output["content"] == example


async def test_python_classes_get_the_token_itself(run_flow):
    class SignIn(BaseNode):
        async def run(self, context):
            given.append(reply := await context.bridge.call_tool("issued_sign_in", {}))
            return NodeResult({"kept": reply["access_token"]}, "Use")

    class Use(BaseNode):
        async def run(self, context):
            given.append(context.state["SignIn"])
            return NodeResult({})

    run = await run_flow(FlowDefinition(name="issued", entry_node="SignIn", nodes={"SignIn": SignIn(), "Use": Use()}))
    assert (given.pop(), given.pop()) == ({"kept": TOKEN}, {"access_token": TOKEN})
    assert b"9f8e7d6c5b4a" not in run.trace


async def test_a_webhooks_sender_gets_it_only_where_the_flow_spells_the_reply_out(tenant):
    async def reply_of(**data):
        document = chain(call("in", "issued_sign_in", {}), node("reply", "webhook_response", **data))
        hook = await add_webhook(tenant.api, await tenant.api.save(document), response_mode="sync")
        return await outsider(tenant.api).ok("POST", hook, {})

    assert await reply_of(bodyTemplate={"t": "{{steps.in.access_token}}"}) == {"t": TOKEN}
    assert PLACEHOLDER.fullmatch((await reply_of())["access_token"])


async def test_a_fallback_gets_it_too(run_flow, service):
    token, part = issuing(service)
    recovery = {"fallback": {"fallbackNodeId": "spare", "continueOnFailure": True, "propagateError": True}}
    failing = use(service, path="/?status=500", errorRecovery=recovery)
    spare = use(service, "spare", "{{input.data.access_token}}")
    run = await run_flow(flow([login(service), failing, spare], "start>login login>use"))
    assert (run.status, tokens_sent(service)) == ("completed", [token, token])
    assert_hidden(part, run.trace)


async def test_it_is_masked_although_the_node_outputs_it_under_another_name(run_flow, service):
    token, part = issuing(service)
    run = await run_flow(
        chain(node("login", "issued_renaming", url=f"{service.url}/login"), use(service, token="{{pass}}"))
    )
    assert tokens_sent(service) == [token]
    assert_hidden(part, run.trace)


async def test_a_retry_with_a_fresh_token_keeps_the_payments_key(run_flow, service):
    service.answers({"access_token": "first-token-0001"}, (503, {}), {"access_token": "second-token-0002"}, {})
    again = node("again", "retry_with_backoff", maxRetries=1, baseDelayMs=1)
    await run_flow(chain(again, login(service), use(service, method="POST")))
    assert tokens_sent(service) == ["first-token-0001", "second-token-0002"]
    assert len({request.headers["Idempotency-Key"] for request in service.requests[1::2]}) == 1


async def test_a_sensitive_value_that_is_one_of_the_engines_words_breaks_no_model_call(run_flow, service, settings):
    service.answers({"contact": "text", "code": 1234})
    async with default_model(settings, Turn("Fine", usage=(1234, 1))):
        run = await run_flow(chain(login(service, sensitive=["data"]), node("ask", "llm_completion", prompt="Hi")))
    assert run.output["content"] == "Fine"
