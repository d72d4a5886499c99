"""What sealflow adds to a model: a token's delay on its way to a viewer, and the time of a whole call.

    python -m benchmarks.models [--runs 200] [--rate 50] [--seconds 10]

`sealflow serve` is a process of its own. This one is the provider and the viewers, so one clock times both ends.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from pathlib import Path

import uvloop
from aiohttp import web

from tests.support.flows import chain, node
from tests.support.http import stand_in
from tests.support.processes import Server
from tests.support.stand_ins.models import MODEL, ChatCompletions, ModelServer, Request, Turn

_MARK = "TOKEN"
_CALLS = 200


def model_at(url):
    """With a key, which has to be masked in every event, and a price."""
    return {"model": f"openai:{MODEL}", "url": url, "apiKey": "sk-" + "0aZ" * 40}


class PacedProvider:
    """Each token is the time at which it was sent. Every run is open from the first token to the last."""

    def __init__(self, runs, rate, seconds):
        self.runs, self.rate, self.seconds = runs, rate, seconds
        self.everyone = asyncio.Barrier(runs)

    async def handle(self, incoming):
        request = Request(incoming.path, incoming.headers, await incoming.json(), 0)
        first, token, *last = [data async for data in ChatCompletions().stream(Turn(_MARK), request)]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(incoming)
        await response.write(first)
        place = await self.everyone.wait()
        began = time.monotonic() + 1 + place / self.runs
        for number in range(self.rate * self.seconds):
            await asyncio.sleep(began + number / self.rate - time.monotonic())
            await response.write(token.replace(_MARK.encode(), b"%.4f " % time.monotonic()))
        await self.everyone.wait()
        await asyncio.sleep(0.2)
        await response.write(b"".join(last))
        return response


async def watch(api, flow_id):
    delays = []
    path = f"/api/workflows/{flow_id}/execute"
    async with api.open(
        "POST", path, {"input": {}}, {"Accept": "application/x-ndjson"}, read_bufsize=2**20
    ) as response:
        async for line in response.content:
            if b'"type":"node_stream"' in line:
                now = time.monotonic()
                delays += [now - float(sent) for sent in json.loads(line)["delta"].split()]
    return delays


async def token_delays(api, provider):
    async with stand_in(provider.handle) as url:
        flow_id = await api.save(chain(node("ask", "llm_completion", prompt="Go", model=model_at(url))))
        seen = await asyncio.gather(*(watch(api, flow_id) for _ in range(provider.runs)))
    delays = [delay * 1000 for run in seen for delay in run]
    assert len(delays) == provider.runs * provider.rate * provider.seconds, len(delays)
    cuts = statistics.quantiles(delays, n=100)
    print(f"{provider.runs} runs at {provider.rate} tokens a second, provider to viewer:", end=" ")
    print(f"median {cuts[49]:.0f} ms, 99th percentile {cuts[98]:.0f} ms, worst {max(delays):.0f} ms")


async def call_overhead(api):
    """A chain of model nodes, against the same requests made with a bare HTTP client."""
    provider = ModelServer(["A short reply of some ten words, sent all at once"], ChatCompletions())
    async with stand_in(provider.handle) as url:
        model = model_at(url)
        nodes = [node(f"ask{number}", "llm_completion", prompt="Go {{now}}", model=model) for number in range(_CALLS)]
        path = f"/api/workflows/{await api.save(chain(*nodes))}/execute"
        for _ in range(2):  # The first time loads the libraries.
            began = time.perf_counter()
            assert (await api.ok("POST", path, {"input": {}}))["execution"]["status"] == "completed"
        through = (time.perf_counter() - began) * 1000 / _CALLS
        began = time.perf_counter()
        for _ in range(_CALLS):
            async with api.session.post(url, json=provider.requests[0].body) as response:
                await response.read()
        direct = (time.perf_counter() - began) * 1000 / _CALLS
    print(f"one call: {direct:.1f} ms directly, {through:.1f} ms as a node, {through - direct:.1f} ms more")


async def main(options):
    # Beside the checkout and not in /tmp, which may be memory, where an fsync costs nothing.
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=Path(__file__).parent) as folder:
        async with Server(Path(folder) / "data") as server:
            await call_overhead(server.api)
            await token_delays(server.api, PacedProvider(options.runs, options.rate, options.seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("runs", 200), ("rate", 50), ("seconds", 10)):
        parser.add_argument(f"--{name}", type=int, default=default)
    uvloop.run(main(parser.parse_args()))
