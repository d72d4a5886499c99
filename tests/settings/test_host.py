"""A library leaves the program that hosts it, and that program's folders, as they were."""

import csv
import gc
import logging
import stat
import subprocess

import pytest
import sqlglot

from sealflow import NodeError, Sealflow, load_flow
from sealflow.activities.knowledge.sql.statements import untrusted
from sealflow.activities.services import Services
from sealflow.activities.spreadsheets.delimited import read_rows
from sealflow.service.operations.copies import back_up, restore
from sealflow.settings.config import Config
from tests.support.flows import chain, node


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def open_to_others(folder):
    return [path.name for path in folder.iterdir() if mode(path) & 0o077]


def public_folder(path):
    path.mkdir()
    path.chmod(0o755)
    return path


async def test_a_folder_that_was_there_keeps_its_mode_and_all_that_we_put_in_it_is_private(tmp_path):
    folder = public_folder(tmp_path / "data")
    async with Sealflow(folder) as app:
        await app.run(load_flow(chain(node("a", "text", text="x"))))
        made = {path.name for path in folder.iterdir()}
        assert made >= {"sealflow.db", "sealflow.db-wal", "signing-secret", "encryption-key", "temporal", "workers"}
        assert (mode(folder), open_to_others(folder)) == (0o755, [])
    await back_up(Config.load(folder, {}), tmp_path / "backup")
    for path in (tmp_path / "backup").iterdir():
        path.chmod(0o644)  # As it comes back from object storage.
    await restore(Config.load(public_folder(tmp_path / "new"), {}), tmp_path / "backup")
    assert (mode(tmp_path / "new"), open_to_others(tmp_path / "new")) == (0o755, [])


async def test_our_files_that_others_could_read_are_closed_and_the_users_own_are_left(tmp_path, caplog):
    config = Config.load(public_folder(tmp_path / "data"), {})
    first = Services(config)
    (config.data_dir / "notes.txt").touch()
    for path in config.data_dir.iterdir():
        path.chmod(0o644)
    config.data_dir.chmod(0o777)
    await Services(config).close()
    assert open_to_others(config.data_dir) == ["notes.txt"] and "chmod o-w" in caplog.text
    await first.close()


@pytest.mark.slow
def test_git_leaves_out_a_data_folder_that_sealflow_made(tmp_path):
    Config.load(tmp_path / ".sealflow", {}).generated_secret("signing-secret")
    (tmp_path / "app.py").touch()
    added = subprocess.check_output("git init -q && git add . && git ls-files", shell=True, cwd=tmp_path, text=True)
    assert added == "app.py\n"


def test_a_long_cell_is_read_and_the_hosts_limit_on_one_stays():
    assert [row.cells for row in read_rows("x" * 200_000 + ",y", ",")] == [["x" * 200_000, "y"]]
    with pytest.raises(csv.Error, match="field limit"):
        list(csv.reader(["x" * 200_000]))


def test_users_sql_stays_out_of_the_log_and_the_hosts_does_not(caplog):
    caplog.set_level(logging.WARNING)
    with pytest.raises(NodeError):
        untrusted("VACUUM the_users", "sqlite")
    sqlglot.parse("VACUUM the_hosts", dialect="sqlite")
    assert "the_hosts" in caplog.text and "the_users" not in caplog.text


async def test_the_hosts_garbage_collector_is_left_as_it_is(tmp_path):
    before = gc.get_threshold(), gc.isenabled(), gc.get_freeze_count()
    async with Sealflow(tmp_path) as app:
        await app.run(load_flow(chain(node("a", "text", text="x"))))
        assert (gc.get_threshold(), gc.isenabled(), gc.get_freeze_count()) == before
