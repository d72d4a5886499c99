"""One Pydantic AI agent on an instant model, bare or made durable. Each of its turns calls a tool."""

import json
import uuid
from contextlib import asynccontextmanager

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from benchmarks.contenders import Contender


async def increment(n: int) -> int:
    return n + 1


def _count(messages):
    """The last result of the tool, and whether that is the number in the prompt."""
    n = messages[-1].parts[-1].content if len(messages) > 1 else 0
    return n, n == int(messages[0].parts[-1].content)


async def _answer(messages, _info):
    n, is_done = _count(messages)
    return ModelResponse([TextPart(str(n)) if is_done else ToolCallPart("increment", {"n": n})])


async def _stream(messages, _info):
    n, is_done = _count(messages)
    yield str(n) if is_done else {0: DeltaToolCall("increment", json.dumps({"n": n}))}


def counting_agent(*capabilities, tool=increment):
    model = FunctionModel(_answer, stream_function=_stream)
    return Agent(model, name="counter", tools=[tool], capabilities=capabilities)


async def turns_of(agent, turns):
    return int((await agent.run(str(turns))).output)


@asynccontextmanager
async def _bare(work, folder, variant):
    agent = counting_agent()
    yield Contender(lambda: turns_of(agent, work.nodes))


@asynccontextmanager
async def _on_sealflow(work, folder, variant):
    from benchmarks.contenders.sealflow import in_this_process
    from sealflow import flow
    from sealflow.pydantic_ai import SealflowDurability

    agent = counting_agent(SealflowDurability(stream="streaming" in variant))

    @flow
    async def counting(turns: int) -> int:
        return await turns_of(agent, turns)

    async with in_this_process(folder, variant, counting, {"turns": work.nodes}) as contender:
        yield contender


@asynccontextmanager
async def _on_dbos(work, folder, variant):
    from dbos import DBOS
    from pydantic_ai.durable_exec.dbos import DBOSDurability

    from benchmarks.contenders import dbos

    agent = counting_agent(DBOSDurability(), tool=dbos.increment)

    @DBOS.workflow()
    async def counting(turns: int) -> int:
        return await turns_of(agent, turns)

    async with dbos.start(work, folder, variant):
        yield Contender(lambda: counting(work.nodes))


@asynccontextmanager
async def _on_temporal(work, folder, variant):
    from pydantic_ai.durable_exec.temporal import PydanticAIPlugin
    from temporalio.client import Client
    from temporalio.worker import Worker

    from benchmarks.contenders.temporal import tuned_server
    from benchmarks.contenders.temporal_agent import Counting

    async with tuned_server(folder) as (address, _):
        client = await Client.connect(address, plugins=[PydanticAIPlugin()])
        options = {"task_queue": "agents", "request_eager_start": True}
        async with Worker(client, task_queue="agents", workflows=[Counting], debug_mode=True):
            yield Contender(lambda: client.execute_workflow(Counting.run, work.nodes, id=uuid.uuid4().hex, **options))


def start(work, folder, variant):
    ways = {"bare": _bare, "sealflow": _on_sealflow, "DBOS": _on_dbos, "Temporal": _on_temporal}
    return ways[variant.partition("+")[0]](work, folder, variant)
