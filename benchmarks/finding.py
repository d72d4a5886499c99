"""How long it takes to find a run by its label among many, over HTTP, on both databases."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import uvloop

from benchmarks.production import STORE_COPIES, each_database, server_in
from sealflow.service.operations.copies import opened
from sealflow.settings.config import Config
from tests.support.flows import chain

_LABEL_COPIES = """
INSERT INTO run_terms SELECT tenant, 'claim', CAST(key AS TEXT), key, 0 FROM runs
UNION ALL SELECT tenant, 'region', CASE WHEN key % 2 = 0 THEN 'eu' ELSE 'us' END, key, 0 FROM runs
UNION ALL SELECT tenant, ':node', 'pay', key, NULL FROM runs WHERE status = 'failed'"""
_QUERIES = (
    *("label=claim={n}", "label=claim=none", "label=claim={n}&status=completed", "label=claim={n}&since=2001-01-01"),
    *("label=region=eu&label=claim={n}", "label=region=eu", "label=region=eu&status=failed"),
    *("id=run-{n}&id=run-1", "failed_node=pay", "status=failed&retried=false"),
)
"""Each run has a claim of its own, and every second one has the region `eu`."""


async def measure(folder, settings, runs):
    async with server_in(folder, **settings) as server:
        api = server.api
        await api.finished(await api.start(await api.save(chain())))
        server.kill()
        async with opened(Config.load(server.data_dir, settings).database_url, server.data_dir) as database:
            for sql, values in ((STORE_COPIES, (runs,)), (_LABEL_COPIES, ())):
                await database.execute(sql, values)
            if settings:
                await database.execute("ANALYZE")  # PostgreSQL does this by itself as tables grow.
        await server.start()
        for query in _QUERIES:
            taken = []
            for number in range(2, runs, max(1, runs // 30)):
                began = time.perf_counter()
                found = await api.ok("GET", f"/api/workflows/executions?{query.format(n=number)}")
                taken.append((time.perf_counter() - began) * 1000)
                if query.startswith("label=claim={n}") and "status" not in query:
                    assert [run["labels"]["claim"] for run in found["executions"]] == [str(number)]
            yield query, statistics.median(taken), max(taken[1:])


async def main(runs):
    print(f"| Among {runs:,} runs | Database | Median | Slowest |\n|---|---|---|---|")
    async with each_database() as databases:
        for name, settings in databases:
            with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=".") as folder:
                async for query, median, slowest in measure(Path(folder).absolute(), settings, runs):
                    print(f"| `{query}` | {name} | {median:.1f} ms | {slowest:.1f} ms |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    uvloop.run(main(parser.parse_args().runs))
