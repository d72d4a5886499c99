"""Each provider, against a local server that speaks its wire format."""

import json

import pytest

from sealflow import tool
from tests.support.flows import chain, node
from tests.support.nodes import error_of, output_of
from tests.support.stand_ins.models import KEY, ChatCompletions, Fault, Turn, model_server
from tests.support.stand_ins.providers import (
    CASES,
    SIGNATURE,
    AnthropicMessages,
    Responses,
    set_up,
)


@tool
def provider_stock(item: str) -> str:
    return f"three {item}s"


@pytest.mark.parametrize("name", CASES)
async def test_an_agent_thinks_calls_a_tool_and_streams_its_answer(run_flow, settings, name):
    case, thinking = CASES[name], Turn(calls=[("provider_stock", {"item": "pen"})], thinking="Check first")
    async with model_server(thinking, "We have three", wire=case.wire()) as server:
        await set_up(settings, name, server.origin)
        run = await run_flow(chain(node("it", "agent_single", task="Pens?", tools=["provider_stock"])), {})
    assert run.status == "completed", run.error
    assert "".join(event["delta"] for event in run.of("node_stream")) == run.output["content"] == "We have three"
    first, second = server.requests
    assert case.path in first.path and KEY in first.headers.get(case.header, first.headers.get("Authorization"))
    assert "three pens" in json.dumps(second.body)
    assert case.wire is ChatCompletions or SIGNATURE in json.dumps(second.body)
    for used in run.of("model_usage"):
        assert (used["provider"], used["usage"]["total_tokens"], used["cost"] is None) == (name, 10, name == "ollama")


@pytest.mark.parametrize("name", CASES)
async def test_its_faults_are_told_apart_and_its_library_retries_nothing(run_flow, settings, name):
    expected = [
        (Fault(401), "model_bad_key"),
        (Fault(400), "model_rejected"),
        (Fault(429, headers={"Retry-After": "7"}), "model_rate_limited"),
        (Fault(503), "model_unavailable"),
        (Turn("Half", finish=None), "model_unavailable"),
        (Turn("Long", finish="length"), "model_cut_off"),
        (Turn(finish="refusal"), "model_refused"),
    ]
    once = chain(node("it", "llm_completion", prompt="Hi", model={"retries": {"maxAttempts": 0}}))
    async with model_server(*(step for step, _ in expected), wire=CASES[name].wire()) as server:
        await set_up(settings, name, server.origin)
        errors = [(await run_flow(once, {})).of("node_error")[0] for _ in expected]
    assert [error["reason"] for error in errors] == [reason for _, reason in expected]
    assert (len(server.requests), errors[2]["retryAfter"]) == (len(expected), 7)


@pytest.mark.parametrize(
    ("kind", "name", "shown"), [("azure_ai", "azure", "azure_openai"), ("vertex",) * 3, ("bedrock",) * 3]
)
async def test_a_providers_own_node_uses_it_whatever_the_default_is(run_flow, settings, kind, name, shown):
    async with model_server("Hello", wire=CASES[name].wire()) as server:
        await set_up(settings, name, server.origin)
        await settings(SEALFLOW_MODEL="anthropic:another")
        output = await output_of(run_flow, kind, {}, prompt="Hi", model=CASES[name].model)
        assert f"{name}:name" in await error_of(run_flow, kind, {}, prompt="Hi")
    assert (output["content"], output["provider"]) == ("Hello", shown)


async def test_anthropic_gets_room_for_its_thoughts(run_flow, settings):
    async with model_server(Turn("42", thinking="Hmm"), wire=AnthropicMessages()) as server:
        await set_up(settings, "anthropic", server.origin)
        output = await output_of(run_flow, "reasoning", {}, prompt="Hi", model="claude-haiku-4-5", maxTokens=8192)
    body = server.requests[0].body
    assert (output["thinking"], body["max_tokens"] - body["thinking"]["budget_tokens"]) == ("Hmm", 8192)


@pytest.mark.parametrize("name", ["anthropic", "gemini", "azure"])
async def test_no_provider_sends_the_operators_key_to_a_flows_url(run_flow, settings, monkeypatch, name):
    case = CASES[name]
    monkeypatch.setenv(case.key_variable, KEY)
    async with model_server("Hello", wire=case.wire()) as server:
        await set_up(settings, name, server.origin)
        aimed = {"provider": name, "model": case.model, "url": server.origin}
        await output_of(run_flow, "llm_completion", {}, prompt="Hi", model=aimed)
        await settings(SEALFLOW_ALLOW_HOSTS="")
        elsewhere = aimed | {"url": server.origin.replace("127.0.0.1", "localhost")}
        assert "outbound guard" in await error_of(run_flow, "llm_completion", {}, prompt="Hi", model=elsewhere)
    [request] = server.requests
    assert KEY not in str([dict(request.headers), request.path])


async def test_the_responses_api_streams_too(run_flow):
    async with model_server("Hello there", wire=Responses()) as server:
        model = {"model": "small", "url": server.url, "api": "responses"}
        output = await output_of(run_flow, "llm_completion", {}, prompt="Hi", model=model)
    assert (output["content"], output["usage"]["total_tokens"]) == ("Hello there", 10)
    assert server.requests[0].path == "/v1/responses"
