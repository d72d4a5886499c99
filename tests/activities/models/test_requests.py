"""What is sent to a model, and what is made of replies as servers really give them."""

import json

import pytest

from sealflow import tool
from sealflow.activities.model_messages import Earlier, Prompt, Said
from sealflow.activities.models.endpoints import _base_url, _usual_api
from sealflow.activities.models.providers import providers
from sealflow.activities.models.references import ModelRef
from sealflow.activities.models.trimming import without_oldest_turns
from tests.support.flows import chain, node
from tests.support.nodes import output_of
from tests.support.stand_ins.models import ChatCompletions, Fault, Turn, calls, default_model, model_server, sse
from tests.support.stand_ins.providers import AnthropicMessages, Responses, set_up
from tests.support.stand_ins.services import recording

PIXELS = "iVBORw0KGgo="
TUNING = {"temperature", "max_tokens", "max_completion_tokens", "max_output_tokens"}


@tool
def shelf_count(sku: str) -> str:
    return f"count of {sku}"


@tool
def shelf_photo() -> dict:
    blocks = [
        {"type": kind, "data": PIXELS, "mimeType": mime}
        for kind, mime in (("image", "image/png"), ("audio", "audio/wav"))
    ]
    return {"content": "Shelf 7", "attachments": blocks}


def agent(*tools, **data):
    return chain(node("it", "model", prompt="Stock?", tools=list(tools or ["shelf_count"]), **data))


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("llm_completion", {"prompt": "Hi"}),
        ("openagentic_chat", {"prompt": "Hi"}),
        ("aggregate", {"prompt": "Hi", "items": [1]}),
        ("llm_router", {"prompt": "Hi", "routes": [{"name": "a"}, {"name": "b"}]}),
        ("guardrails", {"checks": ["pii"]}),
    ],
)
async def test_no_temperature_or_cap_is_sent_unasked(run_flow, settings, kind, data):
    async with default_model(settings, '{"route": "a", "pii": false}') as server:
        await run_flow(chain(node("it", kind, **data)), {"text": "Hello"})
    assert not server.requests[0].body.keys() & TUNING


async def test_under_a_budget_the_reservation_is_the_cap(run_flow, settings):
    models = ("auto", {"parameters": {"max_completion_tokens": 50}})
    nodes = [node(f"ask{at}", "llm_completion", prompt="Hi", model=model) for at, model in enumerate(models)]
    async with default_model(settings, "Hello") as server:
        await run_flow(chain(*nodes, settings={"budget": {"maxTokens": 100_000}}), {})
    assert [request.body["max_completion_tokens"] for request in server.requests] == [8192, 50]


@pytest.mark.parametrize("name", ["gpt-5.6-sol", "gpt-6.2-sol"])
async def test_a_model_that_takes_tools_only_through_responses_gets_them_there_and_stores_nothing(
    run_flow, settings, name
):
    async with model_server(calls(shelf_count={"sku": "A"}), "Three", wire=Responses()) as server:
        await settings(**server.settings | {"SEALFLOW_MODEL": f"openai:{name}"})
        run = await run_flow(agent(model={"parameters": {"reasoning_effort": "low"}}), {})
    assert run.output["content"] == "Three", run.error
    for request in server.requests:
        assert (request.path, request.body["store"], request.body["reasoning"]["effort"]) == (
            "/v1/responses",
            False,
            "low",
        )
    assert "count of A" in json.dumps(server.requests[1].body["input"])


async def test_a_gateway_is_asked_for_such_a_model_as_for_any_other(run_flow):
    async with model_server("Three") as server:
        run = await run_flow(agent(model={"model": "gpt-6.2-sol", "url": server.url}), {})
    assert (run.status, server.requests[0].path) == ("completed", "/v1/chat/completions")


@pytest.mark.parametrize(
    ("url", "parameters", "api"),
    [
        ("https://api.openai.com/v1", {"temperature": 0}, "responses"),
        ("https://eu.api.openai.com/v1", {}, "responses"),
        ("https://api.openai.com/v1", {"seed": 1}, "chat_completions"),
        ("https://api.openai.com.example/v1", {}, "chat_completions"),
    ],
)
def test_responses_is_the_usual_api_at_openais_own_address(url, parameters, api):
    assert _usual_api(ModelRef(parameters=parameters), "gpt-4.1", url) == api


