from argparse import ArgumentTypeError
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from sealflow.cli.arguments import DONE, FAILED, Arguments, Commands
from sealflow.cli.trust import reading, replacing
from sealflow.flows.errors import SealflowError

if TYPE_CHECKING:
    from sealflow.service.replies.audit import ErasureReport


def register(commands: Commands) -> None:
    on_file, in_store = commands.add("redact", redact, tenant=False), commands.add("runs erase", erase)
    on_file.add_argument("trace", type=Path, metavar="TRACE")
    on_file.add_argument("-o", "--output", type=Path, metavar="FILE", required=True)
    in_store.add_argument("run_id", metavar="RUN_ID")
    in_store.add_argument("--all", action="store_true", help="every private part of the run")
    for parser in (on_file, in_store):
        parser.add_argument("--node", action="append", default=[], metavar="ID", help="this node's events")
        about = "events that hold this text, in any case"
        parser.add_argument("--containing", action="append", default=[], type=_text, metavar="TEXT", help=about)


def _text(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("the text is empty")
    return text


def _warn_of_public(texts: Iterable[str]) -> None:
    from sealflow.cli.output import say

    for text in texts:
        say(f"warning: '{text}' is also in the flow, or in an id or a name, which cannot be redacted")


def redact(arguments: Arguments) -> int:
    """Hide chosen events of a trace, and all that was derived from them. It needs no key, and the seal stays valid."""
    from sealflow.cli.output import say
    from sealflow.tracing.lines import InvalidTrace
    from sealflow.tracing.redaction import Redaction
    from sealflow.tracing.verifier import check_without_key, read_lines

    if not (arguments.node or arguments.containing):
        raise SealflowError("say what to redact, with --node ID or --containing TEXT")
    redaction = Redaction(arguments.node, arguments.containing)
    with reading(arguments.trace) as file:
        try:
            count = check_without_key(file).seal.event_count
        except InvalidTrace as error:
            say(f"{arguments.trace}: NOT VALID: {error}")
            return FAILED
        file.seek(0)
        for line in read_lines(file):
            redaction.survey(line)
        if redaction.unknown_nodes:
            raise SealflowError(f"the trace has no node '{min(redaction.unknown_nodes)}': name a node by its id")
        _warn_of_public(sorted(redaction.public_texts))
        if not arguments.node and redaction.unseen_texts == set(arguments.containing):
            raise SealflowError("no event holds that text in its private part, so nothing was written")
        for text in sorted(redaction.unseen_texts):
            say(f"warning: no event holds '{text}' in its private part")
        file.seek(0)
        with replacing(arguments.output) as output:
            output.writelines((redaction.apply(line) if b"\t" in line else line) + b"\n" for line in read_lines(file))
    say(f"redacted {len(redaction.hidden)} of {count} events; verify {arguments.output} with --allow-redacted")
    return DONE


async def erase(arguments: Arguments) -> int:
    """Erase private parts of a sealed run, and later runs' copies of them, for good. Seals stay valid."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import say
    from sealflow.service.client.api import run_path

    if arguments.all == bool(arguments.node or arguments.containing):
        raise SealflowError("say what to erase: either --all, or --node ID and --containing TEXT")
    request = {"nodes": arguments.node, "containing": arguments.containing}
    async with connect(arguments) as api:
        done: ErasureReport = await api.call("POST", run_path(arguments.run_id, "erase"), request)
    for run in done["erased"]:
        say(f"run {run['executionId']}: {run['events']} events erased")
    for file_id in done["deletedFiles"]:
        say(f"upload {file_id}: deleted")
    for file_id in done["keptFiles"]:
        say(f"warning: upload {file_id} stays, as something else uses it: `sealflow files delete` deletes it")
    for run_id in done["notInArchive"]:
        say(f"warning: run {run_id} holds a copy, and its trace is not in the archive")
    if parent := done["retryOf"]:
        say(f"warning: it continues run {parent}, which had the same data: erase that one too")
    _warn_of_public(done["stillPublic"])
    return FAILED if done["notInArchive"] else DONE
