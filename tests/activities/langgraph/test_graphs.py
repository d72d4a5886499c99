"""Compiled graphs as flows."""

import asyncio
import itertools
import operator
import os
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool as langchain_tool
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import RetryPolicy, Send, interrupt
from pydantic import BaseModel, SecretStr

from sealflow import InvalidInput, RegistrationError, flow, tool
from sealflow.langgraph import graph_flow, run_graph

pytest_plugins = ["sealflow.pytest_plugin"]


class State(TypedDict):
    log: Annotated[list[Any], operator.add]


class Refund(BaseModel):
    amount: int


@tool
async def graph_reverse(result: Refund) -> None: ...


@tool(undo=graph_reverse)
async def graph_reserve(amount: int) -> Refund:
    return Refund(amount=amount)


@tool
async def graph_refund(amount: int) -> Refund:
    return Refund(amount=amount)


@tool
def graph_look_up(name: str) -> str:
    return name.upper()


@tool(mutating=True)
def graph_wire(amount: int) -> str:
    """Send money."""
    return f"wired {amount}"


def built(*stages, state=State, retry_policy=None, **options):
    """A graph whose stages run in turn. A stage is a node, or a list of parallel ones."""
    builder, earlier = StateGraph(state), START
    for stage in stages:
        nodes = {getattr(node, "__name__", "inner"): node for node in (stage if isinstance(stage, list) else [stage])}
        for name, node in nodes.items():
            builder.add_node(name, node, retry_policy=retry_policy)
            builder.add_edge(earlier, name)
        earlier = [*nodes] if len(nodes) > 1 else name
    return builder.compile(**options)


def as_flow(graph, **options):
    return graph_flow(graph, "graph", register=False, **options)


def called(app):
    return [call.name.removeprefix("graph_") for call in app.calls]


async def refund(state):
    return {"log": [await graph_refund(5)]}


def look_up(state):
    return {"log": [graph_look_up("ada")]}


def test_a_crash_repeats_no_finished_node_and_no_finished_call_in_a_node(sealflow_app):
    ran = []

    def first(state):
        ran.append("first")
        return {"log": [Refund(amount=1)]}

    async def second(state):
        found = [await asyncio.to_thread(graph_look_up, "ada") for _ in range(2)]
        return {"log": [*found, (await graph_refund(state["log"][0].amount)).amount]}

    sealflow_app.crash(after=graph_refund)
    run = sealflow_app.run(as_flow(built(first, second)), {"log": []})

    assert sealflow_app.verify(run).output == {"log": [{"amount": 1}, "ADA", "ADA", 1]}
    assert (ran, called(sealflow_app)) == (["first"], ["look_up", "look_up", "refund", "refund"])
    assert len({call.idempotency_key for call in sealflow_app.calls}) == 3


@pytest.mark.parametrize("depth", [0, 1])
def test_each_interrupt_is_a_request_and_the_calls_before_it_are_not_repeated(sealflow_app, depth):
    def review(state):
        name = graph_look_up("ada")
        return {"log": [name, interrupt("Sure?"), interrupt({"limit": 5}, response_schema=Refund).amount]}

    graph = built(built(review)) if depth else built(review)
    run = sealflow_app.run(as_flow(graph, ask={"assign_to": ["bob"]}), {"log": []})
    sealflow_app.restart()
    run = sealflow_app.answer(run, False, user_id="bob")
    with pytest.raises(InvalidInput):
        sealflow_app.answer(run, {"amount": "much"}, user_id="bob")
    verified = sealflow_app.verify(sealflow_app.answer(run, {"amount": 3}, user_id="bob"))

    assert verified.output == {"log": ["ADA", False, 3]}
    assert [event["title"] for event in verified.of("needs_input")] == ["Sure?", '{"limit": 5}']
    assert called(sealflow_app) == ["look_up"]


