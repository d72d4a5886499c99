from pathlib import Path
from typing import TYPE_CHECKING

from sealflow.cli.arguments import DONE, FAILED, Arguments, Commands
from sealflow.cli.trust import add_key_option, reading, replacing, trusted_keys
from sealflow.flows.errors import SealflowError

if TYPE_CHECKING:
    from sealflow.tracing.seal import SignedExecutionTrace


def register(commands: Commands) -> None:
    parser = commands.add("report", report, tenant=False)
    parser.add_argument("trace", type=Path, metavar="TRACE")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.html", required=True)
    add_key_option(parser)


def report(arguments: Arguments) -> int:
    """Write one page on a run: who approved what, its models, tools and secrets, its cost and its timeline."""
    from sealflow.activities.registry import DEFAULT
    from sealflow.cli.output import say
    from sealflow.replay.report import gather
    from sealflow.replay.report_page import render
    from sealflow.tracing.lines import InvalidTrace
    from sealflow.tracing.verifier import check_without_key

    if arguments.output.resolve() == arguments.trace.resolve():
        raise SealflowError("the report would replace the trace: give -o another name")
    with reading(arguments.trace) as file:
        try:
            verified = check_without_key(file)
            signed = _check_signature(verified.seal, arguments)
        except InvalidTrace as error:
            say(f"{arguments.trace}: NOT VALID: {error}")
            return FAILED
        file.seek(0)
        try:
            page = render(gather(file, DEFAULT), verified, signed=signed)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise SealflowError(f"{arguments.trace} has events that sealflow would not write: {error!r}") from None
    with replacing(arguments.output) as output:
        output.write(page.encode(errors="replace"))
    if not signed:
        say("warning: the signature was not checked, as its key is not here; give --public-key")
    return DONE


def _check_signature(seal: "SignedExecutionTrace", arguments: Arguments) -> bool:
    """Check the seal if a key is available.

    A --public-key must match, and the signing secret is used only if it does.
    """
    from sealflow.tracing.keys import SigningKeys

    try:
        trusted = trusted_keys(arguments)
    except SealflowError:
        if arguments.public_key:
            raise
        return False
    if isinstance(trusted, SigningKeys) and seal.secret_id not in trusted.held:
        return False
    seal.check(trusted)
    return True
