"""Whatever users' code raises fails that call, once."""

import asyncio
from collections import Counter

import pytest

from sealflow import NodeContext, Settings, context, node, tool
from tests.support import flows
from tests.support.flows import call, chain
from tests.support.stand_ins.models import calls, default_model


class Abort(BaseException):
    pass


RAISED = {kind.__name__: kind for kind in (SystemExit, KeyboardInterrupt, GeneratorExit, asyncio.CancelledError, Abort)}
RAISED |= {"StopIteration": StopIteration, "StopAsyncIteration": StopAsyncIteration}
made = Counter()


@tool
def raises_on_a_thread(name: str) -> None:
    made[context().run_id] += 1
    raise RAISED[name]


@tool
async def raises_on_the_loop(name: str) -> None:
    raises_on_a_thread(name)


class Raising(Settings):
    """Raises, perhaps inside a durable call."""

    name: str
    in_a_call: bool = False


@node("raises_in_a_node")
async def raises_in_a_node(settings: Raising, context: NodeContext) -> None:
    work = lambda: raises_on_the_loop(settings.name)  # noqa: E731
    await (context.call("it", work) if settings.in_a_call else work())


async def test_each_fails_its_node_once_and_is_named(run_flow):
    for name in RAISED:
        for one in (
            call("it", "raises_on_a_thread", {"name": name}),
            call("it", "raises_on_the_loop", {"name": name}),
            flows.node("it", "raises_in_a_node", name=name),
            flows.node("it", "raises_in_a_node", name=name, inACall=True),
        ):
            run = await run_flow(chain(one))
            assert (run.status, made[run.id], name in run.error) == ("failed", 1, True), (name, one, run.error)


async def test_the_stack_shows_the_users_code_and_the_outcome_stays_open(run_flow):
    run = await run_flow(chain(call("it", "raises_on_a_thread", {"name": "SystemExit"})))
    assert "in raises_on_a_thread" in run.of("node_error")[0]["stack"]
    once = call("it", "raises_on_a_thread", {"name": "SystemExit"}, atMostOnce=True, retryPolicy={"maxRetries": 2})
    run = await run_flow(chain(once))
    assert (run.of("node_error")[0]["reason"], made[run.id]) == ("outcome_unknown", 1)


@pytest.mark.parametrize("tool_name", ["raises_on_a_thread", "raises_on_the_loop"])
async def test_an_agent_is_told_and_goes_on(run_flow, settings, tool_name):
    turns = [calls(**{tool_name: {"name": name}}) for name in RAISED]
    async with default_model(settings, *turns, "Done") as server:
        run = await run_flow(chain(flows.node("agent", "agent_single", task="Work", tools=[tool_name], maxTurns=20)))
    assert (run.status, made[run.id]) == ("completed", len(RAISED))
    assert all(name in told for name, told in zip(RAISED, server.requests[-1].tool_results, strict=True))