def test_parallel_interrupts_with_one_question_get_their_own_answers(sealflow_app):
    builder = StateGraph(State).add_node("review", lambda number: {"log": [interrupt("Sure?")]})
    builder.add_conditional_edges(START, lambda state: [Send("review", number) for number in range(2)])
    run = sealflow_app.run(as_flow(builder.compile()), {"log": []})
    first, second = (request["id"] for request in run.waiting_for)
    sealflow_app.answer(run, {"ok": True}, request=second)

    assert sorted(sealflow_app.answer(run, "no", request=first).output["log"], key=str) == ["no", {"ok": True}]


def test_an_answer_is_not_taken_for_the_next_question_in_a_retry(sealflow_app):
    async def review(state):
        return {"log": [interrupt("First?"), (await graph_refund(5)).amount, interrupt("Second?")]}

    sealflow_app.mock_tool(graph_refund, ConnectionError("down"), {"amount": 5})
    failed = sealflow_app.answer(sealflow_app.run(as_flow(built(look_up, review)), {"log": []}), "one")
    assert "down" in failed.error
    run = sealflow_app.answer(sealflow_app.retry(failed), "two")

    assert sealflow_app.verify(run).output == {"log": ["ADA", "one", 5, "two"]}
    assert called(sealflow_app) == ["look_up", "refund", "refund"]


async def test_a_branch_finishes_while_another_waits_for_a_sign_off(app):
    ran = []

    def wire(state):
        try:
            return {"log": [graph_wire(5)]}
        except Exception:
            ran.append("fallback")

    async def slow(state):
        ran.append("begun")
        await asyncio.sleep(0.2)  # This is longer than a step whose nested steps all wait is left running.
        ran.append("ended")
        return {"log": ["slow"]}

    run = await app.run(as_flow(built([wire, slow])), {"log": []})
    assert ran == ["begun", "ended"]
    await app.approve(run.id)

    assert (await app.wait(run.id)).output == {"log": ["slow", "wired 5"]}
    assert ran == ["begun", "ended"]


def test_more_nodes_than_there_are_threads_wait_for_sign_offs(sealflow_app):
    count = min(32, os.cpu_count() + 4) + 1
    builder = StateGraph(State).add_node("wire", lambda amount: {"log": [graph_wire(amount)]})
    builder.add_conditional_edges(START, lambda state: [Send("wire", amount) for amount in range(count)])
    run = sealflow_app.run(as_flow(builder.compile()), {"log": []})
    while run.waiting_for:
        run = sealflow_app.approve(run, request=run.waiting_for[0]["id"])

    assert run.output == {"log": [f"wired {amount}" for amount in range(count)]}
    assert len(sealflow_app.calls) == count


def test_a_prebuilt_tool_node_waits_for_the_sign_off(sealflow_app):
    def model(state):
        calls = [{"name": "graph_wire", "args": {"amount": 7}, "id": "1"}] * (len(state["messages"]) == 1)
        return {"messages": [AIMessage(state["messages"][-1].content, tool_calls=calls)]}

    builder = StateGraph(MessagesState).add_node(model).add_node(ToolNode([langchain_tool(graph_wire)]))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    run = sealflow_app.run(as_flow(builder.compile()), {"messages": [["user", "Pay."]]})
    assert not sealflow_app.calls

    assert sealflow_app.verify(sealflow_app.approve(run)).output["messages"][-1]["content"] == "wired 7"


def test_a_failed_graph_is_undone(sealflow_app):
    def fail(state):
        raise ValueError("no such claim")

    async def reserve(state):
        await graph_reserve(5)

    run = sealflow_app.run(as_flow(built(reserve, fail)), {"log": []})

    assert "no such claim" in sealflow_app.verify(run).error
    assert [call.arguments for call in sealflow_app.calls_to(graph_reverse)] == [{"result": Refund(amount=5)}]


