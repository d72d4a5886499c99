"""A short secret that is in a reply by chance changes nothing that a later node computes or sends."""

import pytest

from sealflow import SealflowError, load_flow, tool
from sealflow.activities.nodes.control import branches
from sealflow.flows.placeholders import PLACEHOLDER
from sealflow.replay.regression import regress
from sealflow.replay.replaying import replay
from sealflow.tracing import verify
from tests.support.documents.scripts import js, ran
from tests.support.documents.sign_in import use
from tests.support.flows import call, chain, flow, node
from tests.support.runs import sealed_run
from tests.support.stand_ins.models import default_model

REPLY = {"invoice": "INV-2024-0815", "year": 2024, "label": "2024", "stage": "production", "2024": ["prod", 12024]}
booked = []


@tool(mutating=True)
def book_invoice(entry: dict, note: str = ""):
    booked.append((entry, note))


@pytest.fixture
async def read(service, settings):
    await settings(SEALFLOW_SECRET_PIN="2024", SEALFLOW_SECRET_STAGE="prod")
    service.answers(REPLY)
    return use(service, "read", "{{secret:PIN}} {{secret:STAGE}}")


async def test_the_next_service_gets_the_reply_unchanged_and_the_trace_has_no_whole_secret(run_flow, service, read):
    send = node("send", "http_request", url=service.url + "/{{steps.read.data.year}}", method="POST")
    send["data"]["body"] = "{{steps.pass.data}}"
    run = await run_flow(chain(read, node("pass", "text"), send))
    assert (service.requests[1].path, service.requests[1].json) == ("/2024", REPLY)
    data = run.output_of("read")["data"]
    assert (data["invoice"], data["stage"], data["2024"][1]) == ("INV-2024-0815", "production", 12024)
    assert all(PLACEHOLDER.fullmatch(value) for value in (data["year"], data["label"], data["2024"][0]))


async def test_a_signed_off_call_shows_no_secret_that_it_was_given(app, run_flow, read):
    arguments = {"entry": {"invoice": "{{steps.read.data.stage}}"}, "note": "pin={{secret:PIN}}"}
    waiting = await run_flow(chain(read, call("book", "book_invoice", arguments)))
    assert waiting.of("approval_required")[0]["arguments"]["note"] == "pin=[redacted:PIN]"
    await app.approve(waiting.id)
    assert (await sealed_run(app, waiting.id)).status == "completed"
    assert booked.pop() == ({"invoice": "production"}, "pin=2024")


YEAR = "{{steps.read.data.year}}"


def sent(service, body):
    return node("send", "http_request", url=service.url, method="POST", body=body)


async def unchecked(app, run):
    services = app.runtime.services
    return (await replay(run.trace, verify(run.trace, services.keys), services.resources)).unchecked


@pytest.mark.parametrize(
    "asking",
    [
        [node("ask", "human_approval", message=f"Pay {YEAR}?")],
        [
            node("say", "code", code="return `Pay ${input.data.year}?`"),
            node("ask", "human_approval", message="{{input}}"),
        ],
        [node("ask", "human_input", title=YEAR, fields=[{"name": "reason"}])],
        [node("ask", "wait_for_event", event="paid", correlationKey=YEAR)],
        [call("ask", "book_invoice", {"entry": {"year": YEAR}})],
        [call("ask", "book_invoice", {"entry": {"year": YEAR}, "note": "{{secret:PIN}}"})],
    ],
)
async def test_nobody_is_asked_about_a_value_that_is_masked(run_flow, read, asking):
    run = await run_flow(chain(read, *asking))
    assert (run.status, run.of("node_error", "ask")[0]["reason"]) == ("failed", "short_secret")
    assert "the secret 'PIN'" in run.error
    assert "12 characters or longer" in run.error
    assert not (run.of("approval_required") or run.of("needs_input") or run.of("event_wait"))


