"""How fast traces are verified and replayed, on one core: `python -m benchmarks.audit`."""

import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from sealflow import load_flow
from sealflow.activities.services import Resources
from sealflow.flows.model import Edge
from sealflow.flows.scheduler.run_state import SEMANTICS
from sealflow.flows.values import encode
from sealflow.replay.replaying import replay
from sealflow.settings.config import Config
from sealflow.tracing import SigningKeys, TraceCollector, verify
from sealflow.tracing.collector import new_salt

KEYS = SigningKeys("a secret that only this benchmark uses")
REPEATS = 5


def record(path, kind, passes):
    """The trace of a cycle of ten nodes of one type, stopped open. Its events average about 200 bytes."""
    ids = [f"n{number}" for number in range(10)]
    nodes = [{"id": name, "type": kind, "data": {"tool": "work"} if kind == "tool" else {}} for name in ids]
    edges = [{"source": source, "target": target} for source, target in zip(["go", *ids], ids, strict=False)]
    flow = load_flow({"nodes": [{"id": "go", "type": "trigger"}, *nodes], "edges": edges})
    flow = close_cycle(flow, ids)
    collector, value = TraceCollector("default", "run-1"), {"n": 1}
    with path.open("wb") as file:

        def write(event, public, private):
            file.write(collector.add(encode(collector.heading(event, public)), new_salt(), encode(private)) + b"\n")

        file.write(flow.attachment + b"\n")
        write("execution_start", {"semantics": SEMANTICS, "flowDigest": flow.digest}, {"input": value})
        for name in ["go", *ids * passes]:
            address = {"nodeId": name, "nodeType": "trigger" if name == "go" else kind}
            write("node_start", address | {"inputs": [collector.count - 1]}, {})
            write("node_complete", address | {"attempts": 1}, {"output": value})
        file.write(collector.seal(KEYS, final=False).line() + b"\n")
    return path


def close_cycle(flow, ids):
    """A reader would refuse a cycle with no way out."""
    return replace(flow, graph=replace(flow.graph, edges=(*flow.graph.edges, Edge(ids[-1], ids[0]))))


def verified(path):
    with path.open("rb") as file:
        return verify(file, KEYS, allow_open=True)


def replayed(path, found):
    with path.open("rb") as file:
        return asyncio.run(replay(file, found, Resources(Config.load())))


def median_seconds(work, clock=time.process_time):
    times = []
    for _ in range(REPEATS):
        began = clock()
        work()
        times.append(clock() - began)
    return statistics.median(times)


def main(folder):
    effects, pure = record(folder / "effects", "tool", 10_000), record(folder / "pure", "text", 3_000)
    count = verified(effects).seal.event_count
    rate = count / median_seconds(lambda: verified(effects))
    print(f"verify: {rate:,.0f} events a second ({count:,} events of {effects.stat().st_size // count} bytes)")
    tracemalloc.start()
    verified(effects)
    print(f"verify: {tracemalloc.get_traced_memory()[1] / 1024:,.0f} KiB of memory at most")
    tracemalloc.stop()
    for label, path in (("control flow", effects), ("with pure nodes recomputed", pure)):
        found = verified(path)
        seconds = median_seconds(partial(replayed, path, found))
        print(f"replay, {label}: {found.seal.event_count // 2 / seconds:,.0f} nodes a second")
    small = record(folder / "small", "text", 1)
    command = [sys.executable, "-m", "sealflow", "verify", small, "--allow-open", "--public-key", KEYS.public.raw.hex()]
    for options in ([], ["--replay"]):
        run = partial(subprocess.run, command + options, check=True, capture_output=True)
        print(f"{' '.join(['sealflow verify', *options])}, in all: {median_seconds(run, time.perf_counter):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
