import io
from functools import partial

from sealflow.service.operations.copies import opened
from sealflow.settings.config import Config
from sealflow.store.access.visibility import Visibility
from sealflow.store.files.contents import Files
from sealflow.store.runs.records import RunRecord, insert_run

BEFORE_OWNERS = (
    "DROP INDEX files_by_owner",
    "DROP INDEX runs_of_workflow_by_starter",
    "DROP TABLE upload_flows",
    "ALTER TABLE files DROP COLUMN owner",
    "DELETE FROM migrations WHERE number IN (27, 28)",
)


async def test_files_that_were_stored_before_they_had_owners_get_them(tmp_path, database):
    url = Config.load(tmp_path, database()).database_url
    async with opened(url, tmp_path) as store:
        run = RunRecord(0, "default", "r", "f", "d", None, None, "api", "Zoë", "2026", "q")
        await store.write(partial(insert_run, run=run))
        files = Files(store, "default")
        await files.put(io.BytesIO(b"a"), "uploaded", "text/plain", {"createdBy": "Zoë"})
        await files.put(io.BytesIO(b"b"), "saved", "text/plain", {"title": "a \0 in it"}, run.key)
        await files.put(io.BytesIO(b"c"), "nobody's", "text/plain", {"createdBy": None})
        for statement in BEFORE_OWNERS:
            await store.execute(statement, ())
    async with opened(url, tmp_path) as store:
        hers, _ = await Files(store, "default", Visibility(store, "default", "Zoë", own_only=True)).page(10, 0)
        assert {file.name for file in hers} == {"uploaded", "saved"}
