"""`kill -9` of a server that runs `@flow` functions, 100 times over, with every check of the short test."""

import asyncio
import sys
import tempfile
from pathlib import Path

from tests.support.stress.function_chaos import kill_functions


def report(kill):
    kills = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    with tempfile.TemporaryDirectory() as folder:
        runs, repeats = asyncio.run(kill(Path(folder), kills, seed=1))
    print(f"{kills} kills; {runs} runs, all finished and verified; no finished step was repeated")
    print(f"{repeats} calls were in flight at a kill, and were repeated with their key")


if __name__ == "__main__":
    report(kill_functions)
