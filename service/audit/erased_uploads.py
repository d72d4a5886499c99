"""Deletes the uploads of erased runs, unless something else uses them."""

from functools import partial

from sealflow.activities.connections.kinds import SqliteConnection
from sealflow.activities.connections.managed import Connections
from sealflow.activities.services import Services
from sealflow.flows.errors import NotFound
from sealflow.service.access.callers import Caller
from sealflow.service.replies.audit import ErasedFiles
from sealflow.store.audit.log import audit_entry
from sealflow.store.db.database import Transaction
from sealflow.store.db.locks import SHARED
from sealflow.store.files.contents import File, Files, remove_file
from sealflow.store.files.uploads import ReleasedUploads
from sealflow.tracing.lines import timestamp


async def delete_unused_uploads(services: Services, caller: Caller) -> ErasedFiles:
    """Delete the unused uploads that erasures have released. Returns the ids of the deleted and the kept files."""
    database, tenant = services.database, caller.tenant
    released = ReleasedUploads(database, tenant)

    def delete(file: File, since: str, transaction: Transaction) -> bool:
        if released.is_used_in_transaction(file.file_id, since, transaction):
            return False
        remove_file(tenant, file.file_id, transaction)
        details = {"fileId": file.file_id, "digest": file.digest}
        audit_entry(tenant, caller.for_trace(), "file.deleted", details)(transaction)
        return True

    outcome: ErasedFiles = {"deletedFiles": [], "keptFiles": []}
    file_ids = await released.pending()
    databases = await _databases(services, tenant) if file_ids else set()
    for file_id in file_ids:
        try:
            file, began = await Files(database, tenant).get(file_id), timestamp()
        except NotFound:
            pass  # Someone else has deleted it.
        else:
            # The long search is made outside the transaction, which then looks only at what has run since.
            is_used = file_id in databases or await released.is_used(file_id, file.created_at)
            went = not is_used and await database.write(partial(delete, file, began))
            outcome["deletedFiles" if went else "keptFiles"].append(file_id)
        await database.write(partial(released.settle, file_id), locks=SHARED)
    return outcome


async def _databases(services: Services, tenant: str) -> set[str | None]:
    """Return the ids of the uploads that SQLite connections use as their databases."""
    connections = Connections(services, tenant)
    found = [await connections.get(name) for name in await connections.named("sqlite")]
    return {connection.file_id for connection in found if isinstance(connection, SqliteConnection)}
