"""sealflow with default settings, through each interface."""

import asyncio
import json
import os
from collections import deque
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from benchmarks.contenders import Contender
from sealflow import Sealflow, load_flow, tool
from sealflow.service.temporal.polling import connect
from sealflow.settings.config import Config
from tests.support.flows import call, chain, flow, node
from tests.support.processes import Server

_LAST_RUNS = 256


@tool
async def increment(n: int) -> int:
    return n + 1


@tool
async def total(numbers: list[int]) -> int:
    return sum(numbers)


def document(work):
    steps = [call(f"n{index}", "increment") for index in range(work.nodes)]
    if work.shape == "chain":
        return chain(*steps), {"n": 0}
    if work.shape == "fan-out":
        edges = " ".join(f"start>{step['id']} {step['id']}>all" for step in steps)
        return flow([*steps, node("all", "merge", mergeStrategy="array"), call("sum", "total")], f"{edges} all>sum"), {
            "n": 0
        }
    nodes = [
        node("each", "loop", iterateOver="input.items"),
        steps[0],
        call("sum", "total", {"numbers": "{{iterations}}"}),
    ]
    return flow(nodes, "start>each each>n0@item each>sum@done"), {"items": [0] * work.nodes}


def counted(output):
    """A loop's body also ends in a node without edges, so there the output has both."""
    return output["sum"] if isinstance(output, dict) else output


def until_closed(client, latest):
    async def drain():
        # A run's nodes start only inside its workflow, so only the last few workflows can still be open.
        await asyncio.gather(*(client.get_workflow_handle(f"default/{run_id}").result() for run_id in latest))
        latest.clear()

    return drain


async def through_python(stack, folder, settings, definition, run_input):
    app = await stack.enter_async_context(Sealflow(folder, settings=settings))
    compiled, latest = load_flow(definition), deque(maxlen=_LAST_RUNS)

    async def run():
        ended = await app.run(compiled, run_input)
        latest.append(ended.id)
        return counted(ended.output)

    return Contender(run, until_closed((await app.runtime.worker()).client, latest))


async def through_http(stack, folder, settings, definition, run_input):
    """`sealflow serve` is a process of its own, and each run's caller reads its whole stream."""
    server = await stack.enter_async_context(Server(Path(folder, "data"), __name__, **settings))
    path, latest = f"/api/workflows/{await server.api.save(definition)}/execute", deque(maxlen=_LAST_RUNS)

    async def run():
        ending = await streamed_ending(server.api, path, {"input": run_input})
        latest.append(ending["executionId"])
        return counted(ending["output"])

    address = f"127.0.0.1:{(server.data_dir / 'temporal' / 'port').read_text()}"
    return Contender(run, until_closed(await connect(address, Config.load(server.data_dir)), latest))


async def streamed_ending(api, path, body, method="POST"):
    """Starts or follows a run over SSE, and gives the event before its seal."""
    reply = await api.send(method, path, body, {"Accept": "text/event-stream"})
    return json.loads(reply.body.rsplit(b"\n\n", 3)[-3].partition(b"data: ")[2])


@asynccontextmanager
async def start(work, folder, variant):
    settings = {"SEALFLOW_DATABASE_URL": os.environ["BENCHMARK_POSTGRES"]} if "PostgreSQL" in variant else {}
    async with AsyncExitStack() as stack:
        yield await (through_http if "HTTP" in variant else through_python)(stack, folder, settings, *document(work))
