"""`examples/claims`, operated as its README says."""

import asyncio
from collections import Counter

import yaml

from tests.support.auditors import audited_events
from tests.support.pages import Page
from tests.support.processes import Server
from tests.support.runs import eventually

README = "examples/claims/README.md"


async def test_its_own_tests_pass(tmp_path):
    assert "8 passed" in await Page(README, tmp_path).run(
        "cd examples/claims; python -m pytest -q -p sealflow.pytest_plugin"
    )


async def test_forty_claims_that_failed_after_their_payment_are_retried_by_one_command(tmp_path, monkeypatch):
    page, example = Page(README, tmp_path), tmp_path / "examples/claims"
    monkeypatch.chdir(example)
    server = Server(page.data_dir, "function.py")
    server.settings["SEALFLOW_PUBLIC_URL"] = f"http://127.0.0.1:{server.port}"

    async def follow(containing, **options):
        return await page.run(f"cd examples/claims\n{page.block(containing)}", **options)

    def booked(kind):
        return [line.split()[1:] for line in (example / "books.txt").read_text().splitlines() if line.startswith(kind)]

    async def waiting_for(run_id, kind):
        return [wait for wait in (await api.execution(run_id))["waiting_for"] if wait["kind"] == kind]

    async def settle(flow_id, number):
        text = f"Claim {number} by Ada ({'en' if number < 10 else 'de'}), policy P-100: hail, {2000 + number} EUR"
        run_id = await api.start(flow_id, {"text": text})
        (request,) = await eventually(lambda: waiting_for(run_id, "approval"), 200)
        await api.ok("POST", f"/api/workflows/approvals/{request['id']}/approve")
        await eventually(lambda: waiting_for(run_id, "callback"), 200)
        address = next(address for claim, _, address in booked("pay") if claim == str(number))
        async with api.session.post(address, json={"settled": True}) as reply:
            assert reply.status == 202
        return (await api.finished(run_id))["status"]

    async with server:
        api = server.api
        await follow("--id first", status=3)
        assert "first" in await follow("--label claim=4711")
        await eventually(lambda: waiting_for("first", "callback"))
        await follow("curl")
        assert "no letter in the language 'de'" in (await api.finished("first"))["error"]
        flow_id = await api.save(yaml.safe_load((example / "flow.yaml").read_text()), "claim")
        statuses = []
        for first in range(0, 49, 7):
            statuses += await asyncio.gather(*(settle(flow_id, number) for number in range(first, first + 7)))
        assert statuses == ["completed"] * 10 + ["failed"] * 39

        with (example / "tools.py").open("a") as tools:
            tools.write(page.block('LETTERS["de"]'))
        await server.restart()
        await follow("runs retry")

        runs = (await api.ok("GET", "/api/workflows/executions?limit=1000"))["executions"]
        assert Counter(run["status"] for run in runs) == {"failed": 40, "completed": 50}
        claims = sorted(map(str, [*range(49), 4711]))
        assert sorted(run["labels"]["claim"] for run in runs if run["status"] == "completed") == claims
        assert sorted(claim for claim, *_ in booked("pay")) == sorted(claim for claim, _ in booked("reserve")) == claims
        assert not booked(("recall", "release"))
        asked = []
        for run in runs:
            events = await audited_events(server, run["id"])
            asked += [run["labels"]["claim"] for event in events if event["type"] == "approval_required"]
        assert sorted(asked) == claims

        await follow("--id second", status=3)
        assert await follow("runs cancel") == "reserve 4711 12000\nrelease 4711 12000\n"
