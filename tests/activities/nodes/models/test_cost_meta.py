import pytest

from tests.support.stand_ins.models import model_server


@pytest.mark.parametrize("kind", ["llm_completion", "openagentic_chat", "agent_single"])
async def test_an_output_says_what_its_model_used(tenant, settings, kind):
    async with model_server("Paris.") as model:
        await settings(**model.settings)
        run = await tenant.run_node(kind, prompt="The capital?")
    (used,) = run.of("model_usage")
    assert run.output["_costMeta"] == {
        "tokens": used["usage"]["total_tokens"],
        "promptTokens": used["usage"]["prompt_tokens"],
        "completionTokens": used["usage"]["completion_tokens"],
        "cost": used["cost"],
        "model": used["model"],
    }
