"""What the unruly tenant of the soak does. Each case checks that it did happen, and how its own runs ended."""

import asyncio
import os
import signal
from contextlib import asynccontextmanager, suppress

from sealflow.flows.limits import MIB
from sealflow.tracing import SigningKeys, verify
from tests.support.flows import call, chain, node
from tests.support.processes import SIGNING_SECRET, descendants
from tests.support.runs import events_in, eventually

_THREADS = 256
"""What one tenant has in a worker."""
_ENDLESS_SCRIPT = node("it", "code", code="while (true) {}", timeoutMs=600_000)


async def _start(soak, document, count=1, run_input=None):
    saved = await soak.unruly.save(document, os.urandom(8).hex())
    return await asyncio.gather(*(soak.unruly.start(saved, run_input) for _ in range(count)))


async def _ends(soak, status, document, run_input=None, saying=""):
    (run_id,) = await _start(soak, document, run_input=run_input)
    run = await soak.unruly.finished(run_id)
    assert run["status"] == status and saying in (run["error"] or ""), (run["status"], run["error"])
    return run_id


@asynccontextmanager
async def _endless(soak, document, count):
    """Runs that must still be open when the block ends, and are then cancelled."""
    runs = await _start(soak, document, count)
    yield runs
    for run in await asyncio.gather(*map(soak.unruly.execution, runs)):
        assert not run["completed_at"], run["error"]
    await asyncio.gather(*(soak.unruly.ok("POST", f"/api/workflows/executions/{run}/cancel", {}) for run in runs))
    await asyncio.gather(*map(soak.unruly.finished, runs))


@asynccontextmanager
async def _hanging(soak, **policy):
    """A node whose thread hangs until the block ends."""
    flag = soak.folder / os.urandom(8).hex()
    flag.touch()
    yield call("it", "hang_while", {"path": str(flag)}, **policy)
    flag.unlink()


def _many(count, body):
    return chain(node("each", "loop", count=count, concurrency=count), body)


async def exceptions_that_end_processes(soak):
    names = ("SystemExit", "KeyboardInterrupt", "StopIteration", "GeneratorExit")
    cases = [(tool, {"name": name}, name) for tool in ("raise_on_a_thread", "raise_on_the_loop") for name in names]
    cases.append(("unruly_subtask", {}, "SystemExit"))
    await asyncio.gather(
        *(_ends(soak, "failed", chain(call("it", tool, given)), saying=name) for tool, given, name in cases)
    )


async def threads_past_their_time_outs(soak):
    async with _hanging(soak, timeoutMs=1000, retryPolicy={"maxRetries": 2}) as hanging:
        await asyncio.gather(*(_ends(soak, "failed", chain(hanging), saying="still running") for _ in range(8)))


async def every_sandbox(soak):
    async with _endless(soak, _many(8, _ENDLESS_SCRIPT), soak.size.script_runs):
        await soak.until(lambda: sum(len(descendants(worker.process.pid)) for worker in soak.workers) >= 16)
        await soak.steady_runs_finish()


async def every_thread(soak):
    async with _hanging(soak, timeoutMs=600_000) as hanging, _endless(soak, _many(100, hanging), 6) as runs:
        await soak.until(lambda: soak.calls_of(runs) >= _THREADS)
        await soak.steady_runs_finish()


async def every_slot(soak):
    waiting = chain(call("it", "effect", {"seconds": 600}, timeoutMs=600_000), settings={"fuse": False})
    async with _endless(soak, waiting, 2 * soak.size.slots + 8) as runs:
        await soak.until(lambda: soak.calls_of(runs) >= soak.size.slots // 2)
        await soak.steady_runs_finish()


async def values_past_their_limit(soak):
    mentions = {f"k{number}": "a {{trigger.text}}" for number in range(500)}
    run_input = {"text": "x" * soak.size.value_mib * MIB}
    await _ends(soak, "failed", chain(node("it", "end", outputs=mentions)), run_input, "SEALFLOW_MAX_VALUE_BYTES")


async def a_journal_past_its_limit(soak):
    document = _many(20, call("it", "large", {"size": soak.size.value_mib * MIB}))
    run = await _ends(soak, "failed", document, saying="SEALFLOW_MAX_JOURNAL_BYTES")
    assert soak.calls_of([run]) <= 20


async def reads_and_erasure_of_a_large_run(soak):
    size, api = soak.size.value_mib * MIB, soak.unruly
    run = await _ends(soak, "completed", chain(*(call(f"n{n}", "large", {"size": size}) for n in range(6))))
    path = f"/api/workflows/executions/{run}"

    async def read(part):
        async with api.open("GET", path + part) as response:
            assert response.status == 200
            assert sum([len(piece) async for piece in response.content.iter_any()]) > size

    await asyncio.gather(*(read(part) for part in ("", "/trace", "/stream") for _ in range(8)))
    await api.ok("POST", f"{path}/erase", {})
    trace = await api.trace(run)
    verify(trace, SigningKeys(SIGNING_SECRET), allow_redacted=True)
    assert len(trace) < size


async def holding_the_gil(soak):
    seconds = soak.size.lease_seconds + 2
    run = await _ends(soak, "completed", chain(call("it", "sleep_with_the_gil", {"seconds": seconds})))
    assert soak.calls_of([run]) == 1
    assert "node_retry" not in [event["type"] for event in events_in(await soak.unruly.trace(run))]


async def crashing_the_interpreter(soak):
    """A worker that has convicted the tool before keeps it isolated, so only the first round is sure to kill one."""
    poison = chain(call("it", "unruly_poison", {"log": str(soak.folder / "poison")}))
    before = len(soak.crashed)
    await _ends(soak, "failed", poison, saying="killed the process that it ran in")
    assert soak.crashed and len(soak.crashed) <= before + 1
    await soak.workers_are_up()


async def sigterm(soak):
    """To a worker and all that it has started, as a service manager sends it, in the middle of a script."""
    async with _endless(soak, chain(_ENDLESS_SCRIPT), 1) as (run,):

        async def its_worker():
            await asyncio.sleep(0.2)
            named = {
                event.get("worker") for event in events_in(await soak.unruly.trace(run)) if event.get("nodeId") == "it"
            }
            return next((worker for worker in soak.workers if worker.id in named), None)

        process = (await eventually(its_worker)).process
        soak.terminated.add(process.pid)
        for pid in (process.pid, *descendants(process.pid)):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        assert await asyncio.to_thread(process.wait) == 0
        await soak.workers_are_up()


WHILE_WORKERS_RUN = [
    exceptions_that_end_processes,
    threads_past_their_time_outs,
    values_past_their_limit,
    a_journal_past_its_limit,
    reads_and_erasure_of_a_large_run,
]
SATURATING = [every_thread, every_slot, every_sandbox]
HALTING_A_WORKER = [holding_the_gil, crashing_the_interpreter, sigterm]
