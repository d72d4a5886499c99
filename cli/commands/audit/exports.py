"""The offline commands on an export of a ledger."""

import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from sealflow.cli.arguments import DONE, FAILED, Arguments, Commands
from sealflow.cli.trust import (
    add_approvers_option,
    add_key_option,
    add_policy_option,
    chosen_approvers,
    chosen_policy,
    first_bytes,
    reading,
    replacing,
    trusted_keys,
)
from sealflow.flows.errors import SealflowError

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

    from sealflow.tracing.checkpoint import Checkpoint
    from sealflow.tracing.ledger.checks import Check
    from sealflow.tracing.ledger.verdict import ExportVerdict

_MOST_BYTES = 1024 * 1024
_YEAR_SECONDS = 366 * 86_400
_WIDEST_CELL = 100


def register(commands: Commands) -> None:
    parser = commands.add("ledger verify", verify, tenant=False)
    _add_checks(parser)
    parser.add_argument("--allow-redacted", action="store_true", help="accept traces with erased events")
    parser.add_argument("--runs", type=Path, metavar="FILE.csv", help="list every run here, with its time-stamp")
    parser.add_argument("--json", action="store_true", help="print the verdict as JSON")

    parser = commands.add("ledger query", query, tenant=False)
    parser.set_defaults(allow_redacted=True)
    for name in ("tool", "host", "model", "node-type"):
        about = f"only effects of this {name.replace('-', ' ')}; * matches anything; may be repeated"
        parser.add_argument(f"--{name}", action="append", default=[], metavar="NAME", help=about)
    parser.add_argument("--where", metavar="CEL", help="a condition as in a policy, such as 'arguments.amount > 10000'")
    _add_checks(parser)
    formats = parser.add_mutually_exclusive_group()
    for name, about in (("csv", "a spreadsheet"), ("json", "one object"), ("html", "a report on the period")):
        formats.add_argument(f"--{name}", dest="format", action="store_const", const=name, help=f"write {about}")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write it here; the suffix can name a format")


def _add_checks(parser: ArgumentParser) -> None:
    parser.add_argument("archive", type=Path, metavar="FILE.zip")
    add_key_option(parser)
    about = "an earlier checkpoint that the ledger must still extend; may be repeated"
    parser.add_argument("--checkpoint", type=Path, action="append", default=[], metavar="FILE", help=about)
    add_policy_option(parser)
    add_approvers_option(parser)
    about = "the root certificate of a time-stamping authority that you trust; may be repeated"
    parser.add_argument("--timestamp-root", type=Path, action="append", default=[], metavar="FILE", help=about)
    about = "how far a time may contradict a kept or stamped checkpoint (default: 600)"
    parser.add_argument("--tolerance", type=_seconds, metavar="SECONDS", help=about)
    parser.add_argument("--allow-missing", action="store_true", help="accept runs whose traces are not in the export")
    parser.add_argument("--tenant", help="demand this tenant")


def _seconds(text: str) -> int:
    if not (text.isdecimal() and int(text) <= _YEAR_SECONDS):
        raise ArgumentTypeError("give a whole number of seconds, up to a year's")
    return int(text)


def read_checkpoint(path: Path) -> "Checkpoint":
    from sealflow.tracing.checkpoint import Checkpoint
    from sealflow.tracing.lines import InvalidTrace

    try:
        return Checkpoint.parse(first_bytes(path, _MOST_BYTES))
    except InvalidTrace as error:
        raise SealflowError(f"{path}: {error}") from None


def _read_roots(path: Path) -> "list[Certificate]":
    from sealflow.tracing.ledger.timestamps import read_authorities

    try:
        return read_authorities(first_bytes(path, _MOST_BYTES))
    except ValueError:
        raise SealflowError(f"--timestamp-root names {path}, which holds no certificate in PEM or DER") from None


