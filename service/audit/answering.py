"""The program that answers one question about an export. The kernel ends it at its limits, whatever it is asked."""

import resource
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from sealflow.tracing.archive import verify_archive
from sealflow.tracing.key_files import read_public_keys
from sealflow.tracing.ledger.answers import FORMATS, write_text
from sealflow.tracing.ledger.query import Query, Question
from sealflow.tracing.ledger.verdict import verdict_of
from sealflow.tracing.lines import InvalidTrace

EXPORT, ANSWER = "export.zip", "answer"
NOT_VALID = 3
_LIMITS = {resource.RLIMIT_CPU: 600, resource.RLIMIT_AS: 4 * 1024**3, resource.RLIMIT_CORE: 0}


class Job(NamedTuple):
    question: Question
    format: str
    most: int | None
    keys: list[str]
    """In PEM."""


def _main() -> int:
    job, folder = msgspec.json.decode(sys.stdin.buffer.read(), type=Job), Path(sys.argv[1])
    for kind, bound in _LIMITS.items():
        with suppress(ValueError):  # The machine's own limit is lower.
            resource.setrlimit(kind, (bound, bound))
    keys = [key for text in job.keys for key in read_public_keys(text)]
    with closing(Query(job.question)) as query, (folder / EXPORT).open("rb") as export:
        try:
            found = verify_archive(export, keys, allow_redacted=True, allow_missing=True, checks=[query])
        except InvalidTrace as error:
            write_text([str(error)], sys.stdout.buffer)
            return NOT_VALID
        query.add_missing(found.missing)
        with (folder / ANSWER).open("wb") as answer:
            write_text(FORMATS[job.format](query, verdict_of(found, by_server=True), job.most), answer)
    return 0


if __name__ == "__main__":
    sys.exit(_main())
