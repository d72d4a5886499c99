"""Times one system on one piece of work, in a process of its own. It prints nodes a second."""

import asyncio
import gc
import importlib
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from benchmarks.contenders import Work
from sealflow.cli.main import COLLECTOR_THRESHOLD


async def measure(system, variant, work, seconds):
    module = importlib.import_module(f"benchmarks.contenders.{system}")
    # Beside the checkout and not in /tmp, which may be memory, where an fsync costs nothing.
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=Path(__file__).parent) as folder:
        async with module.start(work, folder, variant) as contender:
            if work.nodes <= 100:
                await contender.run()
            runs = 0
            began = time.perf_counter()

            async def one_after_another():
                nonlocal runs
                while time.perf_counter() - began < seconds:
                    counted = await contender.run()
                    assert counted == work.nodes, counted
                    runs += 1

            await asyncio.gather(*(one_after_another() for _ in range(work.at_once)))
            return runs * work.nodes / (time.perf_counter() - began)


if __name__ == "__main__":
    system, variant, shape, nodes, at_once, seconds = sys.argv[1:]
    gc.set_threshold(COLLECTOR_THRESHOLD)  # The `sealflow` command does this for itself, so the others get it too.
    print(round(uvloop.run(measure(system, variant, Work(shape, int(nodes), int(at_once)), float(seconds)))))
