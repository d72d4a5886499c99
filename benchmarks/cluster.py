"""The long form of the cluster test: 2,000 runs with effects, approvals and viewers, under every fault."""

import asyncio
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.stress.cluster import run_cluster

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cluster, repeats = asyncio.run(run_cluster(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 2000, seed=1))
    print(f"{len(cluster.viewed)} runs, all finished, viewed whole, verified and replayed")
    print(f"{repeats} calls were in flight at a fault, and were repeated with their key")
    print(dict(Counter(cluster.faults)))
