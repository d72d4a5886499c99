"""The compose files, as Compose reads them, and their commands as plain processes. No image is built."""

import asyncio
import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from sealflow.activities.programs import find_program
from sealflow.service.temporal.embedded import TUNING, EmbeddedTemporal
from sealflow.settings.config import Config
from sealflow.tracing import SigningKeys, verify
from tests.support.flows import chain, node
from tests.support.http import Client, new_session
from tests.support.processes import COMMAND, free_port
from tests.support.runs import eventually
from tests.support.servers.postgres import find_programs, running_postgres
from tests.support.shared import ROOT

DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
HEALTH_CHECK, DEFAULT_COMMAND = map(json.loads, re.findall(r"CMD (\[.*\])", DOCKERFILE))
BARE = {name: os.environ[name] for name in ("PATH", "HOME", "XDG_CACHE_HOME") if name in os.environ}


@pytest.fixture
async def compose(tmp_path):
    program = await find_program(Config.load(), "docker-compose", "docker-compose>=2.24")
    shutil.copytree(ROOT / "docker", tmp_path / "docker", ignore=shutil.ignore_patterns("*.env"))

    def read(name):
        command = [program, "--file", tmp_path / "docker" / name, "config", "--format", "json"]
        return subprocess.run(command, capture_output=True, text=True, env=BARE)

    return read


async def contain(stack, folder, command, environment):
    """Starts what a container would, on a free loopback port, and waits for the image's own health check."""
    port, log = str(free_port()), folder.with_suffix(".log")
    command = [{"8000": port, "0.0.0.0": "127.0.0.1"}.get(word, word) for word in command]
    env = BARE | environment | {"SEALFLOW_DATA_DIR": str(folder), "PYTHONPATH": str(ROOT)}
    process = stack.enter_context(
        subprocess.Popen([*COMMAND, *command], env=env, stderr=stack.enter_context(log.open("w")))
    )
    stack.callback(process.kill)
    check = [COMMAND[0], *(word.replace("8000", port) for word in HEALTH_CHECK[1:])]

    async def healthy():
        assert process.poll() is None, log.read_text()
        await asyncio.sleep(0.3)
        return (await asyncio.to_thread(subprocess.run, check, capture_output=True)).returncode == 0

    await eventually(healthy, 120)
    return f"http://127.0.0.1:{port}"


async def trace_through(url, folder):
    """Runs a flow with the command line's credentials, as `docker compose exec` would."""
    announced = folder / "server.json"
    key = json.loads(await eventually(lambda: announced.exists() and announced.read_text()))["key"]
    async with new_session() as session:
        api = Client(session, url, token=key)
        run_id = await api.start(await api.save(chain(node("a", "text"))))
        assert (await api.finished(run_id))["status"] == "completed"
        return await api.trace(run_id)


async def test_the_one_container_runs_a_flow_with_no_settings(compose, tmp_path):
    (service,) = json.loads(compose("compose.yaml").stdout)["services"].values()
    with ExitStack() as stack:
        url = await contain(stack, tmp_path / "data", service.get("command") or DEFAULT_COMMAND, {})
        trace = await trace_through(url, tmp_path / "data")
    verify(trace, SigningKeys((tmp_path / "data/signing-secret").read_text()))


async def test_the_cluster_has_no_default_password_and_its_commands_run_a_flow(compose, tmp_path):
    assert "run docker/make-secrets" in compose("compose.cluster.yaml").stderr
    made = [subprocess.run(tmp_path / "docker/make-secrets", capture_output=True).returncode for _ in range(2)]
    assert made == [0, 1]
    services = json.loads(compose("compose.cluster.yaml").stdout)["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}

    temporal = EmbeddedTemporal(Config.load(tmp_path))
    async with running_postgres() as postgres:
        if not postgres.has_pgvector:
            pytest.skip("this PostgreSQL lacks pgvector, which the cluster's has")
        psql = [
            await find_programs() / "psql",
            postgres.url,
            "-v",
            "ON_ERROR_STOP=1",
            "-f",
            ROOT / "docker/databases.sql",
        ]
        subprocess.run(psql, env=services["postgres"]["environment"], check=True, capture_output=True)
        try:
            address = await temporal.start()

            def start(name):
                given = services[name]["environment"]
                url = given["SEALFLOW_DATABASE_URL"].replace("@postgres/", f"@127.0.0.1:{postgres.port}/")
                here = {"SEALFLOW_DATABASE_URL": url, "SEALFLOW_TEMPORAL_ADDRESS": address}
                return contain(stack, tmp_path / name, services[name]["command"], given | here)

            with ExitStack() as stack:
                api, _ = await asyncio.gather(start("api"), start("worker"))
                trace = await trace_through(api, tmp_path / "api")
        finally:
            await temporal.stop()
    verify(trace, SigningKeys(services["worker"]["environment"]["SIGNING_SECRET"]))


def test_the_cluster_uses_only_tuning_that_the_embedded_temporal_has_tried():
    tuned = yaml.safe_load((ROOT / "docker/temporal.yaml").read_text())
    assert {name: json.dumps(rule["value"]) for name, (rule,) in tuned.items()}.items() <= TUNING.items()
