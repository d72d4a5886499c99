"""Calls a tool in a process of its own, which can be stopped, and whose death harms nothing else."""

import asyncio
import logging
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from sealflow.activities.errors import NodeError, RemoteFailure
from sealflow.activities.user_code.current import CURRENT, context, place_of
from sealflow.activities.user_code.messages import LENGTH_BYTES, LOADED, Ending, NotLoaded, Raised, Request
from sealflow.activities.user_code.slots import Slots
from sealflow.flows.scheduler.codes import Reason

_log = logging.getLogger(__name__)
_SLOTS = Slots(64)
_KILL_SECONDS = 2
_START_SECONDS = 60
"""An import that takes longer than this does count against the time-out."""


class NotIsolated(NodeError):
    """The function was not called, as another process cannot load it."""

    def __init__(self, cause: str) -> None:
        fix = "define it at the top of a module that can be imported, and is not the main script"
        super().__init__(f"it cannot run in a process of its own ({cause}): {fix}", permanent=True)


class ToolProcesses:
    def __init__(self) -> None:
        self._server: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    async def call(self, name: str, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
        request = pickle.dumps(_request(function, arguments))
        async with AsyncExitStack() as slot, AsyncExitStack() as starting:
            # The wait for a process, and its start, are not the tool's time. They may follow another tenant's crash.
            starting.enter_context(CURRENT.get()[0].clock_stopped())
            await slot.enter_async_context(_SLOTS.held())
            reader, writer = await asyncio.open_connection(sock=self._connect())
            try:
                writer.writelines([len(request).to_bytes(LENGTH_BYTES), request])
                with suppress(TimeoutError):
                    await asyncio.wait_for(reader.read(1), _START_SECONDS)
                await starting.aclose()
                reply = (await reader.read()).removeprefix(LOADED)
            except ConnectionError:
                reply = b""
            except asyncio.CancelledError:
                # The monitor closes its end once the process is gone, so that a retry cannot overlap with it.
                with suppress(OSError, TimeoutError):
                    writer.write_eof()
                    await asyncio.wait_for(reader.read(), _KILL_SECONDS)
                raise
            finally:
                writer.close()
        if not reply:
            raise NodeError("its process was lost before it answered", reason=Reason.NO_REPLY)
        return _result(name, pickle.loads(reply))

    def _connect(self) -> socket.socket:
        if self._server is None or self._server[0].poll() is not None:
            self.close()
            control, theirs = socket.socketpair()
            with theirs:
                command = [sys.executable, "-P", "-m", f"{__package__}.fork_server", str(theirs.fileno())]
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=2, pass_fds=[theirs.fileno()])
            self._server = process, control
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._server[1], [b"."], [theirs.fileno()])
        return ours

    def close(self) -> None:
        if self._server:
            process, control = self._server
            control.close()
            process.kill()
            process.wait()


@asynccontextmanager
async def open_tool_processes(_config: object) -> AsyncIterator[ToolProcesses]:
    processes = ToolProcesses()
    try:
        yield processes
    finally:
        processes.close()


def _request(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Request:
    module = sys.modules.get(getattr(function, "__module__", None) or "__main__")
    # Importing the main script would start the whole program again, and a bound method would lose its object's state.
    if module is None or module.__name__ == "__main__" or hasattr(function, "__self__"):
        raise NotIsolated("it is a method, or belongs to the main script")
    try:
        call = pickle.dumps((function, dict(arguments)))
    except Exception as error:
        raise NotIsolated(str(error)) from None
    return Request(sys.path, module.__name__, getattr(module, "__file__", None), context(), call)


def _result(name: str, ending: Ending) -> Any:
    if ending.exit_code or not ending.outcome:
        code = ending.exit_code
        how = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit status {code}"
        message = f"tool '{name}' killed the process that it ran in ({how})"
        _log.error("%s, in %s", message, place_of(context()))
        raise RemoteFailure(message, True, Reason.PROCESS_DIED, {}, may_have_acted=True)
    outcome = pickle.loads(ending.outcome)
    if isinstance(outcome, NotLoaded):
        raise NotIsolated(outcome.cause)
    if isinstance(outcome, Raised):
        raise RemoteFailure(*outcome)
    return outcome.value
