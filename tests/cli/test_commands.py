import asyncio
import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.flows import call, chain, node
from tests.support.processes import COMMAND, children_of, environment, is_running, lease_keepers_of, sealflow
from tests.support.runs import eventually
from tests.support.shared import ROOT
from tests.support.stress.chaos import APP, crash_server, effects_in

EXAMPLE = ROOT / "examples" / "restock"


def write(path, document):
    path.write_text(json.dumps(document))
    return path


async def test_the_example_runs_to_a_trace_that_the_public_key_verifies(tmp_path):
    data, trace, generated = tmp_path / "data", tmp_path / "trace.jsonl", {"SIGNING_SECRET": ""}
    arguments = [
        EXAMPLE / "flow.json",
        "--app",
        EXAMPLE / "tools.py",
        "--input",
        f"@{EXAMPLE}/input.json",
        "--id",
        "r1",
    ]
    ran = await sealflow(data, "run", *arguments, "--trace", trace, **generated)
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["quantity"] == 63
    assert b"done   order" in ran.stderr
    key = (await sealflow(data, "keys", "public", **generated)).stdout.decode().strip()
    assert (await sealflow(tmp_path / "nowhere", "verify", trace, "--public-key", key, **generated)).returncode == 0
    assert (await sealflow(data, "run", *arguments, **generated)).stdout == ran.stdout
    assert (await sealflow(data, "runs", "trace", "r1", **generated)).stdout == trace.read_bytes()
    assert (await sealflow(data, "runs", "tail", "r1", **generated)).stdout == trace.read_bytes().partition(b"\n")[2]
    assert json.loads((await sealflow(data, "runs", "show", "r1", **generated)).stdout)["status"] == "completed"
    assert (await sealflow(data, "runs", "list", **generated)).stdout.splitlines()[1].startswith(b"r1   completed")


async def test_stdout_holds_only_the_output_and_a_failure_exits_1(tmp_path):
    app = tmp_path / "noisy.py"
    app.write_text(
        "import os, sealflow\nprint('imported')\n"
        "@sealflow.tool\ndef noisy(n: int):\n    print('chatter'); os.system('echo more')\n    return 6 // n\n"
    )
    flow_file = write(tmp_path / "flow.json", chain(call("a", "noisy")))
    ran = await sealflow(tmp_path / "data", "run", flow_file, "--app", app, "--input", '{"n": 2}')
    assert (ran.returncode, ran.stdout) == (0, b"3\n")
    failed = await sealflow(tmp_path / "data", "run", flow_file, "--app", app, "--input", '{"n": 0}')
    assert (failed.returncode, failed.stdout) == (1, b"")
    assert b"failed at node 'a': ZeroDivisionError" in failed.stderr


@pytest.mark.parametrize(
    ("document", "options", "said"),
    [
        (chain(node("a", "wiat")), [], "node 'a': there is no node type 'wiat'. Fix: did you mean 'wait'?"),
        (chain(call("a", "absent")), [], "node 'a': no tool 'absent' is registered"),
        (chain(), ["--input", "{oops"], "--input is not valid JSON"),
        (chain(), ["--app", "absent.py"], "cannot import --app absent.py: there is no file"),
        (chain(), ["--id", "a/b"], "cannot be a run's id"),
        (chain(), ["--id", "mine"], "cannot be a run's id"),
    ],
)
async def test_bad_usage_exits_2_and_starts_nothing(tmp_path, document, options, said):
    ran = await sealflow(tmp_path / "data", "run", write(tmp_path / "flow.json", document), *options)
    assert (ran.returncode, ran.stdout) == (2, b"")
    assert said in ran.stderr.decode()
    assert b"Traceback" not in ran.stderr
    for database in (tmp_path / "data").glob("sealflow.db"):
        with closing(sqlite3.connect(database)) as connection:
            assert connection.execute("SELECT count(*) FROM runs").fetchall() == [(0,)]


def start_run(folder, document, run_id):
    (folder / "effects").touch()
    command = [*COMMAND, "run", write(folder / f"{run_id}.json", document), "--app", APP, "--id", run_id]
    settings = environment(folder / "data", EFFECTS_FILE=str(folder / "effects"))
    return subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


