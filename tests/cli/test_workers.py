"""`sealflow serve --workers`: several processes on one port."""

import asyncio
import os
import re
import signal
from pathlib import Path

import pytest

from tests.support.flows import chain
from tests.support.processes import Server, children_of, descendants, free_port, is_running, sealflow
from tests.support.runs import eventually


def servers_of(server):
    return [
        pid for pid in children_of(server.process.pid) if b"--supervised" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]


async def test_processes_share_a_port_are_replaced_and_drain(tmp_path, bank, database):
    settings = database()
    async with Server(tmp_path / "data", options=["--workers", "2"], **settings) as server:
        await eventually(lambda: "sealflow is serving" in server.log.read_text())
        api, first, temporal = server.api, servers_of(server), server.temporal_pids()
        assert len(first) == 2
        flow_id = await api.save(chain(bank.request("pay", "{{name}}")))
        for number in range(3):
            await api.finished(await api.start(flow_id, {"name": f"early-{number}"}))

        async def every_run_is_counted():
            text = (await api.send("GET", "/metrics")).body.decode()
            started = dict(re.findall(r'^sealflow_runs_started_total{process="(\d)"} (.*)', text, re.M))
            return started.keys() == {"0", "1"} and sum(map(float, started.values())) == 3 and "leases 2.0" in text

        await eventually(every_run_is_counted)

        bank.behave = lambda name, tries: "ok" if tries else "hang"
        run_id = await api.start(flow_id, {"name": "killed"})
        await eventually(lambda: bank.keys["killed"])
        for pid in first:
            os.kill(pid, signal.SIGKILL)
        await eventually(lambda: not any(map(is_running, first)))
        # The port stays open, so a command that comes now waits for a replacement, and its key still serves.
        listed = await sealflow(server.data_dir, "runs", "list", "--json", **settings)
        assert run_id in listed.stdout.decode(), listed.stderr
        assert (await api.finished(run_id))["status"] == "completed"
        assert len(bank.keys["killed"]) == 2 and len(set(bank.keys["killed"])) == 1
        assert server.temporal_pids() == temporal

        async def both_are_back():
            return b"leases 2.0" in (await api.send("GET", "/metrics")).body

        await eventually(both_are_back)
        everything = descendants(server.process.pid)
        server.process.terminate()
        assert await asyncio.to_thread(server.process.wait, 60) == 0
        await eventually(lambda: not any(map(is_running, everything)))


async def test_nothing_outlives_a_killed_supervisor(tmp_path):
    async with Server(tmp_path / "data", options=["--workers", "auto"], SEALFLOW_SERVICE_KEY="") as server:
        await eventually(lambda: "That link works once" in server.log.read_text())
        assert server.log.read_text().count("Sign in as the administrator") == 1
        everything = descendants(server.process.pid)
        server.kill()
        await eventually(lambda: not any(map(is_running, everything)))


async def test_a_mistake_is_reported_once_and_ends_the_command(tmp_path):
    done = await sealflow(tmp_path / "data", "serve", "--port", free_port(), "--workers", 3, "--app", "nowhere.py")
    assert done.returncode == 2 and done.stderr.count(b"sealflow: ") == 1 and b"nowhere.py" in done.stderr


@pytest.mark.parametrize("count", ["0", "many"])
async def test_a_bad_count_is_refused(tmp_path, count):
    done = await sealflow(tmp_path / "data", "serve", "--workers", count)
    assert done.returncode == 2 and b"give `auto`, or a whole number" in done.stderr