def test_a_retry_keeps_the_call_that_was_in_flight_when_another_branch_failed(sealflow_app):
    async def fail(state):
        await asyncio.sleep(1)
        return {"log": [await graph_refund(5)]}

    async def slow(state):
        return {"log": [await graph_look_up("ada")]}

    def wire(state):
        return {"log": [graph_wire(5)]}

    sealflow_app.mock_tool(graph_refund, ConnectionError("down"), {"amount": 5})
    sealflow_app.mock_tool(graph_look_up, lambda name: asyncio.sleep(5, "late"))
    failed = sealflow_app.run(as_flow(built([fail, slow, wire])), {"log": []})
    assert (failed.status, failed.waiting_for) == ("failed", [])
    run = sealflow_app.approve(sealflow_app.retry(failed))

    assert sealflow_app.verify(run).output == {"log": [{"amount": 5}, "late", "wired 5"]}
    assert called(sealflow_app) == ["look_up", "refund", "refund", "wire"]


def test_a_retry_policy_repeats_only_the_call_that_failed(sealflow_app):
    async def both(state):
        return {"log": [await graph_refund(5), await graph_look_up("ada")]}

    sealflow_app.mock_tool(graph_look_up, ConnectionError("down"), "found")
    run = sealflow_app.run(as_flow(built(both, retry_policy=RetryPolicy())), {"log": []})

    assert run.output == {"log": [{"amount": 5}, "found"]}
    assert called(sealflow_app) == ["refund", "look_up", "look_up"]


def test_a_subgraph_without_checkpoints_repeats_no_finished_call(sealflow_app):
    inner = built(look_up, refund, checkpointer=False)
    sealflow_app.crash(before=graph_refund)

    assert sealflow_app.run(as_flow(built(inner)), {"log": []}).output == {"log": ["ADA", {"amount": 5}]}
    assert called(sealflow_app) == ["look_up", "refund"]


def test_a_subgraph_that_a_node_invokes_twice_makes_its_calls_twice(sealflow_app):
    inner = built(look_up)

    def twice(state):
        return {"log": [*inner.invoke({"log": []})["log"], *inner.invoke({"log": []})["log"], interrupt("Sure?")]}

    run = sealflow_app.answer(sealflow_app.run(as_flow(built(twice)), {"log": []}), "yes")

    assert (run.output, called(sealflow_app)) == ({"log": ["ADA", "ADA", "yes"]}, ["look_up"] * 2)


@pytest.mark.parametrize("breakpoint", [{"interrupt_before": ["refund"]}, {"interrupt_after": ["look_up"]}])
def test_a_breakpoint_is_an_approval(sealflow_app, breakpoint):
    graph = as_flow(built(look_up, refund, **breakpoint))
    first, second = (sealflow_app.run(graph, {"log": []}) for _ in range(2))
    sealflow_app.restart()

    (request,) = sealflow_app.verify(first).of("approval_required")
    assert request["arguments"] == {"written": [{"look_up": {"log": ["ADA"]}}]}
    assert sealflow_app.reject(first).status == "failed"
    assert not sealflow_app.calls_to(graph_refund)
    assert sealflow_app.approve(second).output == {"log": ["ADA", {"amount": 5}]}
    assert sealflow_app.approve(sealflow_app.retry(first)).status == "completed"


def test_a_breakpoint_in_a_subgraph_is_refused(sealflow_app):
    inner = [built(refund, interrupt_before=["refund"])]
    with pytest.raises(RegistrationError, match="has a breakpoint"):
        as_flow(built(*inner))

    async def found_only_as_it_runs(state):
        return await inner[0].ainvoke(state)

    run = sealflow_app.run(as_flow(built(found_only_as_it_runs)), {"log": []})

    assert "call interrupt()" in run.error and not sealflow_app.calls


def test_an_interrupt_inside_a_tool_is_refused(sealflow_app):
    sealflow_app.mock_tool(graph_refund, lambda amount: interrupt("Sure?"))

    assert "'graph_refund' cannot call interrupt()" in sealflow_app.run(as_flow(built(refund)), {"log": []}).error


