"""JavaScript, in a pool of QuickJS processes. Every evaluation has an engine of its own, so none sees another."""

import asyncio
import os
import signal
import subprocess
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_support.surroundings import is_repeated
from sealflow.activities.sandbox import javascript_process as wire
from sealflow.activities.sandbox.errors import ScriptError, out_of_memory, out_of_time
from sealflow.activities.sandbox.long_lists import Fetcher
from sealflow.activities.sandbox.priority import Priority
from sealflow.activities.sandbox.quota import run_quota
from sealflow.flows.checks import ordering
from sealflow.flows.errors import TooLarge
from sealflow.flows.limits import Limits
from sealflow.flows.overlay import Overlay
from sealflow.flows.values import LONGEST_JSON, decode, encode, encode_within
from sealflow.settings.config import Config
from sealflow.supervision.children import STOP_SIGNALS, Interrupted, dying_with_us, restarting
from sealflow.supervision.fair_share import TENANT, FairShare, with_reserve

EXPRESSION_SECONDS = 2.0
_ENVIRONMENT = {"TZ": "UTC"}
_MOST_PROCESSES = 32
_SLOW_SECONDS = 2 if sys.platform == "linux" else 0.1
"""After this, a script stops counting against the cores, so that quick ones need not queue behind it.

On Linux it usually stops sooner, once `Priority` finds it long. Otherwise dozens would run at the usual priority.
"""


async def evaluate(
    context: NodeContext,
    expression: str,
    variables: Mapping[str, Any],
    *,
    undefined: Any = None,
    seconds: float = EXPRESSION_SECONDS,
    now: datetime | None = None,
) -> Any:
    """The JSON value of an expression, or `undefined` if it has none. `variables` are its globals."""
    return await run_javascript(context, body_of(expression), variables, undefined=undefined, seconds=seconds, now=now)


def body_of(expression: str) -> str:
    return f"return {enclosed(expression)}"


def enclosed(expression: str) -> str:
    """An expression in brackets. It may end in a semicolon or a comment."""
    return f"({expression.rstrip().rstrip(';')}\n)"


async def run_javascript(
    context: NodeContext,
    body: str,
    variables: Mapping[str, Any],
    *,
    seconds: float,
    undefined: Any = None,
    now: datetime | None = None,
) -> Any:
    """What the body of an async function returns. Its clock stands at `now`, by default the node's start."""
    limits = context.limits
    seconds = min(seconds, limits.script_seconds)
    inherited = {name: value for name, value in variables.items() if isinstance(value, Overlay)}
    fetcher = Fetcher(variables, holds_lists=is_repeated(context))
    sent = fetcher.sent_for(variables)
    job = {
        "body": body,
        "variables": sent["value"],
        "lists": sent["lists"],
        "inherited": {name: list(overlay.inherited) for name, overlay in inherited.items()},
        "now": round((now or context.now()).timestamp() * 1000),
        "seed": f"{attempt_of(context).seed:032x}",
    }
    if (request := encode_within(job, LONGEST_JSON)) is None:
        raise TooLarge(f"the values that the code is given are over {LONGEST_JSON:,} bytes in all")
    pool = await context.resource(_open_pool)
    async with run_quota(context, "javascript"):
        kind, reply = await pool.run(request, fetcher, seconds, limits)
    return _result(kind, reply, limits, undefined)


def run_once(body: str, variables: Mapping[str, Any], limits: Limits) -> Any:
    """Run code outside any run. This blocks while a process of its own starts, answers and ends."""
    job = encode({"body": body, "variables": variables, "now": 0, "seed": "0" * 32})
    request = wire.REQUEST.pack(len(job), EXPRESSION_SECONDS, limits.script_bytes, limits.value_bytes) + job
    done = subprocess.run(_command(), input=request, stdout=PIPE, stderr=DEVNULL, env=_ENVIRONMENT)
    if not done.stdout:
        raise _ended(done.returncode, EXPRESSION_SECONDS)
    return _result(wire.REPLY.unpack_from(done.stdout)[1], done.stdout[wire.REPLY.size :], limits)