@pytest.mark.parametrize(
    ("pure", "result"),
    [
        (node("it", "code", code="const n = input.data.year; return [n + 10, n > 1000, n]"), [2034, True, 2024]),
        (node("it", "code", code="return [input.data.label + 1, typeof input.data.label]"), ["20241", "string"]),
        (node("it", "code", code="return [JSON.stringify([input.data.year, input.data.label])]"), ['[2024,"2024"]']),
        (node("it", "code", language="python", code="[input['data']['year'] // 2]"), [1012]),
        (node("it", "transform", expression="({n: input.data.year * 2})"), {"n": 4048}),
        (
            node("it", "filter_data", items=f'[{{"n": {YEAR}}}, {{"n": 1}}]', field="n", operator="gt", value=2000),
            {"filtered": [{"n": 2024}], "droppedCount": 1, "totalCount": 2},
        ),
    ],
)
async def test_a_pure_node_computes_with_the_value_and_replay_says_that_it_could_not(
    app, run_flow, service, read, pure, result
):
    run = await run_flow(chain(js("before"), read, pure, sent(service, "{{input}}")))
    assert service.requests[1].json == result
    assert await unchecked(app, run) == {"read data that equals a short secret, which the trace does not hold": 1}


@pytest.mark.parametrize(
    ("check", "handle"),
    [
        (node("check", "condition", condition="input.data['2024'].includes('prod')"), "true"),
        (node("check", "condition", condition=f"{YEAR} === 2024 && {{{{data.label.length}}}} === 4"), "true"),
        (node("check", "switch", expression=YEAR, cases=[{"value": 2024}, {"value": "default"}]), "2024"),
        (
            node(
                "check",
                "selector",
                branches=[{"name": "late", "conditions": [{"left": YEAR, "operator": "gt", "right": 2000}]}],
            ),
            "late",
        ),
    ],
)
async def test_a_check_decides_on_the_value(run_flow, read, check, handle):
    other = {"condition": "false", "switch": "default", "selector": "else"}[check["type"]]
    edges = f"start>read read>check check>stop@{handle} check>pay@{other}"
    run = await run_flow(flow([read, check, js("stop"), js("pay")], edges))
    assert ran(run)[-1] == "stop"


async def test_loops_and_variables_add_up_the_value(run_flow, service, read):
    nodes = [
        read,
        node("each", "map_reduce", items=[YEAR, 1], reduce="sum"),
        node("item", "code", code="return input"),
        node("set", "variable_assignment", assignments=[{"variable": "n", "value": YEAR}]),
        node("add", "variable_assignment", assignments=[{"variable": "n", "operation": "add", "value": 2}]),
        sent(service, "[{{steps.each.output}}, {{vars.n}}]"),
    ]
    edges = "start>read read>each each>item each>set@done set>add add>send"
    await run_flow(flow(nodes, edges, chatVariables=[{"name": "n", "type": "number"}]))
    assert service.requests[1].json == [2025, 2026]


async def test_a_called_flow_is_given_the_value_with_its_type(api, run_flow, service, read):
    child = await api.save(chain(js("kind", "return [typeof input.n, input.n + 1, input.text + 1]")))
    mapping = {"n": YEAR, "text": f"in {YEAR}"}
    await run_flow(
        chain(read, node("sub", "workflow", workflowId=child, inputMapping=mapping), sent(service, "{{input}}"))
    )
    assert service.requests[1].json == ["number", 2025, "in 20241"]


async def test_a_regression_test_does_not_compute_with_the_placeholder(app, run_flow, read):
    document = chain(read, js("add", "return input.data.year + 1"))
    run = await run_flow(document)
    with pytest.raises(SealflowError, match="node 'add' reads data that equals the short secret 'PIN'"):
        await regress(load_flow(document), run.trace.split(b"\n")[:1], run.events, app.runtime.services.resources)


async def test_an_item_of_a_long_loop_reads_the_value_in_what_it_inherits(run_flow, service, read, monkeypatch):
    monkeypatch.setattr(branches, "_MOST_COPIED_BYTES", 0)
    service.answers({"year": 2024, "filler": "x" * 2000})
    add = node("add", "transform", operations=[{"op": "set", "target": "n", "value": "{{ input.data.year + 1 }}"}])
    nodes = [read, node("each", "loop", iterateOver='[{"a": 1}, {"a": 2}]'), add]
    run = await run_flow(flow(nodes, "start>read read>each each>add"))
    assert run.of("scope_start")[0]["inherited"] == ["data"]
    assert run.output_of("add")["n"] == 2025


