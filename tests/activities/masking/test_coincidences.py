"""A short secret that is in a reply by chance changes nothing that a later node sends."""

import pytest

from sealflow import tool
from sealflow.flows.placeholders import PLACEHOLDER
from tests.support.documents.sign_in import use
from tests.support.flows import call, chain, node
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


async def test_a_signed_off_call_gets_the_reply_and_shows_no_secret_that_it_was_given(app, run_flow, read):
    arguments = {"entry": "{{steps.read.data}}", "note": "pin={{secret:PIN}}"}
    waiting = await run_flow(chain(read, call("book", "book_invoice", arguments)))
    assert waiting.of("approval_required")[0]["arguments"]["note"] == "pin=[redacted:PIN]"
    await app.approve(waiting.id)
    assert (await sealed_run(app, waiting.id)).status == "completed"
    assert booked.pop() == (REPLY, "pin=2024")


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
