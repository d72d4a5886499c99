"""File storage. Contents are kept in the database in pieces, so every process can stream any file."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from functools import partial
from typing import IO, Any

import msgspec

from sealflow.flows.errors import Conflict, NotFound
from sealflow.flows.values import encode
from sealflow.store.access.visibility import ALWAYS, Clause, Visibility
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import brief_lock_on
from sealflow.tracing.lines import timestamp

PIECE_BYTES = 512 * 1024
_ABANDONED_SECONDS = 86_400
_PIECES_PER_DELETE = 4
_REMOVED = -1
"""The `complete` of a row that only stands for the pieces of a removed file, until those have been deleted."""


class File(msgspec.Struct, rename="camel", frozen=True):
    file_id: str
    name: str
    mime_type: str
    size_bytes: int
    digest: str
    created_at: str
    about: dict[str, Any]
    """Metadata, such as the file's title and the user or run that it came from."""

    @property
    def uploaded_by(self) -> str | None:
        return self.about.get("createdBy")

    @property
    def url(self) -> str:
        return f"/api/files/{self.file_id}/content"

    @property
    def reference(self) -> dict[str, Any]:
        """The object by which flows pass the file on, and by which the journal names it."""
        fields = {"fileId": self.file_id, "name": self.name, "mimeType": self.mime_type, "sizeBytes": self.size_bytes}
        return fields | {"digest": self.digest, "url": self.url}


def _measure(source: IO[bytes]) -> tuple[str, int]:
    source.seek(0)
    digest = hashlib.sha256()
    while piece := source.read(PIECE_BYTES):
        digest.update(piece)
    size = source.tell()
    source.seek(0)
    return f"sha256:{digest.hexdigest()}", size


class Files:
    """Stores and reads one tenant's files.

    Equal uploads share their pieces, as do equal files of one run.
    """

    def __init__(self, database: Database, tenant: str, visibility: Visibility | None = None) -> None:
        """With `visibility`, files that are hidden from that user are neither found nor listed."""
        self._database = database
        self._tenant = tenant
        self._visibility = visibility

    async def _stored(self) -> Clause:
        shown = await self._visibility.files() if self._visibility else ALWAYS
        return Clause(f"FROM files WHERE tenant = ? AND complete = 1 AND {shown.sql}", (self._tenant, *shown.values))

    async def put(
        self, source: IO[bytes], name: str, mime_type: str, about: dict[str, Any], run: int | None = None
    ) -> File:
        """Store a file. Storing the same file again, as a retry does, returns the same one."""
        digest, size = await asyncio.to_thread(_measure, source)
        tenant, content = self._tenant, f"{digest}/{'' if run is None else run}"
        file_id = hashlib.sha256(encode([tenant, content, name, mime_type, about])).hexdigest()[:32]
        file = File(file_id, name, mime_type, size, digest, timestamp(), about)

        def announce(transaction: Transaction) -> bool:
            """Insert the file's row first, so that deleting a file of equal content leaves the shared pieces."""
            sql = "SELECT id FROM files WHERE tenant = ? AND complete = 0 AND created_at < ?"
            for (abandoned,) in transaction.execute(sql, (tenant, timestamp(-_ABANDONED_SECONDS))):
                remove_file(tenant, abandoned, transaction)
            transaction.execute(
                "INSERT INTO files VALUES (?, ?, ?, ?, 0, ?, ?, "
                "coalesce(?, (SELECT started_by FROM runs WHERE key = ?))) ON CONFLICT DO NOTHING",
                (tenant, file_id, run, content, file.created_at, encode(file).decode(), file.uploaded_by, run),
            )
            sql = "SELECT 1 FROM files WHERE tenant = ? AND content = ? AND complete = 1 LIMIT 1"
            return bool(transaction.execute(sql, (tenant, content)))

        def add_piece(number: int, data: bytes, transaction: Transaction) -> None:
            if not transaction.execute("SELECT 1 FROM files WHERE tenant = ? AND id = ?", (tenant, file_id)):
                raise Conflict(f"'{name}' was deleted while it was being stored")
            sql = "INSERT INTO file_pieces VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
            transaction.execute(sql, (tenant, content, number, run, data))

        lock = brief_lock_on("files", tenant)
        if not await self._database.write(announce, locks=lock):
            for number in range(_pieces_in(size)):
                piece = source.read(PIECE_BYTES)
                await self._database.write(partial(add_piece, number, piece), locks=lock, size=len(piece))
        sql = "UPDATE files SET complete = 1 WHERE tenant = ? AND id = ?"
        await self._database.execute(sql, (tenant, file_id), locks=lock)
        return await self.get(file_id)

    async def get(self, file_id: str) -> File:
        stored, values = await self._stored()
        sql = f"SELECT document {stored} AND id = ?"
        if not (file_id.isalnum() and (rows := await self._database.read(sql, (*values, file_id)))):
            raise NotFound(f"there is no file {file_id[:80]!r}: upload it, and pass the `fileId` that this gives")
        return msgspec.json.decode(rows[0][0], type=File)

    async def page(self, limit: int, offset: int, run: int | None = None) -> tuple[list[File], int]:
        """Return a page of files, newest first, and the total count."""
        stored, values = await self._stored()
        scope = stored + ("" if run is None else f" AND run = {run:d}")
        sql = f"SELECT document {scope} ORDER BY created_at DESC, id LIMIT ? OFFSET ?"
        rows = await self._database.read(sql, (*values, limit, offset))
        [(total,)] = await self._database.read(f"SELECT count(*) {scope}", values)
        return [msgspec.json.decode(document, type=File) for (document,) in rows], total

    async def pieces(self, file: File) -> AsyncIterator[bytes]:
        """Yield a file's bytes. The last piece is withheld unless the whole content matches the digest."""
        sql = (
            "SELECT data FROM files JOIN file_pieces USING (tenant, content) WHERE tenant = ? AND id = ? AND number = ?"
        )
        digest, count = hashlib.sha256(), _pieces_in(file.size_bytes)
        for number in range(count):
            if not (rows := await self._database.read(sql, (self._tenant, file.file_id, number))):
                raise NotFound(f"'{file.name}' was deleted while it was being read")
            digest.update(rows[0][0])
            if number == count - 1 and f"sha256:{digest.hexdigest()}" != file.digest:
                raise Conflict(f"the stored bytes of '{file.name}' do not match its digest: delete it and add it again")
            yield rows[0][0]