class _Audit:
    """The checks that the options ask for, on one export. Its methods raise InvalidTrace if that is not whole."""

    def __init__(self, arguments: Arguments, file: BinaryIO) -> None:
        from sealflow.tracing.ledger.breaches import Breaches
        from sealflow.tracing.ledger.export_file import open_export
        from sealflow.tracing.ledger.signatures import Signatures
        from sealflow.tracing.policy_check import PolicyCheck

        self._arguments, self._trusted, policy = arguments, trusted_keys(arguments), chosen_policy(arguments)
        self._kept = [read_checkpoint(path) for path in arguments.checkpoint]
        self._roots = [root for path in arguments.timestamp_root for root in _read_roots(path)]
        keys, self._export = chosen_approvers(arguments), open_export(file)
        # The export is refused unless its checkpoint is signed, and all its runs are of that tenant.
        self.prove = keys.prover(self._export.manifest.checkpoint.tenant_id) if keys else None
        self._checks: list[Check] = [Breaches(PolicyCheck(policy, self.prove))] if policy else []
        self._checks += [Signatures(keys)] if keys else []

    def verdict(self, more: "Sequence[Check]") -> "ExportVerdict":
        from datetime import timedelta

        from sealflow.tracing.archive import verify_archive
        from sealflow.tracing.ledger.anchors import DEFAULT_TOLERANCE
        from sealflow.tracing.ledger.verdict import verdict_of

        arguments = self._arguments
        found = verify_archive(
            self._export,
            self._trusted,
            self._kept,
            allow_redacted=arguments.allow_redacted,
            allow_missing=arguments.allow_missing,
            tenant=arguments.tenant,
            authorities=self._roots,
            tolerance=DEFAULT_TOLERANCE if arguments.tolerance is None else timedelta(seconds=arguments.tolerance),
            checks=[*self._checks, *more],
            # On Windows, a child of `sealflow-verify` does not run its launcher, and so would lack its libraries.
            in_parallel=sys.platform != "win32",
        )
        return verdict_of(found)


def _lines_of(archive: Path, verdict: "ExportVerdict") -> list[str]:
    failed = f"NOT VALID: it is whole and signed, and {len(verdict.findings)} check(s) failed"
    details = *verdict.facts, *verdict.limits, *(f"FAILED: {finding}" for finding in verdict.findings)
    return [f"{archive}: {'valid' if verdict.valid else failed}", *(f"  {line}" for line in details)]


def verify(arguments: Arguments) -> int:
    """Check an exported ledger and every trace in it, offline."""
    from sealflow.cli.output import plain, print_json, say
    from sealflow.tracing.ledger.run_list import RunList
    from sealflow.tracing.lines import InvalidTrace

    try:
        with reading(arguments.archive) as file, ExitStack() as stack:
            audit = _Audit(arguments, file)
            verdict = audit.verdict([RunList(stack.enter_context(replacing(arguments.runs)))] if arguments.runs else [])
    except InvalidTrace as error:
        if arguments.json:
            print_json({"valid": False, "check": error.check, "error": str(error)})
        else:
            say(f"{arguments.archive}: NOT VALID: {error}")
        return FAILED
    lines = _lines_of(arguments.archive, verdict)
    lines += (f"  {state}: run {run_id}" for state, run_ids in verdict.run_lists().items() for run_id in run_ids)
    if arguments.json:
        print_json(verdict)
    else:
        print(plain("\n".join(lines)), file=sys.stdout if verdict.valid else sys.stderr)
    return DONE if verdict.valid else FAILED


def query(arguments: Arguments) -> int:
    """Verify an export, and list its effects with their arguments, outcomes, undos and approvers."""
    from sealflow.cli.output import print_table, say
    from sealflow.tracing.ledger.answers import FORMATS, HEADS, brief, tally, write_text
    from sealflow.tracing.ledger.query import Query, Question
    from sealflow.tracing.lines import InvalidTrace
    from sealflow.tracing.policies.conditions import InvalidPolicy

    output, chosen = arguments.output, (arguments.tool, arguments.host, arguments.model, arguments.node_type)
    kind = arguments.format or (output and output.suffix[1:].lower())
    if output and kind not in FORMATS:
        raise SealflowError(f"say what to write to {output}: give --csv, --json or --html")
    tool, host, model, node_type = map(tuple, chosen)
    try:
        with reading(arguments.archive) as file, replacing(output) if output else nullcontext(sys.stdout.buffer) as out:
            audit = _Audit(arguments, file)
            with closing(Query(Question(tool, host, model, node_type, arguments.where), audit.prove)) as answer:
                verdict = audit.verdict([answer])
                answer.add_missing(verdict.missing)
                if kind:
                    write_text(FORMATS[kind](answer, verdict, None), out)
                else:
                    print_table([HEADS, *([_shortened(text) for text in brief(row)] for row in answer.rows())])
    except InvalidPolicy as error:
        raise SealflowError(str(error)) from None
    except InvalidTrace as error:
        say(f"{arguments.archive}: NOT VALID: {error}")
        return FAILED
    sys.stdout.flush()
    say("\n".join((*_lines_of(arguments.archive, verdict), tally(answer))))
    return DONE if verdict.valid else FAILED


def _shortened(text: str | None) -> str | None:
    return text if len(text or "") <= _WIDEST_CELL else f"{text!s:.{_WIDEST_CELL}}…"
