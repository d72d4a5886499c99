"""`kill -9` of the worker, of Temporal and of both, 100 times over, with every check of the short test."""

import asyncio
import statistics
import sys
import tempfile
from pathlib import Path

from tests.support.stress.chaos import run_chaos

if __name__ == "__main__":
    kills = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    with tempfile.TemporaryDirectory() as folder:
        report = asyncio.run(run_chaos(Path(folder), kills, seed=1))
    median, most = statistics.median(report.resume_seconds), max(report.resume_seconds)
    print(f"{kills} kills; {report.runs} runs, all finished and verified")
    print(f"{report.repeated_attempts} calls were in flight at a kill, and were repeated with their key")
    print(f"from a kill until every open run had finished: median {median:.1f} s, most {most:.1f} s")
