"""Bash, under bubblewrap. It sees the system's programs and an empty `/tmp`, and nothing else of the host."""

import asyncio
import math
import os
import re
import shlex
import signal
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.programs import find_program
from sealflow.activities.sandbox.errors import ScriptError, out_of_memory, out_of_time
from sealflow.activities.sandbox.priority import Priority
from sealflow.activities.sandbox.quota import run_quota
from sealflow.flows.limits import Limits
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.values import as_text, decode, encode
from sealflow.settings.config import Config
from sealflow.supervision.children import STOP_SIGNALS, Interrupted, restarting
from sealflow.supervision.fair_share import TENANT, FairShare

_AT_ONCE = 32
_MOST_PROCESSES = 64
_WATCH_SECONDS = 0.05
_LONGEST_EXPORT = 100_000
"""Linux refuses to start a program with a variable over 128 KiB."""
_KEPT_ERROR_BYTES = 2000
_SYSTEM = (
    *("/bin", "/lib", "/lib64", "/etc/alternatives"),
    *("/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/share"),
)
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--uid", "65534", "--gid", "65534"),
    *("--hostname", "sandbox", "--die-with-parent"),
    *(argument for folder in _SYSTEM for argument in ("--ro-bind-try", folder, folder)),
    *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--remount-ro", "/dev"),
)
_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "HOME": "/tmp", "TZ": "UTC", "LANG": "C.UTF-8"}


class _Bubblewrap(NamedTuple):
    program: Path
    slots: FairShare


async def run_bash(context: NodeContext, code: str, given: Any, variables: Mapping[str, Any], *, seconds: float) -> Any:
    """What the script prints: its JSON value if it has one, and otherwise its text.

    `given` is on its standard input as JSON. `variables` are shell variables, as text.
    """
    if sys.platform != "linux":
        raise NodeError("Bash needs the bubblewrap sandbox, which runs only on Linux", permanent=True)
    limits = context.limits
    seconds = min(seconds, limits.script_seconds)
    bubblewrap = await context.resource(_find_bubblewrap)
    contents = (code.replace("\r\n", "\n").encode(), _assignments(code, variables), encode(given) + b"\n")

    async def run() -> bytes:
        try:
            async with asyncio.timeout(seconds):
                return await _run(bubblewrap.program, contents, limits)
        except TimeoutError:
            raise out_of_time(seconds) from None

    async with run_quota(context, "bash"), bubblewrap.slots.slot(TENANT.get()):
        printed = await restarting(run)
    try:
        text = printed.decode()
    except UnicodeDecodeError:
        raise ScriptError("the script printed bytes that are not UTF-8: pipe them through base64") from None
    with suppress(ValueError, RecursionError):
        return decode(text)
    return text.removesuffix("\n")


def _assignments(code: str, variables: Mapping[str, Any]) -> bytes:
    """The variables as a script for Bash to source inside the sandbox.

    In bubblewrap's environment, LD_PRELOAD would act outside it.
    """
    lines = ["unset BASH_ENV"]
    for name, value in variables.items():
        if name in code and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            if "\0" in (text := as_text(value)):
                raise NodeError(f"${name} would hold a null character: read standard input instead", permanent=True)
            lines.append(f"{'export ' if len(text.encode()) <= _LONGEST_EXPORT else ''}{name}={shlex.quote(text)}")
    return "\n".join(lines).encode()


async def _run(program: Path, contents: tuple[bytes, bytes, bytes], limits: Limits) -> bytes:
    kibibytes = math.ceil(limits.script_bytes / 1024)
    with ExitStack() as files:
        script, variables, stdin, info = (files.enter_context(_in_memory(data)) for data in (*contents, b""))
        process = await asyncio.create_subprocess_exec(
            program,
            *(*_ISOLATION, "--size", str(limits.script_bytes), "--tmpfs", "/tmp", "--chdir", "/tmp"),
            *(
                "--ro-bind-data",
                str(script.fileno()),
                "/script",
                "--ro-bind-data",
                str(variables.fileno()),
                "/variables",
            ),
            *("--remount-ro", "/", "--info-fd", str(info.fileno())),
            *("bash", "-c", f"ulimit -c 0 -d {kibibytes} -f {kibibytes}; BASH_ENV=/variables exec bash /script"),
            stdin=stdin,
            stdout=PIPE,
            stderr=PIPE,
            pass_fds=(script.fileno(), variables.fileno(), info.fileno()),
            env=_ENVIRONMENT,
            start_new_session=True,
        )
        reading = asyncio.ensure_future(asyncio.gather(_output(process, limits), _errors(process), process.wait()))
        try:
            with Priority(process.pid).watched():
                while not (await asyncio.wait([reading], timeout=_WATCH_SECONDS))[0]:
                    _check_usage(info, limits)
            printed, errors, status = reading.result()
        finally:
            _kill(process)
            await asyncio.wait([reading])
            reading.exception()
    if status and errors.startswith("bwrap:"):
        raise NodeError(f"Bash is refused, as this machine allows no sandbox for it ({errors})", permanent=True)
    if status:
        failure = ScriptError(f"the script ended with status {status}" + (f": {errors}" if errors else ""))
        # The signal may have reached bubblewrap first, or the shell inside it.
        raise Interrupted(failure) if -status in STOP_SIGNALS or status - 128 in STOP_SIGNALS else failure
    return printed


def _kill(process: Process) -> None:
    """End the whole group: a sandbox that is still being set up does not yet die with its parent."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def _in_memory(data: bytes) -> IO[bytes]:
    # A Python that was built for an old C library, as conda-forge's is, has no memfd_create.
    file = os.fdopen(os.memfd_create("sealflow"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file


async def _output(process: Process, limits: Limits) -> bytes:
    assert process.stdout
    printed = bytearray()
    while chunk := await process.stdout.read(2**16):
        printed += chunk
        if len(printed) > limits.value_bytes:
            _kill(process)
    limits.check("value_bytes", len(printed), "the size in bytes of what the script had printed")
    return bytes(printed)


async def _errors(process: Process) -> str:
    assert process.stderr
    tail = b""
    while chunk := await process.stderr.read(2**16):
        tail = (tail + chunk)[-_KEPT_ERROR_BYTES:]
    return tail.decode(errors="replace").strip()


def _check_usage(info: IO[bytes], limits: Limits) -> None:
    """Bound the script's processes together. `ulimit` bounds each alone, and does not count them under root."""
    sizes = []
    with suppress(OSError, ValueError):
        processes = Path(f"/proc/{decode(os.pread(info.fileno(), 4096, 0))['child-pid']}/root/proc")
        if not processes.samefile("/proc"):  # Until it is set up, the sandbox still has the host's.
            for statistics in processes.glob("[0-9]*/statm"):
                with suppress(OSError):
                    _, resident, shared, *_ = statistics.read_text().split()
                    sizes.append((int(resident) - int(shared)) * os.sysconf("SC_PAGE_SIZE"))
    if len(sizes) > _MOST_PROCESSES:
        raise NodeError(f"the script has more than {_MOST_PROCESSES} processes", permanent=True, reason=Reason.LIMIT)
    if sum(sizes) > limits.script_bytes:
        raise out_of_memory(limits)


@asynccontextmanager
async def _find_bubblewrap(config: Config) -> AsyncIterator[_Bubblewrap]:
    yield _Bubblewrap(await find_program(config, "bwrap", "bubblewrap>=0.8"), FairShare(_AT_ONCE))
