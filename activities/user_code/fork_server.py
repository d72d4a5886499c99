"""The program that makes the processes of isolated calls.

It has imported sealflow, and nothing of the user's, so a fork is quick and shares no connection with anyone. For each
socket that it is sent, it forks a monitor, which forks the process of the call. The monitor tells how that ended, and
kills it when the socket is closed: on a time-out, a cancel, or the death of the worker.
"""

import asyncio
import importlib
import inspect
import os
import pickle
import select
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from sealflow.activities.errors import as_node_error, may_have_acted
from sealflow.activities.user_code.current import CURRENT, CallContext
from sealflow.activities.user_code.messages import LENGTH_BYTES, LOADED, Ending, NotLoaded, Raised, Request, Returned
from sealflow.activities.user_code.modules import import_file
from sealflow.flows.errors import SealflowError
from sealflow.flows.scheduler.run_state import SEMANTICS

_POLL_SECONDS = 0.1


class _Caller:
    """Enough of a running node for `sealflow.context()`."""

    masker = None

    def __init__(self, caller: CallContext) -> None:
        self.call_context = lambda: caller


def serve(control: socket.socket) -> None:
    # A signal to the whole service asks the worker to let its calls finish. Unlike SIG_IGN, exec resets a handler.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as channel:
            if os.fork() == 0:
                control.close()
                _end_after(_monitor, channel)


def _end_after(work: Callable[..., None], *arguments: Any) -> NoReturn:
    try:
        work(*arguments)
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        os._exit(0)


def _monitor(channel: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    channel.setblocking(True)
    with channel.makefile("rb") as incoming:
        request = pickle.loads(incoming.read(int.from_bytes(incoming.read(LENGTH_BYTES))))
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        channel.close()
        os.setpgid(0, 0)
        _end_after(_answer, request, writing)
    with suppress(OSError):
        os.setpgid(child, child)  # Whichever of the two comes first.
    os.close(writing)
    pieces: list[bytes] = []
    sources, ended, status = [channel.fileno(), reading], 0, 0
    while True:
        ready = select.select(sources, [], [], 0 if ended else _POLL_SECONDS if reading in sources else 0.002)[0]
        if channel.fileno() in ready:
            break
        if reading in ready:
            if not pieces:
                channel.sendall(LOADED)
            pieces.append(os.read(reading, 1 << 20))
            if not pieces[-1]:
                sources.remove(reading)
        elif ended:
            ending = Ending(os.waitstatus_to_exitcode(status), b"".join(pieces).removeprefix(LOADED))
            channel.sendall(LOADED * (not pieces) + pickle.dumps(ending))
            return
        else:
            ended, status = os.waitpid(child, os.WNOHANG)
    with suppress(ProcessLookupError, ChildProcessError):
        os.killpg(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _answer(request: Request, descriptor: int) -> None:
    outcome = _outcome(request, descriptor)
    try:
        data = pickle.dumps(outcome)
    except Exception as error:
        data = pickle.dumps(Raised(f"its result cannot leave its process: {error}", True, None, {}, True))
    with open(descriptor, "wb") as pipe:
        pipe.write(data)


def _outcome(request: Request, descriptor: int) -> Returned | Raised | NotLoaded:
    try:
        _load(request)
        function, named = pickle.loads(request.call)
    except BaseException as error:
        return NotLoaded(str(as_node_error(error)))
    os.write(descriptor, LOADED)
    CURRENT.set((_Caller(request.caller), ""))  # type: ignore[arg-type]
    try:
        result = function(**named)
        return Returned(asyncio.run(_awaited(result)) if inspect.isawaitable(result) else result)
    except BaseException as error:
        failure = as_node_error(error)
        stack = {} if isinstance(error, SealflowError) else {"stack": "".join(traceback.format_tb(error.__traceback__))}
        acted = may_have_acted(error, SEMANTICS)
        return Raised(str(failure), failure.permanent, failure.reason, failure.details | stack, acted)


async def _awaited(result: Any) -> Any:
    return await result


def _load(request: Request) -> None:
    sys.path[:] = request.search_path
    try:
        importlib.import_module(request.module)
    except ModuleNotFoundError as error:
        # `--app` gives a file a name of its own if its stem cannot be imported.
        if not (request.file and request.module.startswith(error.name or "")):
            raise
        import_file(request.module, request.file)


if __name__ == "__main__":
    # What nearly every tool's module imports.
    importlib.import_module("sealflow.activities.node_api.python_tools")
    serve(socket.socket(fileno=int(sys.argv[1])))
