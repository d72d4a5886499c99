import json

import pytest

from sealflow import InvalidFlow, load_flow, tool
from sealflow.activities.registry import DEFAULT
from sealflow.activities.registry.tools import Tool
from tests.support.runs import audited
from tests.support.shared import SHARED, needs_shared
from tests.support.stand_ins.models import Fault, calls, model_server

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def component(kind, name, **fields):
    return {"component_type": kind, "id": name, "name": name, **fields}


def titled(**schemas):
    return [schema | {"title": title} for title, schema in schemas.items()]


def llm(server, **fields):
    return component("VllmConfig", "llm", model_id="small", url=server.origin.removeprefix("http://"), **fields)


def agent(server, name, **fields):
    return component("Agent", name, **{"llm_config": llm(server), "system_prompt": f"You are {name}"} | fields)


@tool
def spec_read_file(size: int) -> str:
    return "x" * size


READ_FILE = component("ServerTool", "spec_read_file", inputs=titled(size=WHOLE), outputs=titled(text=TEXT))


@needs_shared
@pytest.mark.parametrize("request_type", ["other", "something new"])
async def test_the_order_support_agent_looks_the_order_up(run_flow, settings, monkeypatch, request_type):
    def lookup_order(order_id: str):
        return {"7812": "OUT_FOR_DELIVERY"}[order_id]

    monkeypatch.setitem(DEFAULT.tools, "lookup_order", Tool("lookup_order", "", lookup_order, "digest"))
    await settings(SEALFLOW_SECRET_AI_PROVIDER_CREDENTIAL="the-credential")
    steps = calls(lookup_order={"order_id": "7812"}), lambda request: f"It is {request.tool_results[0]}"
    async with model_server(*steps) as server:
        text = (SHARED / "seeds" / "order-support.json").read_text(encoding="utf-8")
        document = json.loads(text.replace("https://api.openai.com/v1/chat/completions", f"{server.origin}/chat"))
        run = await run_flow(document, {"request_type": request_type, "order_id": "7812", "request": "Where is 7812?"})
    assert run.output == {"response": "It is OUT_FOR_DELIVERY"}
    first = server.requests[0]
    assert (first.path, first.headers["Authorization"]) == ("/chat", "Bearer the-credential")
    assert (first.texts[1], first.body["temperature"]) == ("Where is 7812?", 0)


async def test_an_llm_node_gives_text_or_checked_values(run_flow, settings):
    await settings(SEALFLOW_SECRET_LLM_API_KEY="a-supplied-key")
    async with model_server("Plain", '{"age": "old"}', 'Here:\n```json\n{"name": "Ada", "age": 36}\n```') as server:
        config = llm(
            server,
            api_key={"$component_ref": "llm.api_key"},
            default_generation_parameters={"max_tokens": 9, "top_k": 3},
        )
        asking = component("LlmNode", "ask", llm_config=config, prompt_template="About {{who}}")
        text = await run_flow(asking, {"who": "{{who}}"})
        values = await run_flow(asking | {"outputs": titled(name=TEXT, age=WHOLE)}, {"who": "Ada"})
    assert (text.error, values.error) == (None, None)
    assert (text.output, values.output) == ({"generated_text": "Plain"}, {"name": "Ada", "age": 36})
    first = server.requests[0]
    assert (first.path, first.texts) == ("/v1/chat/completions", ["About {{who}}"])
    assert (first.body["max_tokens"], first.body["top_k"]) == (9, 3)
    assert first.headers["Authorization"] == "Bearer a-supplied-key" and b"a-supplied-key" not in text.trace
    assert "/age" in server.requests[2].texts[-1]


async def test_a_key_that_is_written_in_the_document_stays_out_of_the_trace(run_flow):
    async with model_server(lambda request: request.headers["Authorization"]) as server:
        run = await run_flow(llm(server, api_key="an-inline-key"), {"prompt": "Hello"})
    assert server.requests[0].headers["Authorization"] == "Bearer an-inline-key"
    assert run.status == "completed" and b"an-inline-key" not in run.trace


async def test_a_certificate_file_must_be_allowed(run_flow):
    async with model_server("Hello") as server:
        run = await run_flow(llm(server, ca_file="/etc/some-authority.pem"), {"prompt": "Hello"})
    assert "SEALFLOW_ALLOW_FILES" in run.error and not server.requests


async def test_a_configs_retry_policy_counts_the_tries(run_flow):
    async with model_server(Fault(500)) as server:
        config = llm(server, retry_policy={"max_attempts": 4, "initial_retry_delay": 0.001})
        run = await run_flow(config, {"prompt": "Hello"})
    assert (run.status, len(server.requests)) == ("failed", 5)


async def test_an_agent_asks_the_user_for_what_is_missing(app, api):
    async with model_server("How many?", lambda request: f'{{"count": {request.texts[-1]}}}') as server:
        run = await app.run(load_flow(agent(server, "clerk", outputs=titled(count=WHOLE))), {"message": "Tickets"})
        [question] = (await audited(app, run)).of("needs_input")
        path = f"/api/workflows/executions/{run.id}/data-requests/{question['requestId']}"
        await api.ok("POST", path, {"values": {"message": "3"}})
        await api.finished(run.id)
    assert (question["description"], (await audited(app, await app.get(run.id))).output) == ("How many?", {"count": 3})
    assert len(server.requests) == 2


