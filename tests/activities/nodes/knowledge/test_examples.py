"""The pages on files, knowledge and datasets, followed as they are written."""

import json

import pytest

from tests.support.connections import Tenant
from tests.support.flows import chain
from tests.support.pages import Page
from tests.support.processes import Server
from tests.support.stand_ins.knowledge import pdf, workbook
from tests.support.stand_ins.models import model_server

SQL = "SELECT category, AVG(hours_to_solve) AS hours FROM tickets GROUP BY category ORDER BY hours DESC LIMIT 1"


def echo(request):
    return SQL if "SELECT statement" in request.texts[0] else request.texts[-1]


def last_value(printed):
    return json.loads("{\n" + f"\n{printed}".rpartition("\n{\n")[2])


@pytest.fixture(scope="module")
async def server(tmp_path_factory, local_model):
    async with (
        model_server(echo) as model,
        Server(tmp_path_factory.mktemp("pages") / "data", **model.settings) as server,
    ):
        yield server


def page_of(server, name):
    return Page(f"docs/reference/{name}.md", server.data_dir.parent)


async def test_the_ticket_analysis_combines_rows_and_passages_and_its_source_takes_values(server):
    page = page_of(server, "datasets")
    output = last_value(await page.sh("cd examples/ticket-analysis"))
    assert output["sql"] == SQL
    assert '[{"category":"mail sync","hours":12}]' in output["reply"]
    assert "[1] handbook.md, section Mail sync" in output["reply"]
    given = {"category": "mail sync", "ids": list(range(100))}
    assert (await Tenant(server.api).run(chain(*page.data("id: open_tickets")), given)).output["rowCount"] > 0


async def test_the_contract_review_takes_a_file_and_gives_one(server):
    page = page_of(server, "files")
    output = json.loads(await page.sh("sealflow run examples/contract-review"))
    assert "contract.md, section 4. Liability" in await page.run(f"sealflow files get {output['fileId']}")
    (page.folder / "contract.pdf").write_bytes(pdf("A contract"))
    token = (await server.api.ok("POST", "/api/admin/tokens", {"userId": "reader", "roles": ["runner"]}))["token"]
    uploaded = json.loads(await page.sh("curl", TOKEN=token, SEALFLOW=server.api.url))["file"]
    assert uploaded.keys() >= page.data('"sizeBytes"').keys() and uploaded["mimeType"] == "application/pdf"


async def test_a_knowledge_base_is_filled_and_searched(server):
    page = page_of(server, "knowledge")
    (page.folder / "policies.pdf").write_bytes(pdf("The office opens at nine.", "Refunds are paid within five days."))
    (page.folder / "faq.md").write_text("# Parking\n\nVisitors park behind the building.")
    best, shown = last_value(await page.sh("knowledge add handbook"))["results"][0], page.data('"place"')
    assert best | {"score": 0, "digest": ""} == shown | {"score": 0, "digest": ""}
    await page.run("""sealflow knowledge add handbook faq.md --metadata '{"year": 2026}'""")
    run = await Tenant(server.api).run(chain(*page.data("knowledge_retrieval")), {"question": "where can I park?"})
    assert [result["source"] for result in run.output["results"]] == ["faq.md"]


async def test_a_dataset_is_made_filled_and_asked(server):
    page = page_of(server, "datasets")
    rows = [["id", "name", "work_experience"], [1, "Ana", "Baking bread"], [2, "Bo", "Building oil rigs at sea"]]
    (page.folder / "candidates.xlsx").write_bytes(workbook(People=rows))
    assert [one["name"] for one in last_value(await page.sh("datasets set candidates"))["results"]] == ["Bo", "Ana"]
    (page.folder / "more.csv").write_text("ID;Remarks;Name\n1.000;call back;Cy\n")
    await page.run("sealflow datasets import candidates more.csv --decimal-mark , --ignore-column remarks")
    found = await server.api.ok("POST", "/api/datasets/candidates/query", {"ids": [1000]})
    assert found["results"] == [{"id": 1000, "name": "Cy", "work_experience": None}]
