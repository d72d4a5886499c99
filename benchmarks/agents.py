"""What durability adds to a Pydantic AI agent of ten turns, 32 at once: sealflow, DBOS, Temporal and Restate.

python -m benchmarks.agents [SECONDS]
"""

import asyncio
import sys

from benchmarks.contenders import Work
from benchmarks.peers import measure
from tests.support.servers.postgres import running_postgres

WORK = Work("agent", 10, 32)
SYSTEMS = {
    "sealflow": ("agent", "sealflow"),
    "sealflow, streaming each turn to viewers": ("agent", "sealflow+streaming"),
    "DBOS, PostgreSQL": ("agent", "DBOS+PostgreSQL"),
    "DBOS, SQLite": ("agent", "DBOS"),
    "Temporal": ("agent", "Temporal"),
    "Restate": ("restate", "1"),
}
"""Each has the agent in one process, as the bare one is."""


async def main(seconds=10):
    async with running_postgres() as postgres:
        bare = 1000 / await measure(postgres, "agent", "bare", WORK, seconds)
        print(f"The bare agent takes {bare:.2f} ms a turn")
        for name, (system, variant) in SYSTEMS.items():
            added = 1000 / await measure(postgres, system, variant, WORK, seconds) - bare
            print(f"{name} adds {added:.2f} ms", flush=True)


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
