"""sealflow, Restate, DBOS, LangGraph and plain Temporal, side by side. It prints a table, and draws a chart."""

import argparse
import asyncio
import math
import os
import statistics
import sys
from collections import defaultdict
from itertools import product

from benchmarks.contenders import Work
from tests.support.servers.postgres import running_postgres
from tests.support.shared import ROOT

WORKS = {
    "chain-10": Work("chain", 10, 32),
    "chain-100": Work("chain", 100, 32),
    "chain-1000": Work("chain", 1000, 32),
    "alone-10": Work("chain", 10, 1),
    "alone-100": Work("chain", 100, 1),
    "fan-out": Work("fan-out", 1000, 1),
    "loop": Work("loop", 10_000, 1),
}
SYSTEMS = {
    "sealflow": ("sealflow", "SQLite"),
    "sealflow, PostgreSQL": ("sealflow", "PostgreSQL"),
    "sealflow, HTTP": ("sealflow", "HTTP", "HTTP+workers"),
    "sealflow, `@flow`": ("function", "SQLite"),
    "sealflow, `@flow`, HTTP": ("function", "HTTP", "HTTP+workers"),
    "Restate": ("restate", "1", "2"),
    "DBOS, PostgreSQL": ("dbos", "PostgreSQL", "PostgreSQL+threads"),
    "DBOS, SQLite": ("dbos", "SQLite", "SQLite+threads"),
    "LangGraph, PostgreSQL": ("langgraph", "PostgreSQL", "PostgreSQL+pool", "PostgreSQL+threads"),
    "LangGraph, SQLite": ("langgraph", "SQLite", "SQLite+threads"),
    "Temporal, an activity per node": ("temporal", "plain"),
}
"""A module of `contenders`, and its ways of doing the work. Each is tried briefly, and the fastest is measured."""
_TRIAL_SECONDS = 2


def variants_for(name, work):
    system, *variants = SYSTEMS[name]
    if system == "dbos" and work.shape == "fan-out":
        return variants[:1]  # Only its async steps can overlap.
    if system == "restate" and work.shape == "fan-out":
        return []
    # A long run would outgrow one history, or take minutes.
    most = {"temporal": 1000, "langgraph": 10_000}.get(system, math.inf)
    return variants if work.nodes * work.at_once <= most else []


async def measure(postgres, system, variant, work, seconds):
    settings = os.environ | ({"BENCHMARK_POSTGRES": postgres.new_database().url} if "PostgreSQL" in variant else {})
    command = [sys.executable, "-m", "benchmarks.measure", system, variant, *map(str, (*work, seconds))]
    process = await asyncio.create_subprocess_exec(*command, env=settings, stdout=asyncio.subprocess.PIPE)
    printed, _ = await process.communicate()
    if process.returncode:
        raise SystemExit(f"{system} on {variant} failed")
    rate = int(printed.split()[-1])
    print(f"{work}, {seconds:g} s: {system} {variant}: {rate:,}", file=sys.stderr)
    return rate


async def measure_all(works, seconds, rounds):
    rates, tried = defaultdict(list), {}

    async def fastest(system, variants, work):
        brief = work._replace(nodes=100, shape="chain" if work.shape == "loop" else work.shape)
        for variant in variants if len(variants) > 1 else ():
            if (system, variant, brief) not in tried:
                tried[system, variant, brief] = await measure(postgres, system, variant, brief, _TRIAL_SECONDS)
        return max(variants, key=lambda variant: tried.get((system, variant, brief), 0))

    async with running_postgres() as postgres:
        # Round by round, so that a slow spell of the machine does not fall on one system.
        for _, work, (name, (system, *_)) in product(range(rounds), works, SYSTEMS.items()):
            if variants := variants_for(name, work):
                variant = await fastest(system, variants, work)
                rates[name, work].append(await measure(postgres, system, variant, work, seconds))
    return rates


def print_table(rates, works):
    def cell(found):
        spread = f" ({min(found):,} to {max(found):,})" if len(found) > 1 else ""
        return f"{round(statistics.median(found)):,}{spread}" if found else ""

    print("| Nodes a second |", " | ".join(map(str, works)), "|")
    print("|---" * (len(works) + 1) + "|")
    for name in SYSTEMS:
        print(f"| {name} |", " | ".join(cell(rates[name, work]) for work in works), "|")


def draw_chart(rates, works):
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    names = list(reversed(SYSTEMS))
    figure, plots = pyplot.subplots(1, len(works), figsize=(2.2 + 2.8 * len(works), 3.6), sharey=True, squeeze=False)
    for plot, work in zip(plots[0], works, strict=True):
        medians = [statistics.median(rates[name, work] or [0]) for name in names]
        bars = plot.barh(
            [name.replace("`", "") for name in names],
            medians,
            color=["#1f6f5c" if "sealflow" in name else "#a9b2b8" for name in names],
        )
        plot.bar_label(bars, [f"{median:,.0f}" if median else "" for median in medians], padding=3)
        plot.set(title=str(work).capitalize(), xlabel="nodes a second", xticks=[], xlim=(0, max(medians) * 1.2))
        plot.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(ROOT / "docs/design/performance.svg", bbox_inches="tight", metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", action="append", choices=WORKS, help="default: all")
    parser.add_argument("--seconds", type=float, default=30, help="how long new runs are started in each measurement")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    works = [WORKS[name] for name in arguments.work or WORKS]
    rates = asyncio.run(measure_all(works, arguments.seconds, arguments.rounds))
    print_table(rates, works)
    draw_chart(rates, works[:3])
