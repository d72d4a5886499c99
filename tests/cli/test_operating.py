import json

from tests.support.pages import Page


async def test_the_page_finds_a_run_by_its_label_and_cancels_it_in_bulk(api, app, tmp_path):
    page = Page("docs/reference/operating.md", tmp_path, SEALFLOW_URL=api.url, SEALFLOW_TOKEN=api.token)
    page.save("claim.yaml", "concurrency:")
    printed = await page.sh("--label claim=4711")
    (run,) = await app.list_runs(label={"claim": 4711, "region": "eu"})
    assert printed.count(run["id"]) == printed.count("claim=4711,region=eu") == 2
    assert (await api.finished(run["id"]))["status"] == "cancelled"

    job = json.loads(await page.run("sealflow runs retry --status cancelled --wait --json"))
    assert (job["status"], job["done"]) == ("completed", 1)
    assert [run["status"] for run in await app.list_runs(label={"claim": 4711})] == ["awaiting_approval", "cancelled"]