async def test_an_echoed_secret_is_in_nothing_that_a_pure_node_records(run_flow, service, settings):
    await settings(SEALFLOW_SECRET_PIN="hunter-2")
    service.answers({"pin": "hunter-2"})
    code = "console.log(input.data.pin); return [input.data.pin, `pin=${input.data.pin}`, JSON.stringify(input.data)]"
    fails = node("fail", "code", code="throw new Error(`wrong: ${input[0]}`)", onError="continue")
    nodes = use(service, "read", "{{secret:PIN}}"), node("it", "code", code=code), fails
    run = await run_flow(chain(*nodes, sent(service, "{{steps.it}}")))
    assert service.requests[1].json == ["hunter-2", "pin=hunter-2", '{"pin":"hunter-2"}']
    assert not [line for line in run.trace.splitlines() if b"hunter-2" in line]


async def test_a_pure_node_gets_no_credential_and_makes_none(app, run_flow, service, read):
    service.answers({"year": 2024, "invoice": "INV-2024-1", "access_token": "issued-in-the-run"})
    code = "return {token: input.data.access_token.slice(0, 8), password: 'of its own', invoice: input.data.invoice}"
    run = await run_flow(chain(read, node("it", "code", code=code)))
    assert run.output == {"token": "[secret:", "password": "of its own", "invoice": "INV-2024-1"}


async def test_replay_recomputes_a_node_that_reads_only_a_credential(app, run_flow, service, read):
    service.answers({"year": 2024, "access_token": "issued-in-the-run"})
    run = await run_flow(chain(read, node("it", "condition", condition="'{{data.access_token}}' !== ''")))
    assert not await unchecked(app, run)


async def test_a_fork_inherits_the_value_and_what_was_computed_from_it(run_flow, forked, service, read):
    add = node("add", "code", code="return [input.data.year, input.data.year + 1]")
    again = node("again", "code", code="return [input[0] + input[1]]")
    await forked(await run_flow(chain(read, add, again, sent(service, "{{input}}"))), "again")
    assert [request.json for request in service.requests[1:]] == [[4049], [4049]]


async def test_a_model_reads_and_writes_such_values_unchanged(run_flow, service, settings, read):
    # The engine's own record of a reply has the word `text`.
    await settings(SEALFLOW_SECRET_STAGE="text")
    async with default_model(settings, "2024") as model:
        ask = node("ask", "llm_completion", prompt="The year is {{steps.read.data.year}}.")
        run = await run_flow(chain(read, ask, use(service, token="{{steps.ask.content}}")))
    assert model.requests[0].texts[-1].startswith("The year is 2024.")
    assert service.requests[1].headers["X-Token"] == "2024"
    assert [event["delta"] for event in run.of("node_stream")] == [run.output_of("ask")["content"]] != ["2024"]


async def test_two_runs_agree_that_such_a_value_is_a_duplicate(run_flow, read):
    document = chain(read, node("once", "dedup", key="coincidence {{steps.read.data.year}}", scope="global"))
    assert [(await run_flow(document)).output["duplicate"] for _ in range(2)] == [False, True]


async def test_an_error_masks_it_anywhere(run_flow, service, read):
    service.answers((403, "the PIN 2024 is wrong"))
    assert (await run_flow(chain(read))).error.endswith("the PIN [redacted:PIN] is wrong")


async def test_a_long_secret_that_is_echoed_stays_masked_whatever_it_is_called(run_flow, service, settings):
    await settings(SEALFLOW_SECRET_KEY="a-secret-of-some-length")
    service.answers({"access_token": "a-secret-of-some-length", "mine": "a-secret-of-some-length"})
    first = use(service, "read", "{{secret:KEY}}", sensitive=["data.mine"])
    await run_flow(chain(first, use(service, token="{{steps.read.data.access_token}} {{steps.read.data.mine}}")))
    assert service.requests[1].headers["X-Token"] == "[redacted:KEY] [redacted:KEY]"