def test_an_entrypoint_runs_in_a_function(sealflow_app):
    @task
    async def pay(amount):
        return await graph_refund(amount)

    @entrypoint()
    async def pay_all(amounts):
        paid = await asyncio.gather(*map(pay, amounts))
        return paid[interrupt("Which?", response_schema=int)]

    @flow(register=False)
    async def around() -> int:
        return (await run_graph(pay_all, [4, 4, 6])).amount

    assert sealflow_app.verify(sealflow_app.answer(sealflow_app.run(around), 2)).output == 6
    assert called(sealflow_app) == ["refund"] * 3


def test_secrets_in_the_state_are_masked_and_survive_a_restart(sealflow_app):
    class Login(TypedDict):
        password: str
        held: SecretStr
        credentials: Annotated[list[str], operator.add]
        lengths: list[int]

    def log_in(state):
        return {"password": "correct-horse-battery", "held": SecretStr("staple-in-the-stable")}

    def first(state):
        return {"credentials": ["the-first-of-two"]}

    def second(state):
        return {"credentials": ["the-second-of-two"]}

    def use(state):
        interrupt("Sure?")
        return {"lengths": [*map(len, [state["password"], state["held"].get_secret_value(), *state["credentials"]])]}

    config = {"configurable": {"bank": "only-in-the-config"}}
    run = sealflow_app.run(as_flow(built(log_in, first, second, use, state=Login), config=config), {})
    sealflow_app.restart()
    verified = sealflow_app.verify(sealflow_app.answer(run, "yes"))

    assert verified.output["lengths"] == [21, 20, 16, 17]
    assert not [text for text in (b"correct-horse", b"staple-in", b"only-in-the") if text in verified.trace]


def test_the_journal_grows_with_the_writes_and_not_with_the_state(sealflow_app):
    def size_after(turns):
        builder = StateGraph(MessagesState).add_node("talk", lambda state: {"messages": [AIMessage("word " * 400)]})
        builder.add_edge(START, "talk")
        builder.add_conditional_edges("talk", lambda state: END if len(state["messages"]) == turns else "talk")
        run = sealflow_app.run(as_flow(builder.compile()), {"messages": []})
        return len(sealflow_app.verify(run).trace)

    assert size_after(40) < 4.1 * size_after(10)


def test_a_graph_keeps_its_typed_state_its_delta_channel_and_its_context(sealflow_app):
    class Typed(BaseModel):
        refund: Refund
        notes: Annotated[list[str], DeltaChannel(lambda notes, writes: [*notes, *itertools.chain(*writes)])] = []

    def note(state, config, runtime):
        return {"notes": [config["configurable"]["desk"], runtime.context["bank"]]}

    def review(state):
        return {"notes": [f"{interrupt('Sure?')} {state.refund.amount}"]}

    graph = built(note, review, state=Typed, checkpointer=InMemorySaver())
    given = {"config": {"configurable": {"desk": "north"}}, "context": {"bank": "first"}}
    run = sealflow_app.run(as_flow(graph, **given), {"refund": {"amount": 2}})
    sealflow_app.restart()

    assert sealflow_app.answer(run, "yes").output["notes"] == ["north", "first", "yes 2"]


def test_a_cancelled_graph_leaves_the_inbox_and_is_undone(sealflow_app):
    async def review(state):
        await graph_reserve(5)
        interrupt("Sure?")

    run = sealflow_app.cancel(sealflow_app.run(as_flow(built(review)), {"log": []}))

    assert (sealflow_app.verify(run).status, run.waiting_for) == ("cancelled", [])
    assert called(sealflow_app) == ["reserve", "reverse"]


def test_a_graph_that_is_not_compiled_is_refused():
    with pytest.raises(RegistrationError, match="compile"):
        as_flow(StateGraph(State))
