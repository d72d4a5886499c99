import asyncio
import json
from itertools import chain as joined

import openai
import pytest

from tests.support.flows import chain, node
from tests.support.people import new_tenant, signed_in
from tests.support.stand_ins.models import MODEL, Turn, model_server
from tests.support.triggers import reaches, replayed, says

NOTES = [{"name": "notes", "type": "list<string>"}]
REMEMBER = node(
    "keep", "variable_assignment", assignments=[{"variable": "notes", "operation": "append", "value": "{{message}}"}]
)


def notebook(*between):
    return chain(REMEMBER, *between, node("end", "end", reply="{{vars.notes}}"), chatVariables=NOTES)


@pytest.fixture
def api(api):
    return new_tenant(api)


async def say(api, flow, message, conversation="c", headers=None, **query):
    body = {"message": message, "conversation_id": conversation}
    return await api.ok("POST", f"/api/workflows/{flow}/chat", body, params=query, headers=headers)


async def notes_after(*arguments, **options):
    return json.loads((await say(*arguments, **options))["reply"])


def openai_client(api):
    return openai.AsyncOpenAI(base_url=f"{api.url}/v1", api_key=api.token, max_retries=0)


async def streamed(client, messages, **options):
    stream = await client.chat.completions.create(model="bot", messages=messages, stream=True, **options)
    return [chunk.choices[0].delta.content async for chunk in stream if chunk.choices[0].delta.content]


async def test_variables_last_from_turn_to_turn_and_stay_with_their_user_conversation_and_trial(app, api):
    flow = await api.save(notebook())
    ann, bob = await signed_in(api, "ann", "editor"), await signed_in(api, "bob", "runner")
    await say(ann, flow, "a1")
    assert await notes_after(bob, flow, "b1") == ["b1"]
    assert await notes_after(ann, flow, "other", "d") == ["other"]
    assert await notes_after(ann, flow, "tried", trial="true") == ["tried"]
    assert await notes_after(ann, flow, "guest", user="guest") == ["guest"]
    turn = await say(ann, flow, "a2")
    assert (turn["turn"], json.loads(turn["reply"])) == (2, ["a1", "a2"])
    start = (await replayed(app, api, turn["execution_id"]))[0]
    assert (start["variables"], [said["content"] for said in start["history"]]) == ({"notes": ["a1"]}, ["a1", '["a1"]'])
    assert (await bob.send("GET", f"/api/workflows/{flow}/conversations/d")).status == 404
    listed = (await ann.ok("GET", f"/api/workflows/{flow}/conversations"))["conversations"]
    assert [(one["conversation_id"], one["message"]) for one in listed] == [("c", "a2"), ("d", "other")]


async def test_turns_sent_at_once_run_one_after_another_and_a_repeat_is_not_another_turn(api):
    flow = await api.save(notebook(node("slow", "wait", duration=20, unit="ms")))
    turns = await asyncio.gather(
        *(say(api, flow, f"{n % 5}", headers={"Idempotency-Key": f"{n % 5}"}) for n in range(8))
    )
    in_order = sorted({turn["turn"]: turn for turn in turns}.values(), key=lambda turn: turn["turn"])
    said = [turn["message"] for turn in in_order]
    assert sorted(said) == list("01234")
    assert [json.loads(turn["reply"]) for turn in in_order] == [said[: n + 1] for n in range(5)]


async def test_the_context_and_the_variables_are_cleared_each_by_itself(app, api):
    flow = await api.save(notebook())
    path = f"/api/workflows/{flow}/conversations/c"
    await say(api, flow, "one")
    await api.ok("POST", f"{path}/clear", {"variables": False})
    second = await say(api, flow, "two")
    assert (second["reply"], (await replayed(app, api, second["execution_id"]))[0]["history"]) == ('["one","two"]', [])
    await api.ok("POST", f"{path}/clear", {"context": False})
    assert (await api.ok("GET", path))["conversation"]["variables"] == {"notes": []}
    third = await say(api, flow, "three")
    assert (third["reply"], len((await replayed(app, api, third["execution_id"]))[0]["history"])) == ('["three"]', 2)
    await api.ok("DELETE", path)
    assert (await say(api, flow, "anew"))["turn"] == 1


async def test_a_failed_turn_changes_nothing_and_a_retyped_variable_starts_again(api):
    flow = await api.save(notebook(node("read", "parse_json", input="{{trigger.message}}")))
    await say(api, flow, "[1]")
    assert (await say(api, flow, "not json"))["status"] == "failed"
    assert await notes_after(api, flow, "[2]") == ["[1]", "[2]"]
    retyped = says("{{vars.notes}}", chatVariables=[{"name": "notes", "type": "integer", "default": 5}])
    await api.ok("PUT", f"/api/workflows/{flow}", {"definition": retyped})
    assert await notes_after(api, flow, "again") == 5


async def test_no_turn_starts_while_the_last_waits_for_a_person(api):
    flow = await api.save(notebook(node("gate", "human_approval", approvers=["boss"])))
    turn = await say(api, flow, "one")
    await reaches(api, turn["execution_id"], "awaiting_approval")
    refused = await api.send("POST", f"/api/workflows/{flow}/chat", {"message": "two", "conversation_id": "c"})
    assert (turn["reply"], refused.status, turn["execution_id"] in refused.json["error"]) == (None, 409, True)


