from opentelemetry.sdk.resources import Resource
from opentelemetry.trace import StatusCode

from sealflow.service.telemetry.spans import _RunSpans
from tests.support.flows import chain, node
from tests.support.stand_ins.knowledge import embedding_server
from tests.support.stand_ins.models import Fault, model_server
from tests.support.stand_ins.providers import GenerateContent, set_up


async def test_a_models_span_has_the_conventions_names_and_shows_a_failure(app, run_flow, settings):
    busy = Fault(503, headers={"Retry-After-Ms": "1"})
    async with model_server(busy, "Hi", wire=GenerateContent()) as models, embedding_server() as embedder:
        await set_up(settings, "gemini", models.origin)
        await settings(**embedder.settings)
        model = {"model": "gemini-flash-latest", "retries": {"initialRetryDelay": 0}}
        run = await run_flow(chain(node("ask", "llm_completion", prompt="Hi", model=model), node("embed", "embedding")))
    spans = _RunSpans(await app.runtime.services.runs.get("default", run.id), Resource.create())
    told = [
        (span.name, about["gen_ai.provider.name"], about.get("gen_ai.response.model"), span.status.status_code)
        for span in map(spans.follow, run.events)
        if span and "gen_ai.provider.name" in (about := span.attributes)
    ]
    assert told == [
        ("chat gemini-flash-latest", "gcp.gemini", None, StatusCode.ERROR),
        ("chat gemini-flash-latest", "gcp.gemini", "gemini-3.8-flash", StatusCode.UNSET),
        ("embeddings text-embedding-3-small", "openai", "text-embedding-3-small", StatusCode.UNSET),
    ]
