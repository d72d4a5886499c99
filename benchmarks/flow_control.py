"""Whether runs keep to their keys' limit and order across two servers, and whether a busy key delays the others."""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import uvloop

from benchmarks.production import each_database, effects, server_in
from tests.support.flows import chain, node
from tests.support.runs import events_in

_STARTERS = 32


async def _each(items, work):
    remaining = iter(items)

    async def one_after_another():
        for item in remaining:
            await work(item)

    await asyncio.gather(*(one_after_another() for _ in range(_STARTERS)))


async def keep_to_the_limit(apis, options):
    """Each key's runs arrive in one burst, at both servers in turn. Their signed traces say when each was open."""
    limited = {"concurrency": {"key": "{{trigger.key}}", "limit": options.limit}}
    flow_id, runs = await apis[0].save(chain(*effects(1, 0.2), settings=limited), "limited"), defaultdict(list)

    async def start(key):
        for number in range(options.runs // options.keys):
            runs[key].append(await apis[number % len(apis)].start(flow_id, {"key": key}))

    async def finish(key):
        for run_id in runs[key]:
            assert (await apis[0].finished(run_id))["status"] == "completed"

    peaks = []

    async def check(key):
        spans = []
        for run_id in runs[key]:
            times = {event["type"]: event["timestamp"] for event in events_in(await apis[0].trace(run_id))}
            spans.append((times["execution_admitted"], times["execution_complete"]))
        peaks.append(max(sum(began <= moment < ended for began, ended in spans) for moment, _ in spans))
        assert options.limit > 1 or spans == sorted(spans), f"the runs of key {key} started out of order"

    began = time.monotonic()
    await _each(range(options.keys), start)
    await _each(range(options.keys), finish)
    taken, count = time.monotonic() - began, sum(map(len, runs.values()))
    await _each(range(options.keys), check)
    assert max(peaks) <= options.limit, f"{max(peaks)} runs of one key were open at once"
    return f"{count:,} runs over {options.keys:,} keys in {taken:.0f} s: at most {max(peaks)} of a key at once"


async def pass_a_busy_key(apis, options):
    """The time from a start until the run asks for its approval, before and after another key has a backlog."""
    api, limited = apis[0], {"concurrency": {"key": "{{trigger.key}}"}}
    flow_id = await api.save(chain(node("gate", "human_approval"), settings=limited), "gated")

    async def median_delay(prefix):
        taken = []
        for number in range(50):
            began = time.perf_counter()
            run = await api.ok("POST", f"/api/workflows/{flow_id}/execute", {"input": {"key": f"{prefix} {number}"}})
            taken.append((time.perf_counter() - began) * 1000)
            assert run["execution"]["status"] == "awaiting_approval"
        return statistics.median(taken)

    alone = await median_delay("before")
    await _each(range(options.backlog), lambda _: api.start(flow_id, {"key": "busy"}))
    beside = await median_delay("after")
    return f"a free key's run takes {alone:.0f} ms, and {beside:.0f} ms beside a backlog of {options.backlog:,}"


async def main(options):
    async with each_database() as databases:
        for name, settings in databases:
            with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=".") as made:
                folder = Path(made).absolute()
                async with server_in(folder, **settings) as one, server_in(folder, **settings) as other:
                    for case in (keep_to_the_limit, pass_a_busy_key):
                        print(f"{name}: {await case([one.api, other.api], options)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in (("--runs", 10_000), ("--keys", 1000), ("--limit", 1), ("--backlog", 9000)):
        parser.add_argument(option, type=int, default=default)
    uvloop.run(main(parser.parse_args()))
