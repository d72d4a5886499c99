"""No model's text reaches the person in a conversation while something can still refuse it."""

import asyncio
import json

import pytest

from tests.support.flows import chain, flow, node
from tests.support.people import new_tenant
from tests.support.runs import eventually
from tests.support.stand_ins.models import Turn, default_model

DRAFT = Turn("Write to ann@example.com about it", pause=0.06)
MODEL = node("model", "llm_completion", prompt="{{trigger.message}}")
END = node("end", "end", reply="{{steps.model.output}}")
GUARD = node("guard", "guardrails", checks=["pii"])
LATE_CHECK = [node("slow", "wait", duration=600, unit="ms"), node("read", "parse_json", input="{{trigger.message}}")]
REFUSING = {
    "between the model and the end": (chain(MODEL, GUARD, END), DRAFT),
    "beside the end": (flow([MODEL, GUARD, END], "start>model model>end model>guard"), DRAFT),
    "on a branch of its own": (
        flow([MODEL, END, *LATE_CHECK, node("later", "end")], "start>model model>end start>slow slow>read read>later"),
        DRAFT,
    ),
    "that has failed already": (flow([MODEL, END, LATE_CHECK[1]], "start>read start>model model>end"), DRAFT),
    "within an agent": (chain(node("model", "agent_single", task="Help"), END), Turn("I am sorry, no", pause=0.06)),
    "within a team": (chain(node("model", "multi_agent", agents=[{"task": "Help"}]), END), DRAFT),
}


@pytest.fixture
def api(api):
    return new_tenant(api)


@pytest.mark.parametrize("where", REFUSING)
async def test_no_route_streams_a_draft_that_a_check_refuses(api, settings, where):
    definition, draft = REFUSING[where]
    flow_id = await api.save(definition)
    asked = {"model": flow_id, "messages": [{"role": "user", "content": "hi"}], "stream": True}
    async with default_model(settings, draft) as server:
        chat, completion = await asyncio.gather(
            api.send("POST", f"/api/workflows/{flow_id}/chat", {"message": "hi"}, {"Accept": "text/event-stream"}),
            api.send("POST", "/v1/chat/completions", asked),
        )
    assert len(server.requests) == 2
    assert (b"event: delta" in chat.body, b'"status":"failed"' in chat.body) == (False, True)
    assert (completion.body.count(b'"content"'), b"is failed" in completion.body) == (1, True)


CHOICE = node("choice", "condition", condition="true")
PASSING = {
    "a branch that was not taken": flow(
        [CHOICE, MODEL, END, node("other", "end", reply="no")],
        "start>choice choice>model@true choice>other@false model>end",
    ),
    "an error edge": flow([MODEL, END, node("sorry", "end", reply="no")], "start>model model>end model>sorry@error"),
    "an agent": chain(node("model", "agent_single", task="Help"), END),
    "no end": chain(MODEL),
}


@pytest.mark.parametrize("case", PASSING)
async def test_text_that_nothing_can_refuse_comes_while_the_model_still_writes(api, settings, case):
    flow_id, pieces = await api.save(PASSING[case]), []

    class Unfinished(Turn):
        async def pieces(self):
            yield "The first half of it, "
            await eventually(lambda: pieces)
            yield "and the second."

    path, headers = f"/api/workflows/{flow_id}/chat", {"Accept": "text/event-stream"}
    async with default_model(settings, Unfinished()), api.open("POST", path, {"message": "hi"}, headers) as sent:
        async for line in sent.content:
            if line.startswith(b'data: {"text"'):
                pieces.append(json.loads(line[6:])["text"])
    assert "".join(pieces) == "The first half of it, and the second."