async def test_a_client_tool_parks_the_agent_until_the_caller_answers(app, api):
    weather = component("ClientTool", "weather", inputs=titled(city=TEXT), outputs=titled(sky=TEXT))
    async with model_server(calls(weather={"city": "Oslo"}), lambda request: request.tool_results[0]) as server:
        run = await app.run(load_flow(agent(server, "guide", tools=[weather])), {"message": "Weather?"})
        [asked] = (await audited(app, run)).of("needs_input")
        path = f"/api/workflows/executions/{run.id}/data-requests/{asked['requestId']}"
        await api.ok("POST", path, {"values": {"sky": "grey"}})
        assert (await api.finished(run.id))["output"] == {"response": "grey"}
    assert (asked["arguments"], len(server.requests)) == ({"city": "Oslo"}, 2)


async def test_out_of_turns_it_takes_its_defaults_or_fails(run_flow, app):
    async with model_server(calls(spec_read_file={"size": 1})) as server:
        looping = agent(server, "loop", tools=[READ_FILE])
        failed = await run_flow(looping, {})
        assert len(server.requests) == app.runtime.services.limits.agent_turns
        defaulted = await run_flow(looping | {"outputs": titled(answer=TEXT | {"default": "none"})}, {})
    assert (failed.of("node_error")[0]["reason"], defaulted.output) == ("agent_turn_limit", {"answer": "none"})


async def test_a_specialised_agent_adds_instructions_and_tools(run_flow):
    async with model_server("Meow") as server:
        more = component(
            "AgentSpecializationParameters", "more", additional_instructions="On {{pet}}", additional_tools=[READ_FILE]
        )
        base = agent(server, "joker")
        run = await run_flow(
            component("SpecializedAgent", "s", agent=base, agent_specialization_parameters=more), {"pet": "cats"}
        )
    assert run.output == {"response": "Meow"}
    assert (server.requests[0].texts[0], server.requests[0].tools) == ("You are joker\n\nOn cats", ["spec_read_file"])


async def test_a_manager_hands_tasks_to_agents_and_flows(run_flow):
    start, end = (component(kind, kind, inputs=titled(n=WHOLE)) for kind in ("StartNode", "EndNode"))
    edge = component("ControlFlowEdge", "edge", from_node=start, to_node=end)
    echo = component("Flow", "echo", start_node=start, nodes=[start, end], control_flow_connections=[edge])
    steps = calls(ask_poet={"task": "Rhyme"}, echo={"n": 4}), "A rhyme", lambda request: " ".join(request.tool_results)
    async with model_server(*steps) as server:
        team = component(
            "ManagerWorkers", "t", group_manager=agent(server, "boss"), workers=[agent(server, "poet"), echo]
        )
        run = await run_flow(team, {"message": "Work"})
    assert run.output == {"response": 'A rhyme {"n":4}'}
    assert server.requests[1].texts == ["You are poet", "Rhyme"]


@pytest.mark.parametrize(
    ("handoff", "tools"),
    [("never", ["ask_b"]), (True, ["ask_b", "handoff_to_b"]), ("always", ["handoff_to_b"])],
)
async def test_a_swarm_calls_or_hands_over_as_its_mode_allows(run_flow, handoff, tools):
    async with model_server(calls(**{tools[-1]: {"task": "Help"}}), lambda request: request.texts[0]) as server:
        a, b = agent(server, "a"), agent(server, "b")
        swarm = component("Swarm", "swarm", first_agent=a, relationships=[[a, b], [b, a]], handoff=handoff)
        run = await run_flow(swarm, {"message": "Hello"})
    first, second = server.requests[:2]
    assert first.tools == tools
    if handoff == "never":
        assert (run.output["response"], second.texts[1:], second.tools) == ("You are a", ["Help"], [])
    else:
        assert (run.output["response"], second.texts[1]) == ("You are b", "Hello")


def test_a_manager_may_not_be_its_own_worker():
    boss = component("Agent", "boss", system_prompt="", llm_config=component("OpenAiConfig", "llm", model_id="m"))
    with pytest.raises(InvalidFlow, match="manager is not one"):
        load_flow(component("ManagerWorkers", "team", group_manager=boss, workers=[boss]))


async def test_long_messages_and_conversations_are_summarised(run_flow):
    read = calls(spec_read_file={"size": 500})
    async with model_server(read, "Many x", read, "More x", "So far", "Done") as server:
        transforms = [
            component("MessageSummarizationTransform", "m", llm=llm(server), max_message_size=100),
            component(
                "ConversationSummarizationTransform", "c", llm=llm(server), max_num_messages=4, min_num_messages=1
            ),
        ]
        run = await run_flow(agent(server, "reader", tools=[READ_FILE], transforms=transforms), {"message": "Read"})
    assert run.output == {"response": "Done"}
    assert server.requests[2].tool_results == ["Summary: Many x"]
    assert server.requests[5].texts[1:] == ["Summary: So far", None, "Summary: More x"]
