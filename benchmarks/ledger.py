"""An auditor's question about `examples/claims`: is the answer the bank's own list, and how long does it take?

    python -m benchmarks.ledger [--runs 1000] [--export 100000]

The large export is made of signed copies of those runs' traces, each with its own id, keys and entries.
"""

import argparse
import asyncio
import io
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from itertools import cycle, islice
from pathlib import Path

import msgspec

from sealflow.tracing import TraceCollector
from sealflow.tracing.checkpoint import Checkpoint
from sealflow.tracing.ledger.export_file import CARRIED, ENTRIES, MANIFEST, Manifest
from sealflow.tracing.lines import leaf_of, timestamp
from sealflow.tracing.merkle import MerkleTree, entry_leaf
from tests.support.stress.claims import POLICY, Quarter, quarter_of_claims
from tests.support.stress.forgery import KEYS

_UNIQUE = re.compile(rb'("(?:effectKey|undoes|approvalId)":"|"approvals":\[")[^"]{6}')
_MEASURING = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss / 1024:.0f} MB in the largest process")
"""
"""A child's peak memory begins at its parent's, so a small process stands between."""


def copy_of(trace: bytes, number: int, batch: int) -> tuple[bytes, list[bytes]]:
    """The trace under another id, and its two entries."""
    *lines, seal = trace.splitlines()
    old_id, run_id = msgspec.json.decode(seal)["executionId"], f"{number:036}"
    text = _UNIQUE.sub(rb"\g<1>%06x" % batch, b"\n".join(lines).replace(old_id.encode(), run_id.encode()))
    collector, events = TraceCollector("default", run_id), [line for line in text.splitlines() if b"\t" in line]
    for line in events:
        collector.add_line(line)
    first = {"executionId": run_id, "eventCount": 1, "contentHash": leaf_of(events[0]).hex()}
    opened = msgspec.json.encode({"type": "open", "at": timestamp(), **first})
    seal = collector.seal(KEYS, final=True).line()
    return b"%b\n%b\n" % (text, seal), [opened, seal]


def enlarge(source: Path, target: Path, count: int) -> None:
    with zipfile.ZipFile(source) as small:
        traces = [small.read(name) for name in small.namelist() if name.startswith("traces/")]
    tree, entries = MerkleTree(), io.BytesIO()
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as large:
        for number, trace in enumerate(islice(cycle(traces), count)):
            copy, made = copy_of(trace, number, number // len(traces))
            for entry in made:
                entries.write(entry + b"\n")
                tree.add(entry_leaf(entry))
            large.writestr(f"traces/{tree.count - 1}.jsonl", copy)
        signed = Checkpoint.sign(KEYS, "default", tree.count, tree.root())
        large.writestr(
            MANIFEST, msgspec.json.encode(Manifest(signed, "1970", "9000", 0, [], format="sealflow-export/2"))
        )
        large.writestr(ENTRIES, entries.getvalue())
        large.writestr(CARRIED, b"")
    events = sum(trace.count(b"\t") for trace in traces) / len(traces)
    print(f"{count:,} runs of {events:.0f} events, {target.stat().st_size / 1e6:,.0f} MB")


def timed(label: str, *arguments: str | Path) -> None:
    began, command = time.perf_counter(), [sys.executable, "-m", "sealflow", *arguments]
    done = subprocess.run([sys.executable, "-c", _MEASURING, *command], capture_output=True, text=True, check=True)
    said = done.stderr.splitlines()[-1]
    assert said.endswith("cannot be read"), said
    print(f"{label}: {time.perf_counter() - began:.1f} s, {done.stdout.strip()}; {said.rpartition(': ')[2]}")


async def answered(folder: Path, runs: int) -> Quarter:
    async with quarter_of_claims(folder, runs) as quarter:
        began = time.perf_counter()
        await quarter.command("ledger", "export", "-o", "small.zip")
        print(f"exported {runs:,} claims in {time.perf_counter() - began:.1f} s")
        rows = quarter.check_against_the_bank(
            (await quarter.command(*quarter.asking("small.zip"), "--csv")).stdout.decode()
        )
        erased = sum(bool(row["unreadable"]) for row in rows)
        print(
            f"the answer equals the bank's list: {len(rows) - erased:,} payments, and {erased:,} listed as unreadable"
        )
        return quarter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--export", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        asking = asyncio.run(answered(folder, options.runs)).asking(folder / "large.zip")
        enlarge(folder / "small.zip", folder / "large.zip", options.export)
        (folder / "policy.yaml").write_text(POLICY)
        timed("verify and query", *asking, "-o", folder / "answer.csv")
        timed("with a policy, as a report", *asking, "--policy", folder / "policy.yaml", "-o", folder / "answer.html")


if __name__ == "__main__":
    main()
