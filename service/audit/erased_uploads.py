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
from sealflow.store.db.locks import SHARED, brief_lock_on
from sealflow.store.files.contents import File, Files, delete_removed_pieces, remove_file
from sealflow.store.files.uploads import ReleasedUploads
from sealflow.tracing.lines import timestamp


async def delete_unused_uploads(services: Services, caller: Caller) -> ErasedFiles:
    """Delete the unused uploads that erasures have released. Returns the ids of the deleted and the kept files."""
    database, tenant = services.database, caller.tenant
    released = ReleasedUploads(database, tenant)

    def delete(file: File, transaction: Transaction) -> None:
        remove_file(tenant, file.file_id, transaction)
        details = {"fileId": file.file_id, "digest": file.digest}
        audit_entry(tenant, caller.for_trace(), "file.deleted", details)(transaction)

    outcome: ErasedFiles = {"deletedFiles": [], "keptFiles": []}
    file_ids = await released.pending()
    databases = await _databases(services, tenant) if file_ids else set()
    for file_id in file_ids:
        try:
            file, began = await Files(database, tenant).get(file_id), timestamp()
        except NotFound:
            pass  # Someone else has deleted it.
        else:
            # The first search is long. The second looks only at what has run since the first began.
            is_used = (
                file_id in databases
                or await released.is_used(file_id, file.created_at)
                or await released.is_used(file_id, began)
            )
            if not is_used:
                await database.write(partial(delete, file), locks=brief_lock_on("files", tenant))
            outcome["keptFiles" if is_used else "deletedFiles"].append(file_id)
        await database.write(partial(released.settle, file_id), locks=SHARED)
    await delete_removed_pieces(database, tenant)
    return outcome


async def _databases(services: Services, tenant: str) -> set[str | None]:
    """Return the ids of the uploads that SQLite connections use as their databases."""
    connections = Connections(services, tenant)
    found = [await connections.get(name) for name in await connections.named("sqlite")]
    return {connection.file_id for connection in found if isinstance(connection, SqliteConnection)}