def remove_file(tenant: str, file_id: str, transaction: Transaction) -> None:
    """Remove a file at once. Most of a large one's pieces are left to `delete_removed_pieces`."""
    transaction.execute("DELETE FROM upload_flows WHERE tenant = ? AND file = ?", (tenant, file_id))
    sql = "DELETE FROM files WHERE tenant = ? AND id = ? RETURNING content"
    for (content,) in transaction.execute(sql, (tenant, file_id)):
        if transaction.execute("SELECT 1 FROM files WHERE tenant = ? AND content = ? LIMIT 1", (tenant, content)):
            continue
        pieces = "FROM file_pieces WHERE tenant = ? AND content = ?"
        some = f"SELECT number {pieces} LIMIT {_PIECES_PER_DELETE}"
        transaction.execute(f"DELETE {pieces} AND number IN ({some})", (tenant, content) * 2)
        if transaction.execute(some, (tenant, content)):
            row = (tenant, f"removed {content}", content, _REMOVED)
            transaction.execute("INSERT INTO files VALUES (?, ?, NULL, ?, ?, '', '', NULL)", row)


async def delete_removed_pieces(database: Database, tenant: str) -> None:
    """Delete what `remove_file` has left, a little in each commit. Pieces that a new file has taken over stay."""
    sql, size = "SELECT id FROM files WHERE tenant = ? AND complete = ?", _PIECES_PER_DELETE * PIECE_BYTES
    while rows := await database.read(sql, (tenant, _REMOVED)):
        for (row_id,) in rows:
            await database.write(partial(remove_file, tenant, row_id), locks=brief_lock_on("files", tenant), size=size)


async def tenants_with_removed_pieces(database: Database) -> list[str]:
    sql = f"SELECT DISTINCT tenant FROM files WHERE complete = {_REMOVED}"
    return [tenant for (tenant,) in await database.read(sql)]


def _pieces_in(size: int) -> int:
    return -(-size // PIECE_BYTES)
