"""A command that only looks makes no key and no folder."""

import asyncio
import subprocess

import pytest

from sealflow.cli.main import main
from tests.support.processes import environment, sealflow
from tests.support.shared import ROOT

KEYS = {"SEALFLOW_ENCRYPTION_KEY": "an-encryption-key-that-only-tests-use"}
LOOKS = [
    *("keys public", "keys list", "keys rotate", "runs list", "runs show r", "runs trace r", "runs logs r"),
    *("runs approve r", "runs cancel r", "runs erase r --all", "usage", "sign-in"),
    *("flows list", "flows pull flows", "files list", "files get f", "secrets list", "secrets rotate", "tokens list"),
    *("users list", "connections list", "operators show o", "knowledge list", "datasets query d"),
    *("ledger checkpoint", "ledger export -o ledger.zip", "backup copy", "archive --older-than 1 --to old"),
]


@pytest.mark.parametrize("command", LOOKS)
def test_a_command_refuses_a_folder_that_is_no_installation_and_leaves_it_empty(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sealflow.service.telemetry.log_lines.configure_logging", lambda settings: None)
    assert main(command.split()) == 2
    assert str(tmp_path / ".sealflow") in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["doctor", "tools"])
async def test_a_command_that_has_something_to_say_without_an_installation_makes_none(command, tmp_path):
    done = await sealflow(tmp_path / "data", command, SIGNING_SECRET="")
    assert done.returncode == 0, done.stdout + done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("forgotten", ["SIGNING_SECRET", "SEALFLOW_ENCRYPTION_KEY"])
async def test_a_key_that_was_not_exported_is_not_replaced_by_a_new_one(forgotten, tmp_path):
    assert (await sealflow(tmp_path, "users", "set", "ada", "--role", "viewer", **KEYS)).returncode == 0
    before = sorted(tmp_path.iterdir())
    for command, status in ((("runs", "list"), 2), (("doctor",), 1)):
        done = await sealflow(tmp_path, *command, **KEYS | {forgotten: ""})
        assert (done.returncode, forgotten.encode() in done.stdout + done.stderr) == (status, True)
    assert sorted(tmp_path.iterdir()) == before


async def test_postgresql_is_read_with_keys_from_the_environment_and_no_folder(postgres, tmp_path):
    settings = KEYS | {"SEALFLOW_DATABASE_URL": postgres.new_database().url}
    assert (await sealflow(tmp_path / "data", "runs", "list", **settings)).returncode == 0
    assert not list(tmp_path.iterdir())


async def test_the_run_script_works_in_a_new_folder(tmp_path):
    env = environment(tmp_path / "new" / "data", SIGNING_SECRET="")
    done = await asyncio.to_thread(subprocess.run, [ROOT / "run"], env=env, capture_output=True)
    assert (done.returncode, b"valid" in done.stdout.lower()) == (0, True), done.stderr
