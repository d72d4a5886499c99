"""What large values cost a server: how long they hold up other requests, and the memory that reading them takes."""

import asyncio
import json
import re
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path

from tests.support.flows import chain, node
from tests.support.processes import Server

ROWS = [{"id": number, "name": f"row {number}", "tags": ["a"]} for number in range(190_000)]
READERS = 8


async def longest_wait(server: Server, work: Awaitable[object]) -> float:
    """The longest that a small request took while the work was being done."""
    task, longest = asyncio.ensure_future(work), 0.0
    while not task.done():
        began = time.perf_counter()
        await server.api.send("GET", "/health")
        longest = max(longest, time.perf_counter() - began)
        await asyncio.sleep(0.01)
    await task
    return longest


def megabytes(server: Server, name: str) -> int:
    return int(re.findall(rf"{name}:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[0]) // 1000


async def main() -> None:
    copies = (node(name, "transform") for name in ("one", "two"))
    body = json.dumps({"input": {"rows": ROWS}, "executionId": "large"}, separators=(",", ":")).encode()
    with tempfile.TemporaryDirectory() as folder:
        async with Server(Path(folder, "data")) as server:
            api = server.api
            flow_id = await api.save(chain(*copies))

            async def run() -> None:
                reply = await api.send("POST", f"/api/workflows/{flow_id}/execute?async=true", data=body)
                assert reply.status < 300, reply
                await api.send("GET", "/api/workflows/executions/large/logs?limit=1")
                await asyncio.sleep(8)

            print(f"a run of {len(body) // 10**6} MB holds up a request for {await longest_wait(server, run()):.2f} s")
            for route in ("", "/logs", "/report", "/trace", "/stream"):
                server.kill()
                await server.start()
                before = megabytes(server, "VmRSS")
                path = f"/api/workflows/executions/large{route}"
                replies = await asyncio.gather(*(api.send("GET", path) for _ in range(READERS)))
                assert {reply.status for reply in replies} == {200}
                print(f"{READERS} reads of {route or 'the summary'} take {megabytes(server, 'VmHWM') - before} MB")


if __name__ == "__main__":
    asyncio.run(main())
