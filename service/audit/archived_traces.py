"""Names a run's files in the archive, and applies erasures to them.

An archive has no transactions. So an erasure first commits which events it hides. Whoever writes a trace then redacts
those events in it, and repeats that until no further erasure has arrived.
"""

import asyncio
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from shutil import copyfileobj
from typing import BinaryIO, cast
from urllib.parse import quote

from sealflow.activities.services import Services
from sealflow.flows.errors import Conflict, NotFound
from sealflow.flows.scheduler.state import Event
from sealflow.flows.templates.rendering import dig
from sealflow.service.audit.archives import Archive, shared_archive
from sealflow.store.removal.erasure import erased_seqs
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.lines import InvalidTrace
from sealflow.tracing.redaction import Redaction
from sealflow.tracing.verifier import check_without_key, parse_event, read_lines


def trace_name(run: RunRecord) -> str:
    """Return a trace's name in the archive. The hash separates ids that a file system would treat as equal."""
    tenant, run_id = (quote(part, safe="").replace(".", "%2E")[:200] for part in (run.tenant, run.id))
    return f"{tenant}/{run.started_at[:10]}/{run_id}.{sha256(run.seal or b'').hexdigest()[:16]}.jsonl"


def file_name(trace: str, digest: str) -> str:
    """Return the archive's name for a file that the run saved. An empty digest gives the folder of all its files."""
    return f"{trace.removesuffix('.jsonl')}/{digest.partition(':')[2]}"


@contextmanager
def fetched(archive: Archive, name: str) -> Iterator[BinaryIO]:
    """Download a trace to a local file that can be read twice, and check it for damage. This call blocks."""
    with tempfile.TemporaryFile() as copy:
        with closing(archive.open(name)) as source:
            copyfileobj(source, copy)
        try:
            copy.seek(0)
            check_without_key(copy)
        except InvalidTrace as error:
            raise Conflict(f"the archive's {name} is damaged ({error}): restore or delete it") from None
        copy.seek(0)
        yield cast(BinaryIO, copy)


async def apply_erasures(services: Services, tenant: str, run_id: str, name: str, erased: Iterable[Event] = ()) -> None:
    """Apply all recorded erasures to a run's archived trace and files.

    `erased` holds the events that have just been erased, as they were before.
    """
    archive, applied = await services.resources.get(shared_archive), set[int]()
    digests = set(_saved_by(erased))
    while (seqs := await erased_seqs(services.database, tenant, run_id)) != applied:
        await asyncio.to_thread(_hide, archive, name, seqs, digests)
        applied = seqs


def _saved_by(events: Iterable[Event]) -> Iterator[str]:
    """Yield the digests of the files that these events' outputs name as saved."""
    for event in events:
        if isinstance(output := event.get("output"), dict) and "artifactId" in output:
            digest = output.get("digest") or dig(output, ["artifact", "digest"])
            if isinstance(digest, str) and digest.partition(":")[2].isalnum():
                yield digest


def _hide(archive: Archive, name: str, seqs: Collection[int], digests: set[str]) -> None:
    with tempfile.TemporaryFile() as redacted:
        changed, is_there, everything = False, True, Redaction()
        try:
            with fetched(archive, name) as trace:
                for line in read_lines(trace):
                    hidden = everything.apply(line) if b"\t" in line else line
                    if hidden != line and (event := parse_event(line))["seq"] in seqs:
                        digests.update(_saved_by([event]))
                        line, changed = hidden, True
                    redacted.write(line + b"\n")
        except NotFound:
            is_there = False
        # Files are deleted first, as only the trace names them. Erasing the run's input deletes them all.
        for digest in [""] if 0 in seqs else digests:
            archive.remove(file_name(name, digest))
        if changed:
            redacted.seek(0)
            archive.put(name, redacted)
        if is_there:
            archive.remove_earlier_versions(name)
