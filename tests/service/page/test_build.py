"""Nothing but the page itself depends on its build."""

import subprocess
import sys
import zipfile

import pytest

from sealflow.activities.programs import cache_folder
from sealflow.service.page.bundling import usable_node
from sealflow.settings.config import Config
from tests.support.flows import chain
from tests.support.processes import Server, environment
from tests.support.shared import ROOT


@pytest.fixture
def broken_npm(tmp_path):
    """A PATH whose Node is new enough, and whose npm reaches no registry."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name, script in (("node", "echo v22.0.0"), ("npm", "echo no registry; exit 1")):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return f"{folder}:{environment(tmp_path)['PATH']}"


@pytest.mark.slow
def test_an_old_node_is_passed_over(broken_npm, tmp_path):
    assert usable_node(broken_npm) == tmp_path / "bin" / "node"
    (tmp_path / "bin" / "node").write_text("#!/bin/sh\necho v18.19.0\n")
    assert usable_node(broken_npm) is None


async def test_flows_run_although_the_page_cannot_be_built(broken_npm, tmp_path):
    cache = tmp_path / "cache" / "sealflow"
    cache.mkdir(parents=True)
    for fetched in cache_folder(Config.load(None)).glob("temporal*"):
        (cache / fetched.name).symlink_to(fetched)
    async with Server(tmp_path / "data", PATH=broken_npm, XDG_CACHE_HOME=str(cache.parent)) as server:
        assert not (cache / "dashboard").exists()
        assert (await server.api.send("GET", "/")).status == 503
        assert "no registry" in server.log.read_text()
        run_id = await server.api.start(await server.api.save(chain()))
        assert (await server.api.finished(run_id))["status"] == "completed"


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_a_wheel_whose_page_cannot_be_built_carries_its_sources(broken_npm, tmp_path):
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+file://{ROOT}"]
    subprocess.run(command, env=environment(tmp_path, PATH=broken_npm, PYTHONPATH=""), check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert "sealflow/service/page/sources/src/main.tsx" in zipfile.ZipFile(wheel).namelist()
