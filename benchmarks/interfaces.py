"""Two delays that a person feels: a whole `sealflow run`, and an event's way from the engine to a viewer."""

import json
import statistics
import tempfile
import time
from datetime import datetime
from pathlib import Path

import uvloop

from tests.support.flows import call, chain
from tests.support.processes import sealflow
from tests.support.shared import ROOT
from tests.support.stress.chaos import crash_server

EXAMPLE = ROOT / "examples" / "restock"


async def whole_command(folder):
    arguments = [EXAMPLE / "flow.json", "--app", EXAMPLE / "tools.py", "--input", f"@{EXAMPLE}/input.json"]
    seconds = []
    for _ in range(6):
        began = time.perf_counter()
        assert (await sealflow(folder / "command", "run", *arguments)).returncode == 0
        seconds.append(time.perf_counter() - began)
    print(f"sealflow run of the example, whole process: median {statistics.median(seconds[1:]):.2f} s")


async def event_to_viewer(folder):
    """From the event's own timestamp, which is rounded down and is taken before its commit."""
    document = chain(*(call(f"n{index}", "effect", {"seconds": 0.01}) for index in range(300)))
    delays = []
    async with crash_server(folder) as server:
        path = f"/api/workflows/{await server.api.save(document)}/execute"
        async with server.api.open("POST", path, {}, {"Accept": "application/x-ndjson"}) as response:
            async for line in response.content:
                if b'"type":"node_complete"' in line:
                    delays.append(
                        1000 * (time.time() - datetime.fromisoformat(json.loads(line)["timestamp"]).timestamp())
                    )
    cuts = statistics.quantiles(delays, n=100)
    print(f"event to viewer, its commit included: median {cuts[49]:.1f} ms, 99th percentile {cuts[98]:.1f} ms")


async def main():
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=Path(__file__).parent) as folder:
        await whole_command(Path(folder))
        await event_to_viewer(Path(folder))


if __name__ == "__main__":
    uvloop.run(main())
