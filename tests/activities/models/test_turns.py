import asyncio
import random
import time
from datetime import datetime
from itertools import pairwise, repeat
from unittest.mock import ANY

import pytest
from aiohttp import web

from sealflow import tool
from tests.support.flows import call, chain, node
from tests.support.http import stand_in
from tests.support.runs import audited, eventually
from tests.support.stand_ins.models import KEY, MODEL, Fault, Turn, model_server, sse

SOON = {"Retry-After-Ms": "10"}


def asking(**data):
    return chain(node("ask", "llm_completion", **{"prompt": "Say {{word}}"} | data))


def streamed(run, attempt=1):
    return "".join(event["delta"] for event in run.of("node_stream") if event["attempt"] == attempt)


@pytest.fixture
def ask(run_flow, settings):
    async def ask(*steps, **data):
        async with model_server(*steps) as server:
            await settings(**server.settings)
            return await run_flow(asking(**data), {"word": "hello"}), server.requests

    return ask


async def test_a_reply_is_streamed_priced_and_output(ask):
    run, [request] = await ask("Hello to you", system="Be brief", maxTokens=50)
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
    assert run.output == {"content": "Hello to you", "model": MODEL, "usage": usage, "_costMeta": ANY}
    assert request.texts == ["Be brief", "Say hello"]
    assert (request.headers["Authorization"], request.body["max_completion_tokens"]) == (f"Bearer {KEY}", 50)
    assert streamed(run) == "Hello to you"
    canonical = [event["canonical"] for event in run.of("node_canonical")]
    assert (canonical[0]["type"], canonical[-1]["type"]) == ("message_start", "message_stop")
    assert "".join(event.get("delta", {}).get("text", "") for event in canonical) == "Hello to you"
    [used] = run.of("model_usage")
    assert (used["provider"], used["model"], used["usage"]) == ("openai", MODEL, usage)
    assert used["cost"] == pytest.approx((7 * 0.4 + 3 * 1.6) / 1e6)


async def test_what_is_unknown_is_null_and_never_zero(ask):
    unpriced, _ = await ask("Hi", model="a-model-of-our-own")
    uncounted, _ = await ask(Turn("Hi", usage=None))
    assert [
        (used["usage"] is None, used["cost"]) for run in (unpriced, uncounted) for used in run.of("model_usage")
    ] == [
        (False, None),
        (True, None),
    ]


async def test_many_tokens_make_few_events(ask):
    run, _ = await ask(Turn(repeat("a ", 2000)))
    assert streamed(run) == "a " * 2000
    assert len(run.of("node_stream")) < 500


@pytest.mark.parametrize("seed", range(3))
async def test_a_key_is_masked_wherever_the_stream_is_cut(ask, seed):
    text = f"The key is {KEY}, yes, {KEY}"
    cuts = [0, *sorted(random.Random(seed).sample(range(1, len(text)), 5)), len(text)]
    run, _ = await ask(Turn([text[start:end] for start, end in pairwise(cuts)], pause=0.06))
    assert streamed(run) == run.output["content"] == text.replace(KEY, "[redacted:OPENAI_API_KEY]")


async def test_a_broken_stream_is_tried_again_under_a_new_attempt(ask):
    run, requests = await ask(Turn("Half of", finish=None), "All of it")
    assert (run.output["content"], streamed(run, 2), len(requests)) == ("All of it", "All of it", 2)
    assert streamed(run, 1).startswith("Half")
    assert len(run.of("model_usage")) == 2


@pytest.mark.parametrize("policy", [{}, {"retryPolicy": {"maxRetries": 1, "delayMs": 1}}])
async def test_retry_after_is_honoured(ask, policy):
    began = []

    def limited(request):
        began.append(time.time())
        return Fault(429, headers={"Retry-After": "2"})

    run, requests = await ask(limited, "Now", **policy)
    assert (run.status, len(requests)) == ("completed", 2)
    assert datetime.fromisoformat(run.of("call_start")[1]["timestamp"]).timestamp() >= began[0] + 1.99


@pytest.mark.parametrize(
    ("step", "reason", "tries"),
    [
        (Fault(401, f"Incorrect key {KEY}"), "model_bad_key", 1),
        (Fault(400), "model_rejected", 1),
        (Fault(429, code="insufficient_quota"), "model_no_quota", 1),
        (Turn("No", finish="refusal"), "model_refused", 1),
        (Turn("Once upon a", finish="length"), "model_cut_off", 1),
        (Fault(429, headers=SOON), "model_rate_limited", 3),
        (Fault(503, headers=SOON), "model_unavailable", 3),
    ],
)
async def test_each_fault_has_its_own_reason_and_only_passing_ones_are_retried(ask, step, reason, tries):
    run, requests = await ask(step)
    assert (run.status, run.of("node_error")[0]["reason"]) == ("failed", reason)
    assert len(requests) == len(run.of("model_usage")) == tries
    assert KEY.encode() not in run.trace


async def test_a_retry_of_the_node_asks_again_after_an_empty_reply(ask):
    run, _ = await ask("", "Something", retryPolicy={"maxRetries": 1, "delayMs": 1})
    assert run.output["content"] == "Something"


