"""A tenant's ledger and its exports, as an auditor and a dishonest operator handle them."""

import asyncio
import io
import json
import zipfile

import msgspec

from sealflow.cli.main import main
from sealflow.tracing.archive import verify_archive
from sealflow.tracing.checkpoint import Checkpoint
from sealflow.tracing.ledger.export_file import ENTRIES, MANIFEST
from sealflow.tracing.merkle import MerkleTree, entry_leaf
from tests.support.flows import chain
from tests.support.people import new_tenant
from tests.support.stress.forgery import KEYS


class Audited:
    """A tenant of its own, as its auditor and as someone who can write to its database see it."""

    def __init__(self, app, api):
        self.api, self.services = new_tenant(api), app.runtime.services
        self.database, self.name = self.services.database, self.api.tenant

    async def run(self, count):
        ids = []
        for n in range(count):
            order = {"definition": chain(), "input": {"n": n}}
            ids.append((await self.api.ok("POST", "/api/workflows/test", order))["execution"]["id"])
            await asyncio.sleep(0.002)  # So that no two seals have the same time.
        return ids

    async def checkpoint(self):
        return Checkpoint.parse((await self.api.send("GET", "/api/ledger/checkpoint")).body)

    async def export(self, **query):
        reply = await self.api.send("GET", "/api/ledger/export", params=query)
        assert reply.status == 200, reply.body
        return reply.body

    async def signed_at(self, run_id):
        return json.loads((await self.api.trace(run_id)).splitlines()[-1])["signedAt"]

    async def sql(self, statement, *parameters):
        await self.database.execute(statement, (self.name, *parameters))

    async def drop_entries(self, text):
        """Rebuild the ledger without the entries that hold a text."""
        for key, entry in await self.database.read("SELECT key, entry FROM ledger WHERE tenant = ?", (self.name,)):
            if text.encode() in entry:
                await self.sql("DELETE FROM ledger WHERE tenant = ? AND key = ?", key)
        await self.sql("UPDATE ledger SET leaf_index = NULL WHERE tenant = ?")
        await self.sql("DELETE FROM ledger_sizes WHERE tenant = ?")


def check(archive, *kept, **options):
    return verify_archive(io.BytesIO(archive), KEYS.public, kept, **options)


def files_of(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as source:
        return {name: source.read(name) for name in source.namelist()}


def repacked(archive, change):
    change(files := files_of(archive))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as target:
        for name, content in files.items():
            target.writestr(name, content)
    return packed.getvalue()


def resigned(archive, change):
    """An export of a whole ledger after `change(files, entries)`, under a new checkpoint that is right for it."""

    def rewrite(files):
        entries, manifest, tree = files[ENTRIES].splitlines(), json.loads(files[MANIFEST]), MerkleTree()
        change(files, entries)
        for entry in entries:
            tree.add(entry_leaf(entry))
        signed = Checkpoint.sign(KEYS, manifest["checkpoint"]["tenantId"], tree.count, tree.root())
        files[ENTRIES], files[MANIFEST] = b"\n".join(entries), msgspec.json.encode(manifest | {"checkpoint": signed})

    return repacked(archive, rewrite)


async def offline(capsys, *arguments):
    """Run an auditor's command in this process. Gives its status, its output and what else it said."""
    capsys.readouterr()
    status = await asyncio.to_thread(main, [*map(str, arguments), "--public-key", KEYS.public.raw.hex()])
    return status, *capsys.readouterr()
