"""The pages on governance, secrets and auditing, followed as their reader would."""

import asyncio
import json
import re

import pytest

from tests.support.flows import chain, node
from tests.support.pages import Page
from tests.support.processes import Server
from tests.support.runs import eventually


@pytest.fixture(scope="module")
async def server(tmp_path_factory):
    async with Server(tmp_path_factory.mktemp("pages") / "data", SEALFLOW_ALLOW_HOSTS="127.0.0.1") as server:
        yield server


@pytest.fixture
def page(server, tmp_path):
    def open_page(name):
        page = Page(f"docs/reference/{name}.md", tmp_path, SEALFLOW_USER="ada")
        page.data_dir = server.data_dir
        return page

    return open_page


def commands(page, containing, replacing=None):
    return re.findall(r"^\$ (.*)", page.block(containing, replacing), re.MULTILINE)


async def test_the_commands_for_tokens_and_users_work(page, server):
    page = page("governance")
    create, listing, revoke, *about_users, remove = commands(page, "tokens create ada")
    ada = server.api.acting(token=(await page.run(create)).strip())
    assert "editor" in await page.run("\n".join(about_users))
    assert (await ada.ok("GET", "/api/me"))["groups"] == ["finance"]
    token_id = re.search(r"\b[0-9a-f]{12}\b", await page.run(listing))[0]
    await page.run(revoke.replace("3f9c01d27a44", token_id))
    assert (await ada.send("GET", "/api/me")).status == 401
    await page.run(remove)
    assert "ada" not in await page.run(about_users[-1])


async def test_the_rules_the_settings_and_the_requests_to_people_work(page, server):
    page, api = page("governance"), server.api
    await api.acting(tenant="other").ok("PUT", "/api/admin/settings", page.data("runBudget"))
    await api.ok("POST", "/api/admin/users", {"userId": "ada", "groups": ["finance"]})
    flow_id = await api.save(chain(*page.data("id: ask"), *page.data("id: gate"), **page.data("deadlineSeconds")))
    run_id = await api.start(flow_id, {"amount": 40, "customer": "Zoë"})
    approve, reject, answer = commands(page, "runs approve RUN_ID", {"RUN_ID": run_id})

    async def waiting_for(kind):
        return [request for request in (await api.execution(run_id))["waiting_for"] if request["kind"] == kind]

    await eventually(lambda: waiting_for("input"))
    await page.run(answer)
    assert (await eventually(lambda: waiting_for("approval")))[0]["message"] == "Refund 40 to Zoë?"
    await page.run(approve)
    assert (await waiting_for("approval"))[0]["approvalProgress"] == "1/2"
    await api.ok("POST", "/api/admin/users", {"userId": "bo", "groups": ["finance"]})
    await page.run(reject, SEALFLOW_USER="bo")
    assert "no receipt" in (await api.finished(run_id))["error"]


async def test_an_overdue_approval_is_listed_and_delegated(page, server):
    page, api = page("reminders"), server.api
    document = chain(*page.data("id: gate", {"timeout: 2d": "timeout: 1s", "notify: [mail]": "notify: []"}))
    run_id = await api.start(await api.save(document), {"claim": 4711, "teamLead": "lee"})

    async def escalated():
        return any(request["escalationLevel"] for request in (await api.execution(run_id))["waiting_for"])

    await eventually(escalated)
    await page.run(commands(page, "runs delegate", {"RUN_ID": run_id})[0])
    assert re.search(
        rf"{run_id} .* gate +approval .* 1 +lee,bo$", await page.run(commands(page, "runs overdue")[1]), re.M
    )


async def test_a_run_is_approved_from_python(page, app):
    names = {"app": app, "flow": chain(node("gate", "human_approval", message="Refund?"))}
    body = "".join(f"    {line}\n" for line in page("governance").block("await app.approve").splitlines())
    exec(f"async def example():\n{body}    return run", names)
    assert (await names["example"]()).status == "completed"


async def test_a_secret_is_stored_and_sent(page, server, service):
    page = page("secrets")
    (page.folder / "key.txt").write_text("the key of the CRM\n")
    await page.run(commands(page, "secrets set CRM_KEY", {"api.crm.example": "127.0.0.1"})[0])
    lookup = page.data("id: lookup", {"https://api.crm.example": service.url})
    await server.api.finished(await server.api.start(await server.api.save(chain(*lookup)), {"id": 7}))
    assert service.requests[0].headers["Authorization"] == "Bearer the key of the CRM"


async def test_a_run_is_verified_redacted_erased_and_found_in_the_ledger(page):
    page = page("auditing")
    (page.folder / "flow.json").write_text(json.dumps(chain(node("lookup", "code", code="return 'Ada' + ' Byron'"))))
    assert "2 nodes recomputed" in await page.sh("# The operator")
    run_id = json.loads((page.folder / "run.jsonl").read_bytes().splitlines()[-1])["executionId"]
    given = 'trace, key = open("run.jsonl", "rb").read(), open("key.hex").read()\nfound = '
    await asyncio.gather(
        page.python("read_events", {"found = ": given, "acme": "default"}),
        page.sh("ledger checkpoint -o", {"2027-01-01": "2000-01-01", "2027-03-31": "2999-01-01"}),
    )
    await page.sh("sealflow redact run.jsonl", {"RUN_ID": run_id})
    assert "Ada Byron" not in (page.folder / "shared.jsonl").read_text() + await page.run(
        f"sealflow runs trace {run_id}"
    )
