"""One tenant's latency alone, and beside a tenant that does all it can to harm it. A lost or wrong run is an error."""

import argparse
import asyncio
import math
import tempfile
from pathlib import Path

from tests.support.stress import misdeeds
from tests.support.stress.soak import Size, Soak, Span, run_soak

_CASES = {case.__name__: case for case in misdeeds.WHILE_WORKERS_RUN + misdeeds.SATURATING + misdeeds.HALTING_A_WORKER}
_WARM_UP_SECONDS = 5
_TARGET = 3


def p99(runs: list[Span]) -> float:
    return sorted(run.ended - run.began for run in runs)[math.ceil(0.99 * len(runs)) - 1] * 1000


def report(soak: Soak) -> None:
    def during(*names: str) -> set[Span]:
        return {run for case in soak.cases if case.name in names for run in soak.runs if run.overlaps(case)}

    def show(label: str, runs: set[Span]) -> None:
        if runs:
            print(f"{label:48}{len(runs):6} runs, p99 {p99([*runs]):8,.0f} ms, {p99([*runs]) / p99(alone):6.1f}x")

    warm, first = min(run.began for run in soak.runs) + _WARM_UP_SECONDS, min(case.began for case in soak.cases)
    alone = [run for run in soak.runs if warm <= run.began and run.ended <= first]
    outside_crashes = during(*_CASES) - during(misdeeds.crashing_the_interpreter.__name__)
    print(f"{len(soak.runs)} steady runs, all finished, right and verified")
    print(f"{len(soak.crashed)} crashes repeated {soak.repeats} of their calls, each at most once for each crash")
    print(f"peak memory in MiB, under a cap of {soak.size.memory_mib}: {dict(soak.peak_mib)}")
    show("alone", set(alone))
    show(f"beside the other, outside crashes (target {_TARGET}x)", outside_crashes)
    show("the same, and outside holds of the GIL", outside_crashes - during(misdeeds.holding_the_gil.__name__))
    for name in _CASES:
        show("  " + name.replace("_", " "), during(name))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rate", type=float, default=10, help="steady runs a second")
    parser.add_argument("--alone", type=float, default=30, help="seconds of load before the other tenant begins")
    parser.add_argument("--memory", type=int, default=1024, help="the cap for each process, in MiB")
    parser.add_argument("--cases", nargs="+", choices=_CASES, default=[*_CASES])
    options = parser.parse_args()
    size = Size(
        runs_a_second=options.rate,
        most_open_runs=1000,
        seconds_alone=_WARM_UP_SECONDS + options.alone,
        runs_while_saturated=math.ceil(5 * options.rate),
        value_mib=4,
        slots=64,
        script_runs=12,
        lease_seconds=4,
        memory_mib=options.memory,
    )
    with tempfile.TemporaryDirectory() as folder:
        report(asyncio.run(run_soak(Path(folder), size, [[_CASES[name]] for name in options.cases] * options.rounds)))
