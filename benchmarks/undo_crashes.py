"""`kill -9` during failures, cancels, undos and bulk retries, with every check of the short test.

python -m benchmarks.undo_crashes [SECONDS] [SEED]
"""

import asyncio
import sys
import tempfile
import time
from itertools import count, takewhile
from pathlib import Path

from tests.support.stress.undo_chaos import kill_undos

if __name__ == "__main__":
    end = time.monotonic() + (float(sys.argv[1]) if len(sys.argv) > 1 else 180)
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else 2
    with tempfile.TemporaryDirectory() as folder:
        totals = asyncio.run(kill_undos(Path(folder), takewhile(lambda _: time.monotonic() < end, count()), seed))
    print(f"{totals['kills']} kills; {totals['runs']} runs, all verified and replayed")
    print(f"{totals['do']} effects and {totals['undo']} undos: each effect was kept or undone once, the last first")
    print(f"{totals['repeats']} calls were in flight at a kill, and were repeated with their key")
