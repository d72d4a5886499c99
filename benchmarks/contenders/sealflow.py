"""sealflow with default settings, through each interface."""

import json
import os
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.contenders import Contender
from sealflow import Sealflow, load_flow, tool
from tests.support.flows import call, chain, flow, node
from tests.support.processes import Server
from tests.support.runs import eventually
from tests.support.shared import ROOT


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


def _settings(variant):
    return {"SEALFLOW_DATABASE_URL": os.environ["BENCHMARK_POSTGRES"]} if "PostgreSQL" in variant else {}


@asynccontextmanager
async def in_this_process(folder, variant, compiled, run_input):
    async with Sealflow(folder, settings=_settings(variant)) as app:

        async def run():
            return counted((await app.run(compiled, run_input)).output)

        yield Contender(run)


@asynccontextmanager
async def over_http(folder, variant, module, path_on, body):
    """`sealflow serve` is a process of its own. A caller waits for the result, or with SSE reads every event."""
    options = ["--workers", "auto"] if "workers" in variant else []
    async with Server(
        Path(folder, "data"), module, options=options, PYTHONPATH=str(ROOT), **_settings(variant)
    ) as server:
        await eventually(lambda: "sealflow is serving" in server.log.read_text())
        api, path = server.api, await path_on(server.api)

        async def run():
            if "SSE" in variant:
                return counted((await streamed_ending(api, path, body))["output"])
            reply = await api.ok("POST", path, body)
            return counted(reply["results"] if "results" in reply else reply["execution"]["output"])

        yield Contender(run)


async def streamed_ending(api, path, body, method="POST"):
    """Starts or follows a run over SSE, and gives the event before its seal."""
    reply = await api.send(method, path, body, {"Accept": "text/event-stream"})
    return json.loads(reply.body.rsplit(b"\n\n", 3)[-3].partition(b"data: ")[2])


def start(work, folder, variant):
    definition, run_input = document(work)

    async def path_on(api):
        return f"/api/workflows/{await api.save(definition)}/execute?brief=true"

    if "HTTP" in variant:
        return over_http(folder, variant, __name__, path_on, {"input": run_input})
    return in_this_process(folder, variant, load_flow(definition), run_input)
