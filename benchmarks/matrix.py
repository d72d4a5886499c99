"""One run, from the call to its result: through each interface, in each format, on each database, small and large."""

import json
import statistics
import tempfile
import time
from pathlib import Path

import uvloop

from benchmarks import matrix_app
from benchmarks.contenders.sealflow import streamed_ending
from benchmarks.production import each_database
from sealflow import Sealflow, load_flow
from tests.support.documents.agentspec import line, tool_node
from tests.support.flows import call, chain
from tests.support.processes import SETTINGS, Server, sealflow
from tests.support.triggers import add_webhook

SIZES = {"7 nodes": (7, 20), "700 nodes": (700, 20), "7 nodes that pass on 400 kB": (7, 400_000)}
_VALUES = {"n": "integer", "text": "string"}


def openagentic(nodes):
    return chain(*(call(f"n{index}", "carry") for index in range(nodes)))


def agent_spec(nodes):
    return line(
        "chain", _VALUES, [tool_node(f"n{index}", "carry", _VALUES, _VALUES) for index in range(nodes)], _VALUES
    )


def cases(text):
    """A format's name, its document or None for the registered flow, its input, and a size's name and node count."""
    for size, (nodes, length) in SIZES.items():
        given = {"n": 0, "text": (text * (length // len(text) + 1))[:length]}
        yield "OpenAgentic", openagentic(nodes), given, size, nodes
        yield "Agent Spec", agent_spec(nodes), given, size, nodes
        yield "Python classes", None, given | {"nodes": nodes}, size, nodes


async def median_ms(run, nodes, times=5):
    taken = []
    for _ in range(times + 1):
        began = time.perf_counter()
        output = await run()
        taken.append(1000 * (time.perf_counter() - began))
        assert output.get("Carry", output)["n"] == nodes
    return statistics.median(taken[1:])


async def through_python(app, document, given, nodes):
    flow = load_flow(document or "carrying")

    async def run():
        return (await app.run(flow, given)).output

    return {"Python": await median_ms(run, nodes)}


async def through_server(api, document, given, nodes):
    async def post(path, body):
        return (await streamed_ending(api, path, body))["output"]

    async def deliver(hook):
        accepted = await api.ok("POST", hook, given)
        return (await streamed_ending(api, f"{accepted['statusUrl']}/stream", None, "GET"))["output"]

    if document is None:  # Only a saved flow can have a webhook.
        body = {"flow_type": "carrying", "input_data": given}
        return {"HTTP with SSE": await median_ms(lambda: post("/api/v1/ai/agent/graph/run", body), nodes)}
    saved = await api.save(document)
    hook = await add_webhook(api, saved)
    return {
        "HTTP with SSE": await median_ms(lambda: post(f"/api/workflows/{saved}/execute", {"input": given}), nodes),
        "Webhook": await median_ms(lambda: deliver(hook), nodes),
    }


async def through_command(folder, settings, document, given, nodes):
    (folder / "flow.json").write_text(json.dumps(document))
    (folder / "input.json").write_text(json.dumps(given))
    flow = folder / "flow.json" if document else "carrying"
    arguments = ["run", flow, "--app", matrix_app.__file__, "--input", f"@{folder}/input.json"]

    async def run():
        return json.loads((await sealflow(folder / "data", *arguments, **settings)).stdout)

    return {"`sealflow run`, whole process": await median_ms(run, nodes, times=3)}


async def measure(folder, settings):
    all_cases = list(cases('Prose with "quotes", a line\'s end\nand some ünïcode. '))
    async with Sealflow(folder / "data", settings=SETTINGS | settings) as app:
        rows = [await through_python(app, document, given, nodes) for _, document, given, _, nodes in all_cases]
    async with Server(folder / "data", matrix_app.__file__, **settings) as server:
        for row, (_, document, given, _, nodes) in zip(rows, all_cases, strict=True):
            row |= await through_server(server.api, document, given, nodes)
    for row, (name, document, given, size, nodes) in zip(rows, all_cases, strict=True):
        yield size, name, row | await through_command(folder, settings, document, given, nodes)


async def main():
    columns = ("Python", "HTTP with SSE", "Webhook", "`sealflow run`, whole process")
    found = {}
    async with each_database() as databases:
        for _, settings in databases:
            with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=Path(__file__).parent) as folder:
                async for size, name, row in measure(Path(folder), settings):
                    found.setdefault((size, name), []).append(row)
    print(f"| Milliseconds on SQLite; on PostgreSQL | Format | {' | '.join(columns)} |\n{'|---' * 6}|")
    for (size, name), rows in found.items():
        cells = ("; ".join(f"{row[column]:,.0f}" for row in rows if column in row) for column in columns)
        print(f"| {size} | {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    uvloop.run(main())
