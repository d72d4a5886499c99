import pytest

from tests.support.flows import chain, node
from tests.support.servers.small_model import small_model


@pytest.mark.timeout(1200)
async def test_a_real_model_streams_its_answer_and_can_be_cut_off(run_flow):
    def asking(url, **data):
        model = {"model": "smollm2", "url": url}
        return chain(
            node("ask", "llm_completion", prompt="What is the capital of {{land}}?", model=model, temperature=0, **data)
        )

    async with small_model() as url:
        run = await run_flow(asking(url, maxTokens=200), {"land": "France"})
        cut = await run_flow(asking(url, maxTokens=2), {"land": "France"})
    assert "Paris" in run.output["content"] == "".join(event["delta"] for event in run.of("node_stream"))
    assert run.output["usage"]["completion_tokens"] > 1
    assert cut.of("node_error")[0]["reason"] == "model_cut_off"
