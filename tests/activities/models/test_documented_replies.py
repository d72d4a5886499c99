"""The rarer replies that the providers document: faults in mid-stream, stop reasons, delays and cached tokens."""

import json
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from tests.support.flows import chain, node
from tests.support.http import stand_in
from tests.support.stand_ins.models import Fault, model_server, sse
from tests.support.stand_ins.providers import CASES, ConverseStream, set_up

DONE = b"data: [DONE]\n\n"
ONCE = {"retries": {"maxAttempts": 0}}


def anthropic(*events, usage=None):
    message = {"id": "1", "type": "message", "role": "assistant", "content": [], "model": "claude-sonnet-4-6"}
    opening = (
        {"type": "message_start", "message": message | {"usage": usage or {"input_tokens": 1, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Half"}},
    )
    return b"".join(sse(event, event["type"]) for event in (*opening, *events))


def stops(reason):
    return {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 1}}


def fails(kind):
    return {"type": "error", "error": {"type": kind, "message": "It went wrong"}}


def chat(*chunks):
    head = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4.1"}
    return b"".join(sse(head | chunk) for chunk in ({"choices": [{"index": 0, "delta": {"content": "Half"}}]}, *chunks))


def finishes(reason, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}


def gemini(reason, **more):
    return sse(
        {"candidates": [{"content": {"role": "model", "parts": [{"text": "Half"}]}, "finishReason": reason}]} | more
    )


def bedrock(last):
    event = ConverseStream.event
    return (
        event("messageStart", role="assistant")
        + event("contentBlockDelta", contentBlockIndex=0, delta={"text": "Half"})
        + last
    )


def bedrock_stops(reason):
    return bedrock(ConverseStream.event("messageStop", stopReason=reason))


def bedrock_fails(kind):
    return bedrock(ConverseStream.event(kind, "exception", message="It went wrong"))


async def answered(run_flow, settings, name, body, status=200, model=ONCE):
    async def handle(request):
        content_type = CASES[name].wire.content_type if status == 200 else "application/json"
        return web.Response(body=body, status=status, content_type=content_type)

    async with stand_in(handle) as origin:
        await set_up(settings, name, origin)
        return await run_flow(chain(node("it", "llm_completion", prompt="Hi", model=model)), {})


ENDINGS = {
    "anthropic overloaded": (anthropic(fails("overloaded_error")), "model_unavailable"),
    "anthropic api_error": (anthropic(fails("api_error")), "model_unavailable"),
    "anthropic rate limit": (anthropic(fails("rate_limit_error")), "model_rate_limited"),
    "anthropic context window": (anthropic(stops("model_context_window_exceeded")), "model_cut_off"),
    "anthropic stop sequence": (anthropic(stops("stop_sequence")), None),
    "azure server_error": (chat({"error": {"message": "It went wrong", "type": "server_error"}}), "model_unavailable"),
    "azure refusal": (chat(finishes("stop", refusal="No")), "model_refused"),
    "ollama error": (chat(finishes("error")) + DONE, "model_unavailable"),
    "ollama abort": (chat(finishes("abort")) + DONE, "model_unavailable"),
    "ollama eos": (chat(finishes("eos")), None),
    "gemini recitation": (gemini("RECITATION"), "model_refused"),
    "gemini malformed call": (gemini("MALFORMED_FUNCTION_CALL"), "model_unavailable"),
    "gemini blocked prompt": (sse({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}), "model_refused"),
    "gemini overloaded": (gemini(None) + sse({"error": {"code": 503, "status": "UNAVAILABLE"}}), "model_unavailable"),
    "bedrock throttled": (bedrock_fails("throttlingException"), "model_rate_limited"),
    "bedrock stream error": (bedrock_fails("modelStreamErrorException"), "model_unavailable"),
    "bedrock guardrail": (bedrock_stops("guardrail_intervened"), "model_refused"),
    "bedrock context window": (bedrock_stops("model_context_window_exceeded"), "model_cut_off"),
}  # fmt: skip


@pytest.mark.parametrize("ending", ENDINGS)
async def test_a_stream_that_began_well_fails_for_the_reason_that_it_ends_with(run_flow, settings, ending):
    body, reason = ENDINGS[ending]
    twice = {"retries": {"maxAttempts": 1, "initialRetryDelay": 0}}
    run = await answered(run_flow, settings, ending.split()[0], body, model=twice)
    assert [error["reason"] for error in run.of("node_error")] == ([reason] if reason else []), run.error
    assert len(run.of("model_usage")) == (2 if reason in ("model_unavailable", "model_rate_limited") else 1), run.error


@pytest.mark.parametrize(
    ("name", "status", "error", "reason"),
    [
        ("anthropic", 529, {"type": "overloaded_error"}, "model_unavailable"),
        ("anthropic", 402, {"type": "billing_error"}, "model_no_quota"),
        (
            "anthropic",
            400,
            {"type": "invalid_request_error", "message": "Your credit balance is too low"},
            "model_no_quota",
        ),
        ("ollama", 402, {"message": "Insufficient Balance"}, "model_no_quota"),
        ("azure", 400, {"code": "content_filter"}, "model_refused"),
        (
            "gemini",
            400,
            {
                "code": 400,
                "status": "INVALID_ARGUMENT",
                "message": "API key not valid. Please pass a valid API key.",
                "details": [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}],
            },
            "model_bad_key",
        ),
    ],
)
async def test_a_fault_with_an_unusual_status_is_understood(run_flow, settings, name, status, error, reason):
    run = await answered(run_flow, settings, name, json.dumps({"error": error}), status)
    assert run.of("node_error")[0]["reason"] == reason, run.error


async def test_googles_delay_is_read_from_the_body(run_flow, settings):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34.5s"}]
    body = json.dumps({"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": details}})
    assert (await answered(run_flow, settings, "gemini", body, 429)).of("node_error")[0]["retryAfter"] == 34.5


