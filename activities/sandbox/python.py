"""Python, in Monty: an interpreter for a subset of the language, which has no way to reach the host."""

import ast
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import lru_cache
from typing import Any

from pydantic_monty import AsyncMonty, MontyCrashedError, MontyError, MontyRuntimeError, MontySyntaxError

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_support.surroundings import is_repeated
from sealflow.activities.sandbox.errors import ScriptError, out_of_memory, out_of_time
from sealflow.activities.sandbox.priority import Priority
from sealflow.activities.sandbox.python_lists import Script, without_long_lists
from sealflow.activities.sandbox.quota import run_quota
from sealflow.flows.overlay import Overlay
from sealflow.settings.config import Config
from sealflow.supervision.children import STOP_SIGNALS, Interrupted, dying_with_us, restarting
from sealflow.supervision.fair_share import TENANT, FairShare

_MOST_PROCESSES = 32
_TEXTS, _SETS = (str, bytes), (set, frozenset)
_CONTAINERS = (dict, list, tuple, *_SETS)


async def run_python(context: NodeContext, code: str, variables: Mapping[str, Any], *, seconds: float) -> Any:
    """What the code returns, or its last expression. `variables` are its globals."""
    pool, slots = await context.resource(_open_pool)
    seconds = min(seconds, context.limits.script_seconds)
    inputs = {name: _as_seen_by(code, value) for name, value in variables.items()}
    script = Script(code + _call_of_main(code, tuple(variables)), inputs, {})

    def run(script: Script) -> Awaitable[Any]:
        return restarting(lambda: _run(pool, context, script, seconds), idle=_MOST_PROCESSES)

    async with run_quota(context, "python"), slots.slot(TENANT.get()):
        lighter = without_long_lists(script) if is_repeated(context) else script
        try:
            returned = await run(lighter)
        except ScriptError:
            if lighter is script:
                raise
            returned = await run(script)  # The error must name a line of the user's own code.
    result, size = _normalised(returned, {})
    context.limits.check("value_bytes", size, "the least size in bytes of the code's result")
    return result


async def _run(pool: AsyncMonty, context: NodeContext, script: Script, seconds: float) -> Any:
    limits = context.limits
    try:
        async with (
            pool.checkout(
                limits={"max_feed_duration_secs": seconds, "max_memory": limits.script_bytes},
                os_policy={
                    "datetime": context.now(),
                    "random_start": {"seed": attempt_of(context).seed},
                    "sleep": "zero",
                },
            ) as session,
        ):
            with _overseen(session.worker_pid):
                return await session.feed_run(
                    script.source,
                    inputs=script.inputs,
                    external_lookup=script.functions,
                    print_callback=lambda stream, text: None,
                )
    except MontyCrashedError as crash:
        ended = out_of_time(seconds) if crash.timed_out else NodeError(f"the Python sandbox ended: {crash}")
        # Only the library's message names the signal.
        is_interrupted = any(f"({number.name})" in str(crash) for number in STOP_SIGNALS)
        raise Interrupted(ended) if is_interrupted else ended from None
    except MontyError as failure:
        error = failure.exception()
        if isinstance(error, MemoryError):
            raise out_of_memory(limits) from None
        # The library has no type or code that tells its time limit from a TimeoutError that the code itself raised.
        if isinstance(error, TimeoutError) and "time limit exceeded" in str(error):
            raise out_of_time(seconds) from None
        frames = failure.traceback() if isinstance(failure, MontyRuntimeError | MontySyntaxError) else []
        line = f" (line {frames[-1].line})" if frames else ""
        raise ScriptError(f"{type(error).__name__}: {error}{line}") from None


@contextmanager
def _overseen(pid: int | None) -> Iterator[None]:
    assert pid
    priority = Priority(pid)
    try:
        with dying_with_us(pid), priority.watched():
            yield
    finally:
        if priority.is_lowered:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)  # The pool then starts another.


def _as_seen_by(code: str, value: Any) -> Any:
    """A value as it is sent to the sandbox. Inherited members are large, so only those that the code mentions go."""
    if isinstance(value, Overlay):
        mentioned = (name for name in value.inherited if f'"{name}"' in code or f"'{name}'" in code)
        return {name: value[name] for name in mentioned} | value
    return value


@lru_cache(maxsize=1024)
def _call_of_main(code: str, variables: tuple[str, ...]) -> str:
    """The line that runs code which ends by defining a function. Its parameters take the variables of their names."""
    try:
        last = ast.parse(code).body[-1]
    except (SyntaxError, ValueError, IndexError, RecursionError, MemoryError):
        return ""  # The sandbox says what is wrong with it.
    if not isinstance(last, ast.FunctionDef | ast.AsyncFunctionDef):
        return ""
    parameters = [parameter.arg for parameter in (*last.args.args, *last.args.kwonlyargs)]
    arguments = [f"{name}={name}" for name in parameters if name in variables]
    if len(parameters) == 1 and not arguments and "input" in variables:
        arguments = [f"{parameters[0]}=input"]
    awaited = "await " if isinstance(last, ast.AsyncFunctionDef) else ""
    return f"\nreturn {awaited}{last.name}({', '.join(arguments)})"


def _normalised(value: Any, seen: dict[int, tuple[Any, int]]) -> tuple[Any, int]:
    """The value with its sets in order, as a replay must find the same, and the least size that its JSON has.

    One list may be in a result a billion times over, so each is visited once.
    """
    if not isinstance(value, _CONTAINERS):
        return value, len(value) if isinstance(value, _TEXTS) else 1
    if id(value) not in seen:
        members, size = list(value.values() if isinstance(value, dict) else value), 1 + len(value)
        if isinstance(value, _SETS):
            members.sort(key=lambda item: (0, item) if isinstance(item, int | float) else (1, str(item)))
        for position, member in enumerate(members):
            if isinstance(member, _TEXTS):
                size += len(member)
            elif isinstance(member, _CONTAINERS):
                members[position], inner = _normalised(member, seen)
                size += inner
        if isinstance(value, dict):
            size += sum([len(key) if isinstance(key, str) else _normalised(key, seen)[1] for key in value])
        seen[id(value)] = dict(zip(value, members, strict=True)) if isinstance(value, dict) else members, size
    return seen[id(value)]


@asynccontextmanager
async def _open_pool(config: Config) -> AsyncIterator[tuple[AsyncMonty, FairShare]]:
    async with AsyncMonty(
        max_processes=_MOST_PROCESSES,
        execution_clock="cpu" if sys.platform == "linux" else "wall",
        request_timeout=2 * config.limits.script_seconds + 60,
    ) as pool:
        yield pool, FairShare(_MOST_PROCESSES)
