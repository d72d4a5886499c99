"""What a policy of 50 rules costs a chain of 100 tools that do nothing.

    python -m benchmarks.policies [--seconds 2] [--rounds 9]

Every rule has a condition. The policies take short turns in one process, so a slow spell falls on all of them.
"""

import argparse
import asyncio
import gc
import statistics
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

import uvloop

from benchmarks.contenders import Work
from benchmarks.contenders.sealflow import document
from sealflow import Flow, Sealflow, load_flow
from sealflow.cli.main import COLLECTOR_THRESHOLD
from tests.support.policies import rules, set_policy

RULES, NODES = 50, 100
NONE = "rules: []"


def policy_of(selecting: int) -> str:
    """So many rules select the chain's tool. Their conditions are evaluated at each call, and allow it."""
    *others, last = (
        {
            "name": f"rule-{number}",
            "tool": "increment" if number < selecting else f"other_{number}",
            "when": f"arguments.n > {10_000 + number}",
            "deny": True,
        }
        for number in range(RULES)
    )
    return rules(*others, **last)


async def rate_of(app: Sealflow, flow: Flow, at_once: int, seconds: float) -> float:
    async def one_after_another() -> int:
        nodes = 0
        while time.perf_counter() - began < seconds:
            assert (await app.run(flow, {"n": 0})).output == NODES
            nodes += NODES
        return nodes

    began = time.perf_counter()
    return sum(await asyncio.gather(*(one_after_another() for _ in range(at_once)))) / (time.perf_counter() - began)


async def compare(app: Sealflow, work: Work, seconds: float, rounds: int) -> None:
    flow, rates = load_flow(document(work)[0]), defaultdict(list)
    policies = {0: NONE} | {selecting: policy_of(selecting) for selecting in (1, 5, RULES)}
    await rate_of(app, flow, work.at_once, seconds)
    for _, (selecting, text) in product(range(rounds), policies.items()):
        await set_policy(app, text)
        rates[selecting].append(await rate_of(app, flow, work.at_once, seconds))
    without = rates.pop(0)
    print(f"{work}, no policy: {statistics.median(without):,.0f} tools a second")
    for selecting, found in rates.items():
        costs = [free / ruled - 1 for free, ruled in zip(without, found, strict=True)]
        spread = f"{min(costs):+.0%} to {max(costs):+.0%}"
        print(f"  {RULES} rules, {selecting} of them on this tool: {statistics.median(costs):+.1%} ({spread})")

    # A policy that was not in force would cost nothing either.
    await set_policy(app, policies[RULES])
    assert (await app.run(flow, {"n": 20_000})).status == "failed"


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    # Beside the checkout and not in /tmp, which may be memory, where an fsync costs nothing.
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=Path(__file__).parent) as folder:
        async with Sealflow(folder) as app:
            for at_once in (1, 32):
                await compare(app, Work("chain", NODES, at_once), options.seconds, options.rounds)


if __name__ == "__main__":
    gc.set_threshold(COLLECTOR_THRESHOLD)
    uvloop.run(main())