@pytest.mark.parametrize("form", ["milliseconds", "date"])
async def test_each_form_of_retry_after_is_read(run_flow, settings, form):
    date = formatdate(time.time() + 3000, usegmt=True)
    headers = {
        "milliseconds": {"retry-after-ms": "3000000"},
        "date": {"Retry-After": date},
    }
    async with model_server(Fault(429, headers=headers[form])) as server:
        await set_up(settings, "azure", server.origin)
        run = await run_flow(chain(node("it", "llm_completion", prompt="Hi", model=ONCE)), {})
    assert 2500 < run.of("node_error")[0]["retryAfter"] <= 3000


async def test_tokens_that_are_read_from_a_cache_or_written_to_it_have_their_own_prices(run_flow, settings):
    async def cost(**counts):
        usage = {"input_tokens": 0, "output_tokens": 1} | counts
        [used] = (await answered(run_flow, settings, "anthropic", anthropic(stops("end_turn"), usage=usage))).of(
            "model_usage"
        )
        assert used["usage"]["prompt_tokens"] == 10_000
        return used["cost"]

    read, plain = await cost(cache_read_input_tokens=10_000), await cost(input_tokens=10_000)
    assert read < plain < await cost(cache_creation_input_tokens=10_000)


@pytest.mark.parametrize("name", ["anthropic", "gemini", "bedrock", "ollama"])
async def test_a_parameter_of_the_providers_own_reaches_it(run_flow, settings, name):
    async with model_server("Hello", wire=CASES[name].wire()) as server:
        await set_up(settings, name, server.origin)
        model = {"model": "gemini-2.5-flash" if name == "gemini" else "auto", "parameters": {"top_k": 4321}}
        await run_flow(chain(node("it", "llm_completion", prompt="Hi", model=model)), {})
    assert "4321" in json.dumps(server.requests[0].body)


@pytest.mark.parametrize("name", ["ollama", "anthropic", "gemini"])
async def test_a_redirect_is_neither_followed_nor_retried(run_flow, settings, name):
    async with model_server(Fault(307, headers={"Location": "/elsewhere"}), wire=CASES[name].wire()) as server:
        await set_up(settings, name, server.origin)
        run = await run_flow(chain(node("it", "llm_completion", prompt="Hi")), {})
    assert "redirect (HTTP 307), which is not followed" in run.error and len(server.requests) == 1
