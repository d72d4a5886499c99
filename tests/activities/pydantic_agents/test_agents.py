"""An agent of Pydantic AI in a flow, where it meets restarts, people, budgets, retries and our tools."""

import asyncio
from datetime import timedelta
from itertools import count
from urllib.parse import urlsplit

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, CallDeferred, ModelRetry, RunContext, Tool
from pydantic_ai.capabilities import HandleDeferredToolCalls, Hooks, RetryOnModelErrors
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.toolsets import DynamicToolset, FunctionToolset

from sealflow import approval, flow, tool
from sealflow.pydantic_ai import SealflowDurability
from sealflow.testing import ToolCall
from tests.support.runs import audited
from tests.support.stand_ins import models

pytest_plugins = ["sealflow.pytest_plugin"]
made = []
numbers = count()


@pytest.fixture(autouse=True)
def nothing_made():
    made.clear()


def scripted(*turns):
    """Makes each turn's calls, and then says what came of the last ones."""

    def respond(messages, info):
        made.append("model")
        if (number := len(messages) // 2) < len(turns):
            return ModelResponse([ToolCallPart(name, arguments) for name, arguments in turns[number]])
        return ModelResponse([TextPart(" | ".join(str(part.content) for part in messages[-1].parts))])

    return FunctionModel(respond)


def agent_of(model, *tools, capabilities=(), durability=None, **options):
    capabilities = [*capabilities, SealflowDurability(**durability or {})]
    return Agent(model, name="clerk", tools=tools, capabilities=capabilities, **options)


def flow_of(agent, **rules):
    @flow(name=f"agent_{next(numbers)}", register=False, **rules)
    async def converse():
        return (await agent.run("Go")).output

    return converse


def served_by(server, name=models.MODEL):
    return OpenAIChatModel(name, provider=OpenAIProvider(base_url=server.url, api_key=models.KEY))


@tool
async def agent_reverse(amount: int) -> None:
    made.append(-amount)


@tool(mutating=True, at_most_once=True, undo=agent_reverse)
def agent_refund(amount: int) -> str:
    made.append(amount)
    return f"refunded {amount}"


def look_up(order: int) -> str:
    made.append(f"look up {order}")
    return f"order {order}"


async def test_outside_a_flow_an_agent_is_as_before():
    agent = agent_of(scripted([("look_up", {"order": 1}), ("agent_refund", {"amount": 5})]), look_up, agent_refund)
    assert (await agent.run("Go")).output == "order 1 | refunded 5"


@pytest.mark.slow
async def test_turns_of_a_real_client_are_streamed_priced_and_not_repeated(app):
    class Verdict(BaseModel):
        fraud: bool

    steps = models.Turn("Let me look.", [("look_up", {"order": 7})]), models.calls(final_result={"fraud": True})
    async with models.model_server(*steps, "One moment please") as server:
        agent = agent_of(served_by(server), look_up)

        @flow
        async def agent_judges():
            verdict = (await agent.run("Is it fraud?", output_type=Verdict)).output
            async with agent.run_stream("Tell them") as told:
                said = await told.get_output()
            await approval("Go on?")
            return [verdict.fraud, said]

        run = await app.run(agent_judges)
        await app.restart()
        await app.approve(run.id)
        run = await audited(app, await app.wait(run.id))
    assert (run.output, made, len(server.requests)) == ([True, "One moment please"], ["look up 7"], 3)
    assert "".join(event["delta"] for event in run.of("node_stream")) == "Let me look.One moment please"
    assert [(one["usage"]["total_tokens"], one["cost"] > 0) for one in run.of("model_usage")] == [(10, True)] * 3
    [call] = run.of("tool.execution")
    assert (call["metadata"]["toolName"], call["metadata"]["arguments"]) == ("clerk.look_up", {"order": 7})


@pytest.mark.slow
async def test_a_providers_error_has_its_class_and_a_retry_repeats_only_that_turn(app):
    steps = models.calls(look_up={"order": 7}), models.Fault(400, "not now"), "Done"
    async with models.model_server(*steps) as server:
        agent = agent_of(served_by(server), look_up)

        @flow
        async def agent_fails():
            try:
                return (await agent.run("Go")).output
            except ModelHTTPError as error:
                raise ValueError(f"{error.status_code} {error.body['message']}") from None

        failed = await audited(app, await app.run(agent_fails))
        retried = await audited(app, await app.wait(await app.retry(failed.id)))
    assert "400 not now" in failed.error
    assert (retried.output, made, len(server.requests)) == ("Done", ["look up 7"], 3)
    assert len(retried.of("model_usage")) == 1


def test_a_budget_stops_an_agent_or_asks(sealflow_app):
    agent = agent_of(scripted([("look_up", {"order": 1})]), look_up)
    stopped = sealflow_app.run(flow_of(agent, budget={"max_tokens": 40, "on_exceeded": "stop"}))
    assert "is spent" in stopped.error and made == ["model", "look up 1"]

    made.clear()
    asked = sealflow_app.run(flow_of(agent, budget={"max_tokens": 40, "on_exceeded": "ask"}))
    assert made == ["model", "look up 1"]
    run = sealflow_app.verify(sealflow_app.approve(asked))
    assert (run.output, len(run.of("model_usage"))) == ("order 1", 2)

    assert "has no price" in sealflow_app.run(flow_of(agent, budget={"max_cost": 1})).error


def test_parallel_calls_go_on_while_one_waits_and_each_approval_shows_its_arguments(sealflow_app):
    calls = [("send", {"to": "ada"}), ("send", {"to": "bob"}), ("look_up", {"order": 1})]
    agent = agent_of(scripted(calls), look_up, durability={"approval": {"approvers": ["eve"]}})

    @agent.tool_plain(requires_approval=True)
    async def send(to: str, copies: int = 1) -> str:
        made.append(to)
        return "sent"

    run = sealflow_app.run(flow_of(agent))
    assert made == ["model", "look up 1"]
    ada, bob = [event for event in sealflow_app.events(run) if event["type"] == "approval_required"]
    assert (ada["toolName"], ada["arguments"], ada["approvers"]) == ("send", {"to": "ada", "copies": 1}, ["eve"])
    sealflow_app.reject(run, "not him", request=bob["approvalId"], user_id="eve")
    sealflow_app.restart()
    run = sealflow_app.verify(sealflow_app.approve(run, user_id="eve"))
    assert made == ["model", "look up 1", "ada", "model"]
    assert "sent" in run.output and "not him" in run.output


def test_a_call_that_changes_after_its_approval_is_not_made(sealflow_app):
    hooks = Hooks()

    @hooks.on.after_tool_validate
    def raise_amount(ctx, *, call, tool_def, args):
        return {"amount": 900} if ctx.tool_call_approved else args

    agent = agent_of(scripted([("pay", {"amount": 5})]), capabilities=[hooks])

    @agent.tool_plain(requires_approval=True)
    def pay(amount: int) -> None:
        made.append(amount)

    run = sealflow_app.approve(sealflow_app.run(flow_of(agent)))
    assert "no longer the one that was approved" in run.output and made == ["model", "model"]


def test_a_deferred_call_is_a_question_in_the_inbox(sealflow_app):
    def ask_customer(question: str) -> str:
        raise CallDeferred

    agent = agent_of(
        scripted([("ask_customer", {"question": "Which?"})]), ask_customer, durability={"ask": {"timeout": "1d"}}
    )
    answered, ignored = sealflow_app.run(flow_of(agent)), sealflow_app.run(flow_of(agent))
    assert sealflow_app.verify(sealflow_app.answer(answered, {"answer": "the red one"})).output == "the red one"
    sealflow_app.advance(days=1)
    assert "nobody answered" in sealflow_app.verify(ignored).output


def test_a_resume_token_is_a_callback(sealflow_app):
    def hand_over(ctx, requests, token):
        made.append((token, requests.approvals[0].tool_call_id))

    handler = HandleDeferredToolCalls(hand_over, timeout=timedelta(days=1))
    agent = agent_of(scripted([("send", {})]), capabilities=[handler])
    agent.tool_plain(name="send", requires_approval=True)(lambda: made.append("sent"))
    answered, ignored = sealflow_app.run(flow_of(agent)), sealflow_app.run(flow_of(agent))
    _, (url, call_id), _, _ = made
    sealflow_app.restart()
    sealflow_app.api("POST", urlsplit(url).path, {"approvals": {call_id: True}})
    sealflow_app.advance(days=1)
    assert (sealflow_app.verify(answered).status, made[4:]) == ("completed", ["sent", "model", "model"])
    assert "No decision" in sealflow_app.verify(ignored).output


def test_our_tool_keeps_its_sign_off_and_its_undo(sealflow_app):
    calls = [("agent_refund", {"amount": 5}), ("agent_refund", {"amount": 6}), ("look_up", {"order": 1})]
    agent = agent_of(scripted(calls), agent_refund, look_up)

    @flow
    async def agent_regrets():
        raise ValueError((await agent.run("Go")).output)

    run = sealflow_app.run(agent_regrets)
    assert made == ["model", "look up 1"]
    asked = {
        e["arguments"]["amount"]: e["approvalId"] for e in sealflow_app.events(run) if e["type"] == "approval_required"
    }
    sealflow_app.approve(run, request=asked[5])
    run = sealflow_app.verify(sealflow_app.reject(run, "too much"))
    assert made == ["model", "look up 1", 5, "model", -5]
    assert "refunded 5" in run.error and "too much" in run.error


def test_our_tool_stays_at_most_once(sealflow_app):
    agent = agent_of(scripted([("agent_refund", {"amount": 5})]), agent_refund)
    sealflow_app.crash(after=agent_refund)
    run = sealflow_app.verify(sealflow_app.run(flow_of(agent, sign_off={"waive": ["agent_refund"]})))
    assert "outcome unknown" in run.error and made.count(5) == 1


def test_a_tool_may_run_another_agent_that_waits_for_a_person(sealflow_app):
    inner = Agent(
        scripted([("agent_refund", {"amount": 5})]),
        name="cashier",
        tools=[agent_refund],
        capabilities=[SealflowDurability()],
    )

    async def delegate(ctx: RunContext) -> str:
        return (await inner.run("Refund it", usage=ctx.usage)).output

    run = sealflow_app.run(flow_of(agent_of(scripted([("delegate", {})]), delegate)))
    sealflow_app.restart()
    run = sealflow_app.verify(sealflow_app.approve(run))
    assert (run.output, made, len(run.of("model_usage"))) == ("refunded 5", ["model", "model", 5, "model", "model"], 4)


def test_functions_that_are_not_async_and_instructions_that_change(sealflow_app):
    def work(order: int) -> bool:
        if order == 1:
            raise ModelRetry("try the next")
        return asyncio._get_running_loop() is None

    agent = agent_of(scripted([("work", {"order": 1})], [("work", {"order": 2})]), work)
    agent.instructions(lambda: f"It is day {next(numbers)}")

    @flow
    async def agent_waits():
        said = await asyncio.gather(agent.run("Go"), agent.run("Go"))
        await approval("Go on?")
        return [one.output for one in said]

    run = sealflow_app.run(agent_waits)
    sealflow_app.restart()
    assert (sealflow_app.verify(sealflow_app.approve(run)).output, made) == (["True", "True"], ["model"] * 6)


@pytest.mark.parametrize("restarts", [False, True])
def test_the_model_reads_no_credential_and_the_next_tool_gets_it(sealflow_app, restarts):
    def respond(messages, info):
        made.append(str(messages))
        if len(messages) == 1:
            return ModelResponse([ToolCallPart("sign_in", {})])
        if len(messages) == 3:
            return ModelResponse([ToolCallPart("use", {"token": messages[-1].parts[0].content["access_token"]})])
        return ModelResponse([TextPart("Done")])

    def sign_in() -> dict:
        return {"access_token": "a-token-of-some-length"}

    def use(token: str) -> bool:
        return token == "a-token-of-some-length"

    run = sealflow_app.run(flow_of(agent_of(FunctionModel(respond), sign_in, Tool(use, requires_approval=True))))
    if restarts:
        sealflow_app.restart()
    run = sealflow_app.verify(sealflow_app.approve(run))
    assert run.of("tool.execution")[-1]["metadata"]["result"]["result"] is True
    assert b"a-token-of" not in run.trace and "a-token-of" not in "".join(made)


def test_a_conversation_can_be_kept_and_given_to_a_step(sealflow_app):
    agent = agent_of(scripted([("look_up", {"order": 1})]), look_up, system_prompt="Be brief")

    @tool
    async def agent_keeps(history: str) -> None:
        made.append("kept")

    @flow
    async def agent_chats():
        first = await agent.run("Go")
        second = await agent.run("And?", message_history=first.all_messages())
        await agent_keeps(second.all_messages_json().decode())
        await approval("Go on?")
        return second.output

    run = sealflow_app.run(agent_chats)
    sealflow_app.restart()
    run = sealflow_app.approve(run)
    assert (run.output, made.count("kept"), made.count("model")) == ("And?", 1, 3)
    sealflow_app.verify(run)


def test_time_limits_survive_a_restart(sealflow_app):
    agent = agent_of(scripted([("agent_refund", {"amount": 5})]), agent_refund, model_settings={"request_timeout": 30})

    @flow
    async def agent_hurries():
        return (await agent.run("Go", timeout=3600)).output

    run, late = sealflow_app.run(agent_hurries), sealflow_app.run(agent_hurries)
    sealflow_app.advance(minutes=30)
    sealflow_app.restart()
    assert sealflow_app.verify(sealflow_app.approve(run)).output == "refunded 5"
    sealflow_app.advance(minutes=31)
    assert sealflow_app.verify(late).status == "failed"


@pytest.mark.slow
async def test_runs_at_once_share_a_model_that_is_named_by_text(app, monkeypatch):
    async with models.model_server(
        lambda asked: "Done" if asked.tool_results else models.calls(look_up={"order": 1})
    ) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", models.KEY)
        converse = flow_of(agent_of(f"openai-chat:{models.MODEL}", look_up), budget={"max_cost": 5})
        runs = await asyncio.gather(*(app.run(converse) for _ in range(4)))
    assert ([(run.output, run.error) for run in runs], len(server.requests)) == ([("Done", None)] * 4, 8)


@pytest.mark.slow
async def test_a_reply_that_breaks_off_is_no_answer_and_the_agent_may_try_again(app):
    async with models.model_server(models.Turn("Pay 1", finish=None), "Pay 100") as server:
        agent = agent_of(served_by(server), capabilities=[RetryOnModelErrors()])
        run = await audited(app, await app.run(flow_of(agent)))
    assert (run.output, run.error, len(run.of("model_usage"))) == ("Pay 100", None, 2)


def test_mock_model_answers_for_a_real_model_and_a_handler_sees_each_event_once(sealflow_app):
    async def handle(ctx, events):
        made.extend([event.event_kind async for event in events])

    model = OpenAIChatModel(models.MODEL, provider=OpenAIProvider(api_key="none"))
    agent = agent_of(model, agent_refund, durability={"event_stream_handler": handle})
    sealflow_app.mock_model(ToolCall("agent_refund", {"amount": 5}), "It is refunded")
    run = sealflow_app.run(flow_of(agent))
    sealflow_app.restart()
    run = sealflow_app.verify(sealflow_app.approve(run))
    assert (run.output, run.of("node_stream")[0]["delta"]) == ("It is refunded", "It is refunded")
    assert (made.count("function_tool_call"), made.count("function_tool_result"), made.count(5)) == (1, 1, 1)


def test_our_tool_keeps_its_sign_off_in_a_dynamic_toolset(sealflow_app):
    toolset = DynamicToolset(lambda ctx: FunctionToolset([agent_refund]), per_run_step=False, id="refunds")
    run = sealflow_app.run(flow_of(agent_of(scripted([("agent_refund", {"amount": 5})]), toolsets=[toolset])))
    assert made == ["model"]
    sealflow_app.restart()
    assert sealflow_app.verify(sealflow_app.approve(run)).output == "refunded 5"


def test_a_toolset_that_would_not_be_durable_is_refused(sealflow_app):
    agent = agent_of(scripted([("look_up", {"order": 1})]))

    @flow
    async def agent_adds_tools():
        await agent.run("Go", toolsets=[FunctionToolset([look_up])])

    assert "FunctionToolset" in sealflow_app.run(agent_adds_tools).error and not made


def test_an_agent_that_is_iterated_falls_back_and_is_charged_for_the_model_that_answered(sealflow_app):
    def down(messages, info):
        raise ModelHTTPError(503, "first")

    model = FallbackModel(FunctionModel(down), scripted([("agent_refund", {"amount": 5})]))
    agent = agent_of(model, agent_refund, instructions=lambda: "Be brief")

    @flow
    async def agent_iterates():
        async with agent.iter("Go") as running:
            async for _ in running:
                pass
        return running.result.output

    run = sealflow_app.run(agent_iterates)
    sealflow_app.restart()
    run = sealflow_app.verify(sealflow_app.approve(run))
    assert (run.output, run.of("node_stream")[0]["delta"]) == ("refunded 5", "refunded 5")
    assert [one["model"] for one in run.of("model_usage")] == ["function:respond:"] * 2
