"""The memory that a server takes while eight clients read one large run, in each way that there is."""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

from benchmarks.large_values import READERS, megabytes
from tests.support.flows import call, chain
from tests.support.processes import Server

_VALUE_BYTES = 100_000
_RUN = "/api/workflows/executions/{run}"
_WAYS = {
    "trace": f"{_RUN}/trace",
    "stream": f"{_RUN}/stream",
    "export": "/api/ledger/export",
    "log": f"{_RUN}/logs",
    "report": f"{_RUN}/report",
    "detail": _RUN,
    "detail with log": "/api/workflows/{flow}/executions/{run}",
}


async def read(server: Server, path: str) -> int:
    async with server.api.open("GET", path) as response:
        assert response.status == 200
        return sum([len(piece) async for piece in response.content.iter_any()])


async def measure(folder: Path, size: int, ways: list[str]) -> None:
    nodes = (call(f"n{number}", "large", {"size": _VALUE_BYTES}) for number in range(size * 10**6 // _VALUE_BYTES))
    settings = {"SEALFLOW_MAX_JOURNAL_BYTES": str(2 * size * 10**6), "EFFECTS_FILE": str(folder / "effects")}
    async with Server(folder / "data", "tests.support.stress.crash_app", **settings) as server:
        flow = await server.api.save(chain(*nodes))
        run = await server.api.start(flow)
        await read(server, _WAYS["stream"].format(run=run))
        assert (await server.api.execution(run))["status"] == "completed"
        await server.restart()
        idle = megabytes(server, "VmRSS")
        for way in ways:
            Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # The kernel forgets the peak so far.
            path, began = _WAYS[way].format(flow=flow, run=run), time.monotonic()
            sent, *_ = await asyncio.gather(*(read(server, path) for _ in range(READERS)))
            peak, seconds = megabytes(server, "VmHWM") - idle, time.monotonic() - began
            print(f"{size:4} MB, {way:16}{peak:5} MB over idle, {sent / 10**6:6.1f} MB each, {seconds:5.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[27, 200])
    parser.add_argument("--ways", nargs="+", choices=_WAYS, default=[*_WAYS])
    options = parser.parse_args()
    for size in options.megabytes:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure(Path(folder), size, options.ways))