async def test_a_reply_past_the_size_limit_fails_at_once(ask):
    run, [request] = await ask(Turn(repeat("a" * 2**20, 64)))
    assert "SEALFLOW_MAX_VALUE_BYTES" in run.error
    await eventually(lambda: request.dropped)


async def test_a_url_that_a_flow_names_gets_nothing_of_the_operators(run_flow, settings, monkeypatch):
    for name, value in {"OPENAI_API_KEY": KEY, "OPENAI_ORG_ID": KEY, "OPENAI_CUSTOM_HEADERS": f"X-Key: {KEY}"}.items():
        monkeypatch.setenv(name, value)
    await settings(OPENAI_API_KEY=KEY, SEALFLOW_SECRET_OWN="the-flows-own-key")
    async with model_server("Hi") as server:
        for more in ({}, {"secret": "OWN"}):
            run = await run_flow(asking(model={"model": f"openai:{MODEL}", "url": server.origin} | more), {"word": "a"})
            assert run.status == "completed"
    assert [request.headers.get("Authorization") for request in server.requests] == [None, "Bearer the-flows-own-key"]
    assert KEY not in str([dict(request.headers) for request in server.requests])


async def test_the_guard_refuses_a_flows_url_but_not_the_operators(run_flow, settings):
    async with model_server("Hi") as server:
        await settings(**server.settings, SEALFLOW_ALLOW_HOSTS="")
        refused = await run_flow(asking(model={"model": "any", "url": server.url}), {"word": "a"})
        assert (refused.of("node_error")[0]["reason"], server.requests) == ("outbound_refused", [])
        assert (await run_flow(asking(), {"word": "a"})).status == "completed"


async def test_without_a_model_the_error_names_the_setting(run_flow):
    assert "SEALFLOW_MODEL" in (await run_flow(asking(), {"word": "a"})).error


@tool
def after_the_model():
    raise AssertionError("it must not start")


async def test_cancel_closes_the_stream_and_seals_the_run(app, api, settings):
    async with model_server(Turn(repeat("more ", 6000), pause=0.01)) as server:
        await settings(**server.settings)
        definition = chain(node("ask", "llm_completion", prompt="Go on"), call("next", "after_the_model"))
        run_id = await api.start(await api.save(definition))
        await eventually(lambda: server.requests)
        await api.ok("POST", f"/api/workflows/executions/{run_id}/cancel")
        await eventually(lambda: server.requests[0].dropped)
        run = await audited(app, await app.wait(run_id))
    assert (run.status, run.of("node_start", "next"), len(run.of("model_usage"))) == ("cancelled", [], 1)


@pytest.mark.parametrize("seed", range(4))
async def test_text_and_thoughts_come_out_the_same_however_they_are_cut(ask, seed):
    answer = 'If a < b then <b>bold</b>, "é" and\n\na long way on to the end. ' * 3
    text, chance = f"<think>Hmm, a < b.</think>{answer}", random.Random(seed)
    cuts = [0, *sorted(chance.sample(range(1, len(text)), len(text) // 3)), len(text)]
    run, _ = await ask(Turn([text[start:end] for start, end in pairwise(cuts)]))
    assert run.output["content"] == streamed(run) == answer


SPARSE = b"".join(sse({"choices": [{"delta": {"content": piece}}]}) for piece in "Hello") + b"data: [DONE]\n\n"


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("text/event-stream", SPARSE),
        ("text/event-stream", SPARSE.replace(b"\n", b"\r\n")),
        ("application/json", b'{"choices": [{"message": {"role": "assistant", "content": "Hello"}}]}'),
    ],
    ids=["no finish reason", "other line ends", "not streamed"],
)
async def test_a_loosely_compatible_server_is_understood(run_flow, content_type, body):
    async def answer(request):
        return web.Response(body=body, content_type=content_type)

    async with stand_in(answer) as url:
        run = await run_flow(asking(model={"model": "any", "url": url}), {"word": "a"})
    assert (run.error, streamed(run)) == (None, "Hello")
    assert run.output["content"] == "Hello"


HALF = sse({"choices": [{"delta": {"content": 'Pay "finish_reason": "stop"\n\ndata: [DONE]'}, "finish_reason": None}]})
LAST = sse({"choices": [{"delta": {"content": " and no more"}, "finish_reason": "stop"}]})


@pytest.mark.parametrize(
    ("body", "is_whole"),
    [(HALF, False), (HALF + LAST[:-4], False), (HALF + LAST, True), (HALF + b"data: [DONE]\n\n", True)],
    ids=["no end", "cut in the last event", "a finish reason", "an end marker"],
)
async def test_a_stream_that_closes_in_good_order_is_whole_only_if_it_says_so(run_flow, body, is_whole):
    async def answer(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for start in range(0, len(body), 5):
            await response.write(body[start : start + 5])
            await asyncio.sleep(0.001)
        return response

    async with stand_in(answer) as url:
        model = {"model": "any", "url": url, "retries": {"maxAttempts": 0}}
        run = await run_flow(asking(model=model), {"word": "a"})
    assert run.status == ("completed" if is_whole else "failed")
    assert is_whole or run.of("node_error")[0]["reason"] == "model_unavailable"
