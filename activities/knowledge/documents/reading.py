"""Hands a document to a process of its own, with limits on time and memory."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.documents.jobs import REFUSED, Job, Section, Table
from sealflow.activities.node_api.files import on_disk
from sealflow.activities.services import Resources
from sealflow.flows.limits import Limits
from sealflow.settings.config import Config
from sealflow.store.files.contents import File, Files
from sealflow.supervision.children import STOP_SIGNALS, Interrupted, restarting, run_module
from sealflow.supervision.fair_share import TENANT, FairShare, with_reserve

T = TypeVar("T")


@asynccontextmanager
async def _open_process_slots(config: Config) -> AsyncIterator[FairShare]:
    yield FairShare(with_reserve(os.cpu_count() or 1))


async def _parse(resources: Resources, path: Path, name: str, job: Job, result: type[T]) -> T:
    async with (await resources.get(_open_process_slots)).slot(TENANT.get()):
        output = await restarting(lambda: _run_parser(path, name, job, resources.config.limits))
    return msgspec.json.decode(output, type=result)


async def _run_parser(path: Path, name: str, job: Job, limits: Limits) -> bytes:
    module = "sealflow.activities.knowledge.documents.process"
    status, output = await run_module(module, str(path), msgspec.json.encode((job, limits)))
    if not status:
        return output
    if -status in STOP_SIGNALS:
        raise Interrupted(NodeError(f"'{name}' was not read: a signal ended its parser"))
    exhausted = (
        f"it needs too much memory, or over {limits.document_seconds} s (SEALFLOW_MAX_DOCUMENT_SECONDS): split it up"
    )
    cause = output.decode(errors="replace") if status == REFUSED else exhausted
    raise NodeError(f"'{name}' cannot be read: {cause}", permanent=True)


async def read_sections(resources: Resources, path: Path, name: str, job: Job) -> list[Section]:
    return await _parse(resources, path, name, job, list[Section])


async def read_document(resources: Resources, files: Files, file: File, encoding: str | None = None) -> list[Section]:
    async with on_disk(files, file) as path:
        return await read_sections(resources, path, file.name, Job(file.mime_type, encoding))


async def read_table(resources: Resources, files: Files, file: File, job: Job) -> Table:
    async with on_disk(files, file) as path:
        return await _parse(resources, path, file.name, job, Table)


def whole_text(sections: list[Section]) -> str:
    return "\n\n".join(section.text for section in sections)
