"""The program that reads one document. The kernel ends it at its limits, whatever a parser is doing."""

import resource
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from sealflow.activities.errors import describe
from sealflow.activities.knowledge.documents.jobs import REFUSED, Job
from sealflow.activities.knowledge.documents.tables import table_in
from sealflow.activities.knowledge.documents.texts import sections_in
from sealflow.flows.errors import SealflowError
from sealflow.flows.limits import MIB, Limits
from sealflow.settings.extras import missing_extra


def _main() -> int:
    job, limits = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[Job, Limits])
    memory = 1024 * MIB + 8 * limits.file_bytes
    bounds = {resource.RLIMIT_CPU: limits.document_seconds, resource.RLIMIT_AS: memory, resource.RLIMIT_CORE: 0}
    for kind, bound in bounds.items():
        with suppress(ValueError):  # The machine's own limit is lower.
            resource.setrlimit(kind, (bound, bound))
    data = Path(sys.argv[1]).read_bytes()
    try:
        output = msgspec.json.encode((sections_in if job.columns is None else table_in)(data, job, limits))
        limits.check("file_bytes", len(output), "the size in bytes of its text")
    except MemoryError:
        return 1
    except Exception as error:
        corrupt = f"it is corrupt ({describe(error)[:200]}): save it again, or get another copy"
        cause = str(error) if isinstance(error, SealflowError) else missing_extra(error) or corrupt
        sys.stdout.buffer.write(cause.encode(errors="replace"))
        return REFUSED
    sys.stdout.buffer.write(output)
    return 0


if __name__ == "__main__":
    sys.exit(_main())
