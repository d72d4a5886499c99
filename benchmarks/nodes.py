"""What an expression, a loop's item, and a data node on a long list cost: `python -m benchmarks.nodes`."""

import tempfile
import time
from itertools import pairwise
from pathlib import Path

import uvloop

from sealflow import Sealflow, load_flow, node
from sealflow.activities.sandbox import evaluate
from sealflow.flows.catalog import Settings

SIZES = (1000, 10_000)
EXPRESSIONS = 5000
BODIES = {
    "data nodes": [
        ("select_data", {"fields": ["id", "name"]}),
        ("transform", {"operations": [{"op": "set", "target": "seen", "value": True}]}),
        ("extract_key", {"path": "id"}),
    ],
    "JavaScript nodes": [("code", {"code": "return {...input, id: input.id + 1}"})] * 3,
    "Python nodes": [("code", {"language": "python", "code": "return {**input, 'id': input['id'] + 1}"})] * 3,
}
LENGTHS = (10_000, 100_000)
ON_LONG_LISTS = {
    "csv_processor": {"csv": "{{text}}"},
    "filter_data": {"items": "{{rows}}", "field": "id", "operator": "in", "value": "{{ids}}"},
    "select_data": {"input": "{{rows}}", "fields": ["id"]},
    "regex": {"input": "{{text}}", "pattern": "row (\\d+)", "flags": "g", "mode": "match"},
    "text_splitter": {},
    "code": {"language": "python", "code": "return [row | {'seen': True} for row in input['rows']]"},
}


@node("time_expressions")
async def time_expressions(settings: Settings, context):
    """Seconds for each expression, with the sandbox already started."""
    variables = {"input": {"total": 120, "country": "NZ"}}
    await evaluate(context, "1", {})
    began = time.perf_counter()
    for _ in range(EXPRESSIONS):
        assert await evaluate(context, "input.total > 100 && input.country === 'NZ'", variables) is True
    return (time.perf_counter() - began) / EXPRESSIONS


def chain(*steps):
    steps = [("trigger", {}), *steps]
    nodes = [{"id": f"n{position}", "type": kind, "data": data} for position, (kind, data) in enumerate(steps)]
    edges = [{"source": source["id"], "target": target["id"]} for source, target in pairwise(nodes)]
    return load_flow({"nodes": nodes, "edges": edges})


def rows_of(size):
    return [{"id": number, "name": f"row {number}"} for number in range(size)]


async def timed(app, flow, run_input):
    began = time.perf_counter()
    run = await app.run(flow, run_input)
    assert run.status == "completed", run.error
    return run, time.perf_counter() - began


async def time_long_lists(app):
    for kind, settings in ON_LONG_LISTS.items():
        for size in LENGTHS:
            text = "id,name\n" + "".join(f"{number},row {number}\n" for number in range(size))
            given = {"rows": rows_of(size), "ids": list(range(0, size, 2)), "text": text}
            _, seconds = await timed(app, chain((kind, settings)), given)
            print(f"{kind} on {size:,} rows: {seconds:.2f} s")


async def main():
    # Beside the checkout and not in /tmp, which may be memory, where an fsync costs nothing.
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=Path(__file__).parent) as folder:
        async with Sealflow(folder) as app:
            run = await app.run(chain(("time_expressions", {})))
            print(f"a JavaScript expression: {run.output * 1000:.3f} ms")
            for name, body in BODIES.items():
                flow = chain(("loop", {"iterateOver": "input.rows"}), *body)
                for size in SIZES:
                    run, seconds = await timed(app, flow, {"rows": rows_of(size)})
                    megabytes = len(await app.trace(run.id)) / 1e6
                    print(f"{size:,} items through three {name}: {seconds:.2f} s, a trace of {megabytes:.1f} MB")
            await time_long_lists(app)


if __name__ == "__main__":
    uvloop.run(main())
