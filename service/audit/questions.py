"""Answers a question about a period by the auditor's own code: it makes the export, verifies it and queries it."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from sealflow.activities.services import Services
from sealflow.flows.errors import Conflict, Invalid, Problem, Unavailable
from sealflow.service.audit.answering import ANSWER, EXPORT, NOT_VALID, Job
from sealflow.service.audit.ledger import export
from sealflow.settings.config import Config
from sealflow.store.access.visibility import Visibility
from sealflow.store.keys.signing_keys import published_keys
from sealflow.supervision.children import run_module
from sealflow.supervision.fair_share import FairShare
from sealflow.tracing.key_files import as_pem
from sealflow.tracing.ledger.query import Query, Question
from sealflow.tracing.policies.conditions import InvalidPolicy


@asynccontextmanager
async def _open_slots(config: Config) -> AsyncIterator[FairShare]:
    yield FairShare(2)


async def answer(
    services: Services, visibility: Visibility, period: tuple[str, str], question: Question, kind: str, most: int | None
) -> BinaryIO:
    """Return a nameless file with the answer, for the caller to close."""
    try:
        await asyncio.to_thread(lambda: Query(question).close())
    except InvalidPolicy as error:
        raise Invalid(Problem("INVALID_QUESTION", str(error), "write it as in a policy's rule")) from None
    async with (await services.resources.get(_open_slots)).slot(visibility.tenant):
        with tempfile.TemporaryDirectory(prefix="sealflow-question-") as folder:
            with Path(folder, EXPORT).open("wb") as file:
                async for piece in await export(services, visibility.tenant, *period, None, visibility):
                    file.write(piece)
            job = Job(question, kind, most, [as_pem(key.public) for key in await published_keys(services.database)])
            status, said = await run_module(Job.__module__, folder, msgspec.json.encode(job))
            if status == NOT_VALID:
                raise Conflict(f"the period does not verify: {said.decode(errors='replace')}")
            if status:
                raise Unavailable("the question needs too much time or memory: shorten the period, or query an export")
            return Path(folder, ANSWER).open("rb")
