"""Where retention keeps traces: a folder, or a bucket of S3. These calls block."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any, Protocol

from sealflow.flows.errors import NotFound, SealflowError, Unavailable
from sealflow.settings.aws import client_options
from sealflow.settings.config import Config
from sealflow.settings.extras import install_command
from sealflow.settings.private_files import flush_to_disk

_ADDRESS = {"Key", "VersionId"}


class Archive(Protocol):
    def put(self, name: str, content: IO[bytes]) -> None:
        """Store content, and return only once it would survive a loss of power. Raises Unavailable."""

    def open(self, name: str) -> IO[bytes]:
        """Open a stored file for reading. Raises NotFound or Unavailable."""

    def remove(self, name: str) -> None:
        """Delete a file permanently, if it exists. A name that ends in a slash is a folder."""

    def remove_earlier_versions(self, name: str) -> None:
        """Delete every version of a file except the latest."""


def archive_of(config: Config) -> Archive:
    if not (place := config.archive):
        raise SealflowError(
            "runs are removed only once they are archived: set SEALFLOW_ARCHIVE to a folder or an s3:// URL"
        )
    if place.startswith("s3://"):
        return _Bucket(place, config)
    return _Folder(Path(place).expanduser().absolute())


def shared_archive(config: Config) -> AbstractAsyncContextManager[Archive]:
    """Open the archive as a shared resource, for `Resources.get`."""
    return nullcontext(archive_of(config))


def sync(path: Path) -> None:
    """Call fsync on a file or a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flush_to_disk(descriptor)
    finally:
        os.close(descriptor)


class _Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def _make(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make(folder.parent)
            folder.mkdir(mode=0o700, exist_ok=True)
            sync(folder.parent)

    def put(self, name: str, content: IO[bytes]) -> None:
        path = self._root / name
        try:
            self._make(path.parent)
            with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as drafts:
                draft = Path(drafts, "draft")
                with draft.open("wb") as file:
                    shutil.copyfileobj(content, file)
                draft.chmod(0o600)
                sync(draft)
                draft.replace(path)
            sync(path.parent)
        except OSError as error:
            raise Unavailable(f"cannot write to the archive {self._root}: {error.strerror}") from None

    def open(self, name: str) -> IO[bytes]:
        try:
            return (self._root / name).open("rb")
        except FileNotFoundError:
            raise NotFound(f"the archive has no {name}") from None
        except OSError as error:
            raise Unavailable(f"cannot read the archive {self._root}: {error.strerror}") from None

    def remove(self, name: str) -> None:
        path = self._root / name
        try:
            with suppress(FileNotFoundError):
                (shutil.rmtree if name.endswith("/") else os.unlink)(path)
                sync(path.parent)
        except OSError as error:
            raise Unavailable(f"cannot delete from the archive {self._root}: {error.strerror}") from None

    def remove_earlier_versions(self, name: str) -> None:
        """No-op: a folder keeps no earlier versions."""


class _Bucket:
    def __init__(self, url: str, config: Config) -> None:
        try:
            import boto3
        except ImportError:
            raise SealflowError(f"an archive in S3 needs a library: {install_command('s3')}") from None
        self._url = url
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        with self._translated():
            self._client = boto3.Session().client("s3", **client_options(config, "s3"))

    @contextmanager
    def _translated(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (BotoCoreError, ClientError, ValueError) as error:
            if isinstance(error, ClientError) and error.response["Error"].get("Code") == "NoSuchKey":
                raise NotFound("the archive has no such trace") from None
            raise Unavailable(f"cannot use the archive {self._url}: {error}") from None

    def put(self, name: str, content: IO[bytes]) -> None:
        # The client sends a checksum, so a reply of success is for these very bytes.
        with self._translated():
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=content)

    def open(self, name: str) -> IO[bytes]:
        with self._translated():
            body: IO[bytes] = self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)["Body"]
        return body

    def remove(self, name: str) -> None:
        with self._translated():
            if self._keeps_versions():
                self._delete(self._listed("list_object_versions", "Versions", name))
            else:
                self._delete(self._listed("list_objects_v2", "Contents", name))

    def remove_earlier_versions(self, name: str) -> None:
        with self._translated():
            if self._keeps_versions():
                versions = self._listed("list_object_versions", "Versions", name)
                self._delete(one for one in versions if not one["IsLatest"])

    def _keeps_versions(self) -> bool:
        """Whether the bucket has versioning, which keeps overwritten and deleted data until each version is deleted."""
        return "Status" in self._client.get_bucket_versioning(Bucket=self._bucket)

    def _listed(self, operation: str, member: str, name: str) -> list[dict[str, Any]]:
        key = self._prefix + name
        pages = self._client.get_paginator(operation).paginate(Bucket=self._bucket, Prefix=key)
        return [one for page in pages for one in page.get(member, ()) if name.endswith("/") or one["Key"] == key]

    def _delete(self, listed: Iterable[dict[str, Any]]) -> None:
        for one in listed:
            self._client.delete_object(Bucket=self._bucket, **{name: one[name] for name in one.keys() & _ADDRESS})
