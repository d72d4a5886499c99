"""The commands of the page on deploying."""

import json

import pytest

from tests.support.pages import Page
from tests.support.servers.postgres import running_postgres


@pytest.fixture
async def postgres():
    """The PostgreSQL that tests share has fsync off, which the doctor reports."""
    async with running_postgres() as server:
        yield server


async def test_an_installation_is_backed_up_restored_and_moved(tmp_path, postgres):
    page, url = Page("docs/reference/deploying.md", tmp_path, SIGNING_SECRET=""), postgres.new_database().url
    trace = await page.run(
        "sealflow run examples/restock/flow.json --app examples/restock/tools.py --input @examples/restock/input.json"
        " --id first --trace first.jsonl > output.json; cat first.jsonl"
    )
    await page.sh("sealflow backup", {"/backups": "backups"})
    moving = {"postgresql://sealflow:...@db/sealflow": url}
    await page.sh("sealflow migrate", moving, SEALFLOW_DATA_DIR="new")
    page.settings |= {"SEALFLOW_DATA_DIR": "new", "SEALFLOW_DATABASE_URL": url}
    assert await page.run("sealflow runs trace first") == trace
    (problem,) = (one for one in json.loads(await page.run("sealflow doctor --json", status=1)) if not one["ok"])
    assert "sealflow.db.migrated" in problem["detail"]