async def test_the_system_variables_name_the_conversation_the_user_and_the_flow_and_replay(app, api):
    names = ("conversation_id", "user_id", "user_name", "user_real_name", "agent_id", "agent_name")
    flow = await api.save(says("|".join(f"{{{{sys.{name}}}}}" for name in names)), "Helper")
    said = {"message": "hi", "conversation_id": "c", "user_name": "ann", "user_real_name": "Ann"}
    turn = await api.acting(user="u1").ok("POST", f"/api/workflows/{flow}/chat", said)
    assert turn["reply"] == f"c|u1|ann|Ann|{flow}|Helper"
    await replayed(app, api, turn["execution_id"])
    assert (await api.finished(await api.start(flow)))["output"]["reply"] == f"||||{flow}|Helper"


@pytest.mark.parametrize("named", [True, False], ids=["by id", "by transcript"])
async def test_the_openai_client_holds_two_streamed_conversations_that_share_no_variable(api, settings, named):
    model = node("model", "model", prompt="{{trigger.message}}", historyTurns=5)
    end = node("end", "end", reply="Bot: {{steps.model.output}} {{vars.notes}}")
    await api.save(chain(REMEMBER, model, end, chatVariables=NOTES), "Bot")

    async def converse(name):
        messages, replies = [{"role": "system", "content": "You are a chat client."}], []
        for number in (1, 2, 3):
            messages.append({"role": "user", "content": f"{name}{number}"})
            replies.append(await streamed(client, messages, metadata={"conversation_id": name} if named else {}))
            messages.append({"role": "assistant", "content": "".join(replies[-1])})
        return replies, messages

    async with model_server(Turn("noted, thank you", pause=0.06)) as server:
        await settings(**server.settings)
        async with openai_client(await signed_in(api, "ann", "runner")) as client:
            (a, transcript), (b, _) = await asyncio.gather(converse("a"), converse("b"))
            assert [one.id async for one in client.models.list()] == ["bot"]
            if not named:
                edited = [*transcript[:3], {"role": "user", "content": "edited"}]
                whole = await client.chat.completions.create(model="bot", messages=edited)
                assert whole.choices[0].message.content.endswith('["a1","edited"]')
    asked = [[said["content"] for said in sent.body["messages"] if said["role"] == "user"] for sent in server.requests]
    assert sorted(questions for questions in asked if len(questions) == 3) == [["a1", "a2", "a3"], ["b1", "b2", "b3"]]
    assert "".join(a[-1]) == 'Bot: noted, thank you ["a1","a2","a3"]'
    assert "".join(b[-1]) == 'Bot: noted, thank you ["b1","b2","b3"]'
    assert all(pieces[0].startswith("Bot: noted") and "[" not in pieces[0] for pieces in joined(a, b))


async def test_a_reply_is_not_streamed_past_a_node_that_may_still_refuse_it(api, settings):
    model = node("model", "llm_completion", prompt="{{message}}")
    check = node("check", "parse_json", input="{{content}}")
    flow = await api.save(chain(model, check, node("end", "end", reply="{{steps.model.output}}")), "Bot")
    async with model_server("unchecked words") as server:
        await settings(**server.settings)
        sent = await api.send("POST", f"/api/workflows/{flow}/chat", {"message": "hi"}, {"Accept": "text/event-stream"})
        assert (b"event: delta" in sent.body, b'"status":"failed"' in sent.body) == (False, True)
        async with openai_client(await signed_in(api, "ann", "runner")) as client:
            with pytest.raises(openai.APIError, match="is failed"):
                await streamed(client, [{"role": "user", "content": "hi"}])


async def test_a_model_that_is_tried_again_restarts_the_streamed_reply(api, settings):
    model = node("model", "llm_completion", prompt="{{message}}", retryPolicy={"maxRetries": 1, "delayMs": 0})
    flow = await api.save(chain(model, node("end", "end", outputs={"said": "{{model.content}}"}, reply="{{said}}")))
    async with model_server(Turn("broken off", finish=None, pause=0.06), "the whole answer") as server:
        await settings(**server.settings)
        sent = await api.send("POST", f"/api/workflows/{flow}/chat", {"message": "hi"}, {"Accept": "text/event-stream"})
    *pieces, done = [json.loads(line[6:]) for line in sent.body.splitlines() if line.startswith(b"data: ")]
    (restart,) = [index for index, piece in enumerate(pieces) if piece["restarts"]]
    assert "".join(piece["text"] for piece in pieces[restart:]) == done["reply"] == "the whole answer"


async def test_an_agent_without_inputs_hears_each_message_once_after_the_history(api):
    async with model_server("first answer", "second answer") as server:
        model = {
            "component_type": "OpenAiCompatibleConfig",
            "id": "m",
            "name": "m",
            "model_id": MODEL,
            "url": server.url,
        }
        agent = {"component_type": "Agent", "id": "a", "name": "a", "system_prompt": "Be brief.", "llm_config": model}
        flow = await api.save(agent)
        replies = [(await say(api, flow, message))["reply"] for message in ("one", "two")]
    assert replies == ["first answer", "second answer"]
    assert [said["content"] for said in server.requests[-1].body["messages"][1:]] == ["one", "first answer", "two"]
