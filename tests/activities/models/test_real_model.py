"""A real language model, behind llama.cpp's server."""

from typing import Literal

import pytest

from sealflow import tool
from tests.support.flows import chain, node
from tests.support.servers.small_model import small_model

pytestmark = pytest.mark.timeout(1200)


@tool
def population(city: Literal["Paris"]) -> int:
    return 2_100_000


@pytest.fixture(scope="module")
async def url():
    async with small_model() as url:
        yield url


@pytest.fixture
def ask(run_flow, url):
    def ask(kind, prompt="What is the capital of France?", *, stream=True, **data):
        model = {"model": "smollm2", "url": url, "stream": stream}
        return run_flow(chain(node("ask", kind, prompt=prompt, model=model, temperature=0, **data)), {})

    return ask


async def test_it_streams_its_answer_and_can_be_cut_off(ask):
    run, cut = await ask("llm_completion", maxTokens=200), await ask("llm_completion", maxTokens=2)
    assert "Paris" in run.output["content"] == "".join(event["delta"] for event in run.of("node_stream"))
    assert run.output["usage"]["completion_tokens"] > 1
    assert cut.of("node_error")[0]["reason"] == "model_cut_off"


@pytest.mark.parametrize("stream", [True, False])
async def test_it_calls_a_tool_and_answers_with_the_result(ask, stream):
    run = await ask("model", "How many people live in Paris?", tools=["population"], stream=stream)
    assert [event["metadata"]["arguments"] for event in run.of("tool.execution")] == [{"city": "Paris"}], run.error
    assert "2100000" in run.output["content"]


async def test_it_gives_json_that_fits_a_schema(ask):
    schema = {"type": "object", "properties": {"capital": {"type": "string"}}, "required": ["capital"]}
    assert (await ask("structured_output", schema=schema)).output["output"] == {"capital": "Paris"}