@pytest.mark.parametrize(
    ("host", "url"),
    [("0.0.0.0", "http://0.0.0.0:11434/v1"), ("box:80", "http://box:80/v1"), ("https://box", "https://box/v1")],
)
def test_a_bare_ollama_host_has_ollamas_port(host, url):
    assert _base_url(providers()["ollama"], host, whole=False) == url


DEPLOYED = "/openai/deployments/prod-chat/chat/completions?api-version="


@pytest.mark.parametrize(
    ("written", "more", "called"),
    [
        ("/", {}, DEPLOYED + "2025-04-01-preview"),
        ("/openai", {"apiVersion": "2024-10-21"}, DEPLOYED + "2024-10-21"),
        (DEPLOYED + "2025-01-01-preview", {}, DEPLOYED + "2025-01-01-preview"),
        ("/openai/v1/", {"apiVersion": "2024-10-21"}, "/openai/v1/chat/completions"),
        ("/openai/v1/responses", {"api": "responses"}, "/openai/v1/responses"),
        ("", {"api": "responses", "apiVersion": "2024-10-21"}, "/openai/responses?api-version=2025-04-01-preview"),
    ],
)
async def test_azure_takes_each_form_of_its_address_and_sends_an_effort_to_any_deployment(
    run_flow, written, more, called
):
    async with model_server("Hello", wire=Responses() if "api" in more else None) as server:
        model = {"model": "azure:prod-chat", "url": server.origin + written, "apiKey": "a-long-key", **more}
        await output_of(run_flow, "reasoning", {}, prompt="Hi", model=model)
    [request] = server.requests
    assert (request.path, request.headers["api-key"], request.body["model"]) == (called, "a-long-key", "prod-chat")
    assert (request.body.get("reasoning_effort") or request.body["reasoning"]["effort"]) == "medium"


class Pieces(ChatCompletions):
    """Streams these pieces of tool calls at first, each as `(index, id, name, arguments)`."""

    def __init__(self, pieces):
        self.pieces = pieces

    async def stream(self, turn, request):
        for index, call_id, name, arguments in () if request.number else self.pieces:
            call = {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}
            yield sse(
                {"id": "c", "model": "m", "created": 1, "choices": [{"index": 0, "delta": {"tool_calls": [call]}}]}
            )
        async for data in super().stream(turn, request):
            yield data


N, HEAD, A, B = "shelf_count", '{"sku": ', '"A"}', '"B"}'
STREAMS = {
    "one index": [(0, "a", N, HEAD), (0, None, None, A), (0, "b", N, HEAD), (0, None, None, B)],
    "no index": [(None, "a", N, HEAD), (None, "", None, A), (None, "b", N, HEAD), (None, "", None, B)],
    "one index, interleaved": [(0, "a", N, HEAD), (0, "b", N, HEAD), (0, "a", None, A), (0, "b", None, B)],
    "interleaved": [(0, "a", N, HEAD), (1, "b", N, HEAD), (0, None, None, A), (1, None, None, B)],
    "no ids": [(0, None, N, HEAD + A), (0, None, N, HEAD + B)],
    "empty ids and names": [(0, "", N, ""), (0, "", "", HEAD + A), (1, "", N, ""), (1, "", "", HEAD + B)],
    "an index from 1": [(1, "a", N, ""), (1, None, None, HEAD + A), (2, "b", N, ""), (2, None, None, HEAD + B)],
    "one id": [(0, "a", N, HEAD + A), (1, "a", N, HEAD + B)],
    "an id on each piece": [(0, "a", N, HEAD), (0, "b", None, A), (1, "c", N, HEAD), (1, "d", None, B)],
    "the name on each piece": [(0, "a", N, HEAD), (0, None, N, A), (1, "b", N, HEAD), (1, "b", N, B)],
}


@pytest.mark.parametrize("name", STREAMS)
async def test_parallel_calls_are_told_apart(run_flow, name):
    async with model_server("", "Done", wire=Pieces(STREAMS[name])) as server:
        run = await run_flow(agent(model={"model": "m", "url": server.url}), {})
    assert server.requests[1].tool_results == ["count of A", "count of B"], run.error
    assert len({call["id"] for call in server.requests[1].body["messages"][1]["tool_calls"]}) == 2


