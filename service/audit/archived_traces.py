"""A run's place in the archive, and how erasures are carried out there.

An archive has no transactions. So an erasure first commits which events it hides, and whoever has written a trace
then hides those in it, until no further erasure has come meanwhile.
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
    """The hash keeps apart ids that a file system takes for the same."""
    tenant, run_id = (quote(part, safe="").replace(".", "%2E")[:200] for part in (run.tenant, run.id))
    return f"{tenant}/{run.started_at[:10]}/{run_id}.{sha256(run.seal or b'').hexdigest()[:16]}.jsonl"


def file_name(trace: str, digest: str) -> str:
    """Of a file that the run made. Without a digest, of the folder that holds them."""
    return f"{trace.removesuffix('.jsonl')}/{digest.partition(':')[2]}"


@contextmanager
def fetched(archive: Archive, name: str) -> Iterator[BinaryIO]:
    """A local copy of a trace, which can be read twice. It blocks."""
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
    """To whatever the archive has of a run. `erased` are events that have just been, as they were."""
    archive, applied = await services.resources.get(shared_archive), set[int]()
    digests = set(_saved_by(erased))
    while (seqs := await erased_seqs(services.database, tenant, run_id)) != applied:
        await asyncio.to_thread(_hide, archive, name, seqs, digests)
        applied = seqs


def _saved_by(events: Iterable[Event]) -> Iterator[str]:
    """The digests of the files that these events' outputs name as saved."""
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
        # The files go first, as only the trace says which they are. All go with the run's input.
        for digest in [""] if 0 in seqs else digests:
            archive.remove(file_name(name, digest))
        if changed:
            redacted.seek(0)
            archive.put(name, redacted)
        if is_there:
            archive.remove_earlier_versions(name)
