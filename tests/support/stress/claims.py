"""A quarter of `examples/claims`, in which runs meet every fate, and the question that an auditor asks about it."""

import asyncio
import csv
import io
import random
from contextlib import asynccontextmanager, chdir

import yaml

from tests.support.people import signed_in
from tests.support.processes import Server, sealflow
from tests.support.runs import eventually
from tests.support.shared import ROOT
from tests.support.stress.forgery import KEYS

EXAMPLE = ROOT / "examples/claims"
RUNS = "/api/workflows/executions"
LARGE = 10_000
WHERE = f"arguments.claim.amount > {LARGE}"
POLICY = f"rules: [{{name: large-payments, tool: pay, when: {WHERE}, require: {{approverGroups: [finance]}}}}]"
FATES = ("settled", "unconfirmed", "unreviewed", "retried", "cancelled", "erased", "forked", "undone")


class Quarter:
    def __init__(self, server, folder):
        self.server, self.api, self.folder = server, server.api, folder
        self.fates, self.run_ids, self._slots = {}, {}, asyncio.Semaphore(8)

    async def fill(self, count):
        """Every third round of the fates has small amounts. Those of the first half that have ended are archived."""
        await self.api.ok("PUT", "/api/admin/policy", {"text": POLICY})
        self._flow = await self.api.save(yaml.safe_load((EXAMPLE / "flow.yaml").read_text()), "claim")
        self._clerk = await signed_in(self.api, "rita", "approver", "runner")
        self._treasurer = await signed_in(self.api, "tom", "approver", groups=["finance"])
        await asyncio.gather(*map(self._settle, range(count // 2)))
        await self.command("archive", "--older-than", "0")
        await asyncio.gather(*map(self._settle, range(count // 2, count)))

    async def command(self, *arguments, status=0):
        done = await sealflow(self.server.data_dir, *arguments, **self.server.settings)
        assert done.returncode == status, done.stderr.decode()
        return done

    async def _settle(self, number):
        fate, is_small = FATES[number % len(FATES)], number // len(FATES) % 3 == 2
        amount = random.Random(number).randrange(*((1001, LARGE + 1) if is_small else (LARGE + 1, 50_000)))
        language = "de" if fate in ("retried", "undone") else "en"  # There is no letter in German.
        text = f"Claim {number} by =Ada <b>{number} ({language}), policy P-100: hail, {amount} EUR"
        async with self._slots:
            run_id = await self._clerk.start(self._flow, {"text": text})
            self.fates[number], self.run_ids[number] = fate, run_id
            if fate == "unreviewed":
                await self._awaited(run_id, "review")
                return
            await self._approve(self._clerk, run_id, "review")
            if not is_small:
                await self._approve(self._treasurer, run_id, "pay")
            await self._awaited(run_id, "confirmed")
            if fate != "unconfirmed":
                await self._end(number, run_id, fate)

    async def _end(self, number, run_id, fate):
        if fate == "cancelled":
            await self.api.ok("POST", f"{RUNS}/{run_id}/cancel")
        else:
            async with self.api.session.post(self.booked("pay")[number][1], json={"settled": True}) as reply:
                assert reply.status == 202
        await self.api.finished(run_id)
        if fate == "erased":
            await self.api.ok("POST", f"{RUNS}/{run_id}/erase")
        elif action := {"retried": "retry", "undone": "undo", "forked": "fork"}.get(fate):
            body = {"nodeId": "letter"} if action == "fork" else {}
            child = (await self._clerk.ok("POST", f"{RUNS}/{run_id}/{action}", body))["executionId"]
            if action == "fork":
                await self._approve(self._clerk, child, "review")
            await self.api.finished(child)

    async def _approve(self, person, run_id, node):
        await person.ok("POST", f"/api/workflows/approvals/{(await self._awaited(run_id, node))['id']}/approve")

    async def _awaited(self, run_id, node):
        async def found():
            return [one for one in (await self.api.execution(run_id))["waiting_for"] if one["nodeId"] == node]

        return (await eventually(found, 200))[0]

    def booked(self, kind):
        """The bank's own list, by the claim's number."""
        lines = [line.split() for line in (self.folder / "books.txt").read_text().splitlines()]
        entries = [(int(number), (int(amount), *more)) for one, number, amount, *more in lines if one == kind]
        assert len(dict(entries)) == len(entries)
        return dict(entries)

    def asking(self, archive):
        return "ledger", "query", archive, "--tool", "pay", "--where", WHERE, "--public-key", KEYS.public.raw.hex()

    def check_against_the_bank(self, answer):
        """The CSV must equal the bank's list, less the erased payments, each of which it lists as unreadable."""
        rows, recalled = list(csv.DictReader(io.StringIO(answer))), self.booked("recall")
        erased = {number for number, fate in self.fates.items() if fate == "erased"}
        expected = [
            (
                self.run_ids[number],
                str(number),
                str(amount),
                "done",
                "done" if number in recalled else "",
                "tom",
                "rita",
            )
            for number, (amount, _) in self.booked("pay").items()
            if amount > LARGE and number not in erased
        ]
        claim = "arguments.claim.number", "arguments.claim.amount"
        columns = "runId", *claim, "outcome", "undo", "approvers", "earlierApprovers"
        assert sorted(tuple(map(row.get, columns)) for row in rows if not row["unreadable"]) == sorted(expected)
        assert sorted(row["runId"] for row in rows if row["unreadable"]) == sorted(map(self.run_ids.get, erased))
        return rows


@asynccontextmanager
async def quarter_of_claims(folder, count, **settings):
    server = Server(folder / "data", EXAMPLE / "tools.py", SEALFLOW_ARCHIVE=str(folder / "archive"), **settings)
    server.settings["SEALFLOW_PUBLIC_URL"] = f"http://127.0.0.1:{server.port}"
    with chdir(folder):
        async with server:
            await (quarter := Quarter(server, folder)).fill(count)
            yield quarter
