"""Runs users' plain functions on threads.

Python cannot stop a thread. When its call times out or is cancelled, the thread is **stuck** until the function
returns. A stuck thread gives its slot back, so that it starves nobody, and no other attempt at its node may begin.
"""

import asyncio
import contextvars
import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from sealflow.activities.errors import ControlFlow, Escaped, NodeError, describe
from sealflow.activities.user_code.current import CURRENT, RunningNode, place_of
from sealflow.activities.user_code.slots import Slots
from sealflow.flows.errors import SealflowError
from sealflow.flows.values import encode

_log = logging.getLogger(__name__)

_SLOTS = Slots(256)
_MOST_STUCK = 256
"""For one function of one tenant. Further calls fail at once, or threads would pile up until the process died."""
_LOGGED_CHARACTERS = 1000

# Threads are made on demand, and the slots bound them.
_THREADS = ThreadPoolExecutor(sys.maxsize, "sealflow-tool")


class _Stuck(NamedTuple):
    tenant: str
    function: Callable[..., Any]
    node_key: str


_running: set[Future[Any]] = set()
_stuck: dict[Future[Any], _Stuck] = {}


def has_running_threads() -> bool:
    return bool(_running)


def stuck_threads() -> int:
    return len(_stuck)


async def call_on_thread(function: Callable[..., Any], arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    node = CURRENT.get((None, ""))[0]
    async with _SLOTS.held():
        if node and len(_stuck) >= _MOST_STUCK:
            _refuse_if_piling_up(node.tenant, function)
        call = _THREADS.submit(contextvars.copy_context().run, _guarded, function, arguments, named)
        _running.add(call)
        call.add_done_callback(_running.discard)
        try:
            return await asyncio.wrap_future(call)
        except asyncio.CancelledError:
            if node and not call.cancel():
                _abandon(call, function, node)
            raise


def _guarded(function: Callable[..., Any], arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    try:
        return function(*arguments, **named)
    except BaseException as error:
        # An asyncio future refuses StopIteration, and would then never be done.
        if isinstance(error, ControlFlow | Exception) and not isinstance(error, StopIteration):
            raise
        raise Escaped.of(error) from error


def _refuse_if_piling_up(tenant: str, function: Callable[..., Any]) -> None:
    if sum(stuck[:2] == (tenant, function) for stuck in _stuck.copy().values()) >= _MOST_STUCK:
        fix = "give its requests a time-out, or declare it with `isolated=True`"
        raise NodeError(f"it was not called, as {_MOST_STUCK} earlier calls have never returned: {fix}")


def _abandon(call: Future[Any], function: Callable[..., Any], node: RunningNode) -> None:
    caller = node.call_context()
    subject = f"{getattr(function, '__name__', 'a function')} in {place_of(caller)}"
    if not call.done():
        _log.warning("%s is still running on its thread, after its attempt has ended", subject)
    _stuck[call] = _Stuck(caller.tenant, function, node.node_key)
    call.add_done_callback(partial(_log_late_outcome, subject, node))


def _log_late_outcome(subject: str, node: RunningNode, call: Future[Any]) -> None:
    """The run may be sealed by now, so only the log can tell that the effect happened."""
    del _stuck[call]
    error = call.exception()
    try:
        told = describe(error) if error else call.result()
        shown = encode(node.masked_for_log(told)).decode()[:_LOGGED_CHARACTERS]
    except SealflowError:
        shown = "a value that cannot be shown"
    _log.warning("%s has %s too late to be recorded: %s", subject, "failed" if error else "returned", shown)


async def outlast_stuck_threads(node: RunningNode, seconds: float) -> bool:
    """Wait for the threads that earlier attempts at this node have left. Returns whether none remains."""
    if not _stuck:
        return True
    key = node.node_key
    calls = [call for call, stuck in _stuck.copy().items() if stuck.node_key == key]
    loop = asyncio.get_running_loop()
    until = loop.time() + seconds
    while not all(call.done() for call in calls):
        if loop.time() >= until:
            return False
        await asyncio.sleep(0.02)
    return True