async def test_no_json_is_taken_from_a_thought_and_viewers_are_given_the_answer_anew(run_flow, settings):
    async with default_model(settings, 'A guess is {"refund": true}.</think>\n{"refund": false}'):
        run = await run_flow(chain(node("it", "structured_output", prompt="Hi", schema={"type": "object"})), {})
    assert run.output["output"] == {"refund": False}
    last = max(event["attempt"] for event in run.of("node_stream"))
    assert [event["delta"] for event in run.of("node_stream") if event["attempt"] == last] == ['{"refund": false}']


@pytest.mark.parametrize("name", ["ollama", "anthropic"])
async def test_a_tools_image_reaches_the_model_as_an_image(run_flow, settings, name):
    async with model_server(
        calls(shelf_photo={}), "Pens", wire=AnthropicMessages() if name == "anthropic" else None
    ) as server:
        await set_up(settings, name, server.origin)
        assert (await run_flow(agent("shelf_photo"), {})).status == "completed"
    sent = json.dumps(server.requests[1].body)
    assert (sent.count(PIXELS), "Shelf 7" in sent) == (1, True)
    assert f'"data": "{PIXELS}"' in sent or f'"url": "data:image/png;base64,{PIXELS}"' in sent


async def test_anthropic_is_asked_to_cache_what_will_be_sent_again(run_flow, settings):
    async with model_server("Hello", wire=AnthropicMessages()) as server:
        await set_up(settings, "anthropic", server.origin)
        await run_flow(agent(systemPrompt="Be brief"), {})
        await output_of(run_flow, "llm_completion", {}, prompt="Hi", systemPrompt="Be brief")
        await run_flow(agent(systemPrompt="Be brief", model={"parameters": {"cache": False}}), {})
    marked = [
        [name for name, part in one.body.items() if "cache" in json.dumps([name, part])] for one in server.requests
    ]
    assert list(map(sorted, marked)) == [["messages", "system", "tools"], ["system"], []]


async def test_a_model_can_be_asked_without_a_stream(run_flow):
    def completion(finish, **message):
        choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", **message}}
        usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
        return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}

    call = {"id": "a", "type": "function", "function": {"name": N, "arguments": HEAD + A}}
    async with recording() as server:
        server.answers(completion("tool_calls", tool_calls=[call]), completion("stop", content="Hmm.</think>Three"))
        run = await run_flow(agent(model={"model": "m", "url": server.url, "stream": False}), {})
    assert (run.output["content"], run.output["usage"]["total_tokens"]) == ("Three", 20)
    assert [event["delta"] for event in run.of("node_stream")] == ["Three"]
    assert not any(request.json.get("stream") or "stream_options" in request.json for request in server.requests)


@pytest.mark.parametrize(
    "overflow",
    [
        Fault(400, "This model's maximum context length is 4096 tokens.", code="context_length_exceeded"),
        Fault(400, "request (710 tokens) exceeds the available context size (512 tokens), try increasing it"),
        Turn("about", finish="length"),
    ],
    ids=["OpenAI", "llama.cpp", "in the reply"],
)
async def test_a_chat_that_outgrows_the_window_loses_its_oldest_turns(api, settings, overflow):
    def answer(request):
        if len(request.texts) > 6:
            return overflow
        return Turn(f"about {request.texts[-1]}")

    async with default_model(settings, answer) as server:
        ask = node("it", "model", systemPrompt="Be brief", prompt="{{trigger.message}}", historyTurns=10)
        path = f"/api/workflows/{await api.save(chain(ask))}/chat"
        for message in "abcde":
            turn = await api.ok("POST", path, {"message": message, "conversation_id": "c"})
    assert turn["status"] == "completed"
    assert server.requests[-1].texts == ["Be brief", "d", "about d", "e"]


@pytest.mark.parametrize("latest", [Said, Earlier])
def test_trimming_never_drops_the_instructions_or_the_latest_message(latest):
    earlier = [Earlier(role, str(number)) for number in range(5) for role in ("user", "assistant")]
    prompt = Prompt([Said("system", "Be brief"), *earlier, latest("user", "Now")])
    while shorter := without_oldest_turns(prompt):
        assert (len(shorter.messages) < len(prompt.messages), shorter.messages[1].role) == (True, "user")
        prompt = shorter
    assert [message.content for message in prompt.messages] == ["Be brief", "Now"]
