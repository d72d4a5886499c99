"""`@flow` functions: 100 steps beside DBOS, and what a step costs in a long run beside one a tenth that size.

python -m benchmarks.functions [SECONDS [STEPS]]
"""

import asyncio
import sys

from benchmarks.contenders import Work
from benchmarks.peers import measure
from tests.support.servers.postgres import running_postgres


async def main(seconds=10, steps=10_000):
    async with running_postgres() as postgres:
        for at_once in (1, 32):
            for database in ("SQLite", "PostgreSQL"):
                work = Work("chain", 100, at_once)
                ours = await measure(postgres, "function", database, work, seconds)
                ways = (database, f"{database}+threads")
                theirs = max([await measure(postgres, "dbos", way, work, seconds) for way in ways])
                print(f"{work}, {database}: {ours:,} steps a second, {ours / theirs:.1f}x DBOS (goal: 2x)", flush=True)
        short, long = [
            await measure(postgres, "function", "SQLite+waits", Work("chain", count, 1), seconds)
            for count in (steps // 10, steps)
        ]
    print(f"a step among {steps:,}, with {steps // 10:,} waits, costs {short / long:.2f}x as much (goal: 1.3x at most)")


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