def _command() -> list[str | Path]:
    engine = find_spec("_quickjs")
    if engine is None or engine.origin is None:
        raise NodeError("JavaScript needs its engine: pip install quickjs-ng", permanent=True)
    return [sys.executable, "-I", "-S", wire.__file__, Path(engine.origin).parent, Path(ordering.__file__).parent]


def _ended(status: int, seconds: float) -> NodeError:
    if status == -signal.SIGPROF:
        return out_of_time(seconds)
    return NodeError(f"the JavaScript sandbox ended with status {status}")


def _result(kind: int, reply: bytes, limits: Limits, undefined: Any = None) -> Any:
    if kind == wire.VALUE:
        return decode(reply) if reply else undefined
    if kind == wire.TOO_LARGE:
        limits.check("value_bytes", int(reply), "the size in bytes of the code's result")
    raise out_of_memory(limits) if kind == wire.OUT_OF_MEMORY else ScriptError(decode(reply))


class _Pool:
    """Reuses QuickJS processes. At most one quick script runs on each core, and a slow one gives up its slot."""

    def __init__(self) -> None:
        self._cores = min(os.cpu_count() or 1, 8)
        self._quick = FairShare(with_reserve(self._cores))
        self._all = FairShare(_MOST_PROCESSES)
        self._idle: list[Process] = []

    async def run(self, job: bytes, fetcher: Fetcher, seconds: float, limits: Limits) -> tuple[int, bytes]:
        async with self._all.slot(TENANT.get()):
            return await restarting(lambda: self._run(job, fetcher, seconds, limits), idle=len(self._idle))

    async def _run(self, job: bytes, fetcher: Fetcher, seconds: float, limits: Limits) -> tuple[int, bytes]:
        quick, tenant = True, TENANT.get()

        def release_quick_slot() -> None:
            nonlocal quick
            if quick:
                quick = False
                self._quick.release(tenant)

        await self._quick.acquire(tenant)
        try:
            process = await self._take()
            timer = asyncio.get_running_loop().call_later(_SLOW_SECONDS, release_quick_slot)
            priority = Priority(process.pid, on_long=release_quick_slot)
            try:
                with dying_with_us(process.pid), priority.watched():
                    reply = await _exchange(process, job, fetcher, seconds, limits)
            except BaseException:
                await _end(process)
                raise
            finally:
                timer.cancel()
            if len(self._idle) < 2 * self._cores and not priority.is_lowered:
                self._idle.append(process)
            else:
                await _end(process)
            return reply
        finally:
            release_quick_slot()

    async def _take(self) -> Process:
        while self._idle:
            if (process := self._idle.pop()).returncode is None:
                return process
        # It stays in our session, as Linux shares the processor among sessions before it looks at priorities.
        # While idle, it ends when its input closes.
        return await asyncio.create_subprocess_exec(
            *_command(), stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=_ENVIRONMENT
        )

    async def close(self) -> None:
        while self._idle:
            await _end(self._idle.pop())


async def _exchange(
    process: Process, job: bytes, fetcher: Fetcher, seconds: float, limits: Limits
) -> tuple[int, bytes]:
    assert process.stdin and process.stdout
    while True:
        process.stdin.write(wire.REQUEST.pack(len(job), seconds, limits.script_bytes, limits.value_bytes) + job)
        try:
            size, kind = wire.REPLY.unpack(await process.stdout.readexactly(wire.REPLY.size))
            reply = await process.stdout.readexactly(size)
        except (asyncio.IncompleteReadError, ConnectionError):
            ended = _ended(status := await process.wait(), seconds)
            raise Interrupted(ended) if -status in STOP_SIGNALS else ended from None
        if kind != wire.WANTS:
            return kind, reply
        job = encode(fetcher.fetch(decode(reply)))


async def _end(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.communicate()


@asynccontextmanager
async def _open_pool(config: Config) -> AsyncIterator[_Pool]:
    pool = _Pool()
    try:
        yield pool
    finally:
        await pool.close()