async def test_ctrl_c_cancels_the_run_and_leaves_no_process(tmp_path):
    with start_run(tmp_path, chain(call("a", "gated")), "stopped") as process:
        await asyncio.to_thread(process.stderr.readline)
        await eventually(lambda: effects_in(tmp_path))
        children = children_of(process.pid)
        process.send_signal(signal.SIGINT)
        _, said = await asyncio.to_thread(process.communicate)
    assert (process.returncode, b"run stopped cancelled" in said) == (1, True)
    assert children
    assert not any(map(is_running, children))


async def test_run_continues_its_own_run_after_a_kill_and_no_other(tmp_path):
    document = chain(call("a", "effect"), call("b", "gated"))
    for run_id, calls in (("own", 2), ("other", 4)):
        with start_run(tmp_path, document, run_id) as process:
            await eventually(lambda calls=calls: len(effects_in(tmp_path)) == calls)
            process.kill()
    (tmp_path / "effects.go").touch()
    with start_run(tmp_path, document, "own") as process:
        assert (await asyncio.to_thread(process.communicate))[0] == b'"through"\n'
    assert [effect[:2] for effect in effects_in(tmp_path)[4:]] == [("own", "b")]
    async with crash_server(tmp_path) as server:
        assert (await server.api.finished("other"))["output"] == "through"


async def test_runs_on_one_folder_share_temporal_and_outlive_its_owner(tmp_path):
    with start_run(tmp_path, chain(call("a", "gated")), "owner") as owner:
        await eventually(lambda: effects_in(tmp_path))
        with start_run(
            tmp_path, chain(call("a", "gated"), call("b", "effect", {}), settings={"fuse": False}), "guest"
        ) as guest:
            await eventually(lambda: len(effects_in(tmp_path)) == 2)
            assert children_of(guest.pid) == lease_keepers_of(guest.pid)
            owner.kill()
            (tmp_path / "effects.go").touch()
            assert json.loads((await asyncio.to_thread(guest.communicate))[0]) == {"n": 1}
    assert [effect[:2] for effect in effects_in(tmp_path)] == [("owner", "a"), ("guest", "a"), ("guest", "b")]


async def test_commands_go_through_the_server_on_their_folder(tmp_path):
    async with crash_server(tmp_path) as server:
        # Only the server has this tool.
        ran = await sealflow(server.data_dir, "run", write(tmp_path / "flow.json", chain(call("a", "effect"))))
        assert json.loads(ran.stdout) == {"n": 1}
        children = children_of(server.process.pid)
        server.process.terminate()
        assert await asyncio.to_thread(server.process.wait) == 0
    assert not any(map(is_running, children))


async def test_nodes_lists_types_as_json(tmp_path):
    types = {listed["type"] for listed in json.loads((await sealflow(tmp_path, "nodes", "--json")).stdout)}
    assert {"trigger", "text", "merge", "wait", "tool"} <= types


@pytest.mark.parametrize("command", [["nodes"], ["validate", f"{EXAMPLE}/flow.json", "--app", f"{EXAMPLE}/tools.py"]])
def test_commands_that_only_read_node_types_load_no_network_library(command):
    program = "import sys; from sealflow.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, *command], capture_output=True, text=True, check=True)
    loaded = set(done.stdout.split())
    assert "sealflow.activities.agents.a2a" in loaded
    assert not loaded & {"aiohttp", "httpx", "temporalio", "numpy", "mcp"}


async def test_an_unknown_option_shows_the_usage_of_its_command(tmp_path):
    ran = await sealflow(tmp_path / "data", "tokens", "create", "--user", "bo")
    assert ran.returncode == 2 and ran.stderr.startswith(b"usage: sealflow tokens create")


async def test_a_secret_given_as_an_argument_is_refused_and_not_repeated(tmp_path):
    ran = await sealflow(tmp_path / "data", "secrets", "set", "TOKEN", "hunter2")
    assert ran.returncode == 2 and b"stdin" in ran.stderr and b"hunter2" not in ran.stderr


async def test_the_data_folder_may_be_named_before_the_command(tmp_path):
    before = await sealflow(tmp_path / "unused", "--data-dir", tmp_path / "data", "keys", "public")
    after = await sealflow(tmp_path / "unused", "keys", "public", "--data-dir", tmp_path / "data")
    assert (before.returncode, before.stdout) == (0, after.stdout)
    assert not (tmp_path / "unused").exists()
