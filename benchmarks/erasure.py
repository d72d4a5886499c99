"""How long an erasure holds other commits back, as the store grows."""

import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path

from sealflow import Sealflow, load_flow
from sealflow.service.access.callers import Caller
from sealflow.service.audit.erasure import erase
from tests.support.flows import chain

_MIB = 1024 * 1024


async def measure(folder: Path, runs: int) -> None:
    async with Sealflow(folder) as app:
        flow, services = load_flow(chain()), app.runtime.services
        for _ in range(runs):
            run = await app.run(flow, {"text": os.urandom(_MIB // 2).hex()})
        size = sum(path.stat().st_size for path in folder.glob("sealflow.db*")) / _MIB
        erasing = asyncio.create_task(erase(services, Caller(), await services.runs.get("default", run.id), (), ()))
        longest = 0.0
        while not erasing.done():
            began = time.perf_counter()
            await services.database.execute("DELETE FROM knocks")
            longest = max(longest, time.perf_counter() - began)
        await erasing
    print(f"a store of {size:,.0f} MiB held commits back for {longest:.2f} s: {size / longest:,.0f} MiB a second")


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (20, 200)):
        with tempfile.TemporaryDirectory() as name:
            asyncio.run(measure(Path(name, "data"), count))
