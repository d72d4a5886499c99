"""What becomes of sandboxes, parsers and MCP servers when the service is killed, or is told to stop."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from sealflow.activities.knowledge.documents.jobs import Job
from sealflow.activities.knowledge.documents.reading import read_sections
from tests.support.connections import Tenant
from tests.support.flows import chain, node
from tests.support.processes import Server, descendants, is_running
from tests.support.runs import eventually

ENDLESS = {"javascript": "while (true) {}", "python": "while True: pass", "bash": "while :; do :; done"}
PROGRAMS = {"javascript": b"javascript_process", "python": b"monty", "bash": b"bash\0/script"}
PARSER = b"documents.process"
READ = """
import asyncio, sys
from pathlib import Path
from sealflow.activities.knowledge.documents.jobs import Job
from sealflow.activities.knowledge.documents.reading import read_sections
from sealflow.activities.services import Resources
from sealflow.settings.config import Config
asyncio.run(read_sections(Resources(Config.load(sys.argv[1])), Path(sys.argv[1], "fifo"), "it", Job("text/plain")))
"""


def running(parent, program, ticks=0):
    """The descendants that run a program, and have used this much processor time."""
    found = []
    for pid in descendants(parent):
        with suppress(OSError):
            used = int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11])
            if program in Path(f"/proc/{pid}/cmdline").read_bytes() and used >= ticks:
                found.append(pid)
    return found


def endless(language):
    return chain(node("it", "code", language=language, code=ENDLESS[language], timeoutMs=600_000))


async def all_end(pids):
    try:
        await eventually(lambda: not any(map(is_running, pids)), 20)
    finally:
        for pid in filter(is_running, pids):
            os.kill(pid, signal.SIGKILL)


async def test_busy_sandboxes_and_mcp_servers_die_with_a_server_that_is_killed(tmp_path):
    async with Server(tmp_path / "data") as server:
        api, pid = server.api, server.process.pid
        deaf = "import os; os.fork()\nwhile 'deaf': pass"
        await Tenant(api).connect("deaf", kind="mcp", command=sys.executable, args=["-c", deaf])
        for flow in (*map(endless, ENDLESS), chain(node("it", "mcp_tool", toolServer="deaf", toolName="any"))):
            await api.start(await api.save(flow))
        await eventually(lambda: all(running(pid, program, ticks=10) for program in (*PROGRAMS.values(), b"deaf")))
        started = descendants(pid)
        server.kill()
        await all_end(started)


async def test_a_parser_dies_with_a_process_that_is_killed(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", READ, tmp_path)
    with await asyncio.to_thread(open, tmp_path / "fifo", "w"):
        (parser,) = running(process.pid, PARSER)
        process.kill()
        await process.wait()
        await all_end([parser])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
async def test_a_signal_to_every_process_fails_no_script(tmp_path, number):
    async with Server(tmp_path / "data", SEALFLOW_DRAIN_SECONDS="1") as server:
        api, pid = server.api, server.process.pid
        runs = [await api.start(await api.save(endless(language))) for language in ENDLESS]
        await eventually(lambda: all(running(pid, program, ticks=10) for program in PROGRAMS.values()))
        for process in (pid, *descendants(pid)):
            with suppress(ProcessLookupError):
                os.kill(process, number)
        assert await asyncio.to_thread(server.process.wait) == 0
        await server.start()
        assert [(await api.execution(run))["status"] for run in runs] == ["running"] * 3
        await eventually(lambda: all(running(server.process.pid, program) for program in PROGRAMS.values()))


async def test_a_parser_that_a_stop_signal_ends_is_started_again(app, tmp_path):
    os.mkfifo(path := tmp_path / "document")
    reading = asyncio.create_task(read_sections(app.runtime.services.resources, path, "it", Job("text/plain")))
    with await asyncio.to_thread(open, path, "w"):
        path.unlink()
        path.write_text("Plain words.")
        (parser,) = running(os.getpid(), PARSER)
        os.kill(parser, signal.SIGTERM)
        assert (await reading)[0].text == "Plain words."


async def test_a_script_that_always_ends_as_if_signalled_fails(tenant):
    assert "status 143" in await tenant.error_of("code", language="bash", code="exit 143")
