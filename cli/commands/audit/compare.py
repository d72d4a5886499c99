from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from sealflow.cli.arguments import DONE, FAILED, Arguments, Commands
from sealflow.cli.trust import reading
from sealflow.flows.errors import SealflowError

if TYPE_CHECKING:
    from sealflow.tracing.comparison import Divergence, Event

_SHOWN = 20


def register(commands: Commands) -> None:
    parser = commands.add("diff", diff, tenant=False)
    parser.add_argument("a", type=Path, metavar="A", help="a trace")
    parser.add_argument("b", type=Path, metavar="B", help="another trace")
    parser = commands.add("regress", regress, app=True, tenant=False)
    parser.add_argument("flow", type=Path, metavar="FLOW", help="the edited flow")
    parser.add_argument("traces", nargs="+", type=Path, metavar="TRACE", help="runs of the flow as it was")


def _read(path: Path) -> tuple[list[bytes], list["Event"]]:
    """Return the attachments and events of an undamaged trace. The signature is left for `verify` to check."""
    from sealflow.tracing.lines import InvalidTrace
    from sealflow.tracing.verifier import check_without_key, parse_event, read_lines

    with reading(path) as file:
        try:
            check_without_key(file)
        except InvalidTrace as error:
            raise SealflowError(f"{path} is not a valid trace: {error}") from None
        file.seek(0)
        *lines, _ = read_lines(file)
    return [line for line in lines if b"\t" not in line], [parse_event(line) for line in lines if b"\t" in line]


def _show(divergences: Iterable["Divergence"]) -> None:
    from sealflow.cli.output import plain

    listed = list(divergences)
    for place, cause, seqs in listed[:_SHOWN]:
        events = " and ".join(f"event {seq}" for seq in seqs if seq is not None)
        print(plain(f"  {place}{f' ({events})' if events else ''}: {cause}"))
    if len(listed) > _SHOWN:
        print(f"  and {len(listed) - _SHOWN} more")


def diff(arguments: Arguments) -> int:
    """Show where two traces part: in their input, a node's result or their ending. Exits with 1 if they do."""
    from sealflow.cli.output import plain
    from sealflow.tracing.comparison import divergences, outcomes_of

    one, other = _read(arguments.a)[1], _read(arguments.b)[1]
    found = list(divergences(outcomes_of(one), outcomes_of(other), ("A", "B")))
    print(plain(f"the runs part at {found[0].place}") if found else "the runs have the same input, results and ending")
    _show(found)
    if one[0]["flowDigest"] != other[0]["flowDigest"]:
        print("they ran different flows")
    if any("redacted" in event for event in (*one, *other)):
        print("the values of redacted events were not compared")
    return FAILED if found else DONE


def regress(arguments: Arguments) -> int:
    """Run an edited flow against recorded runs, with effects answered from the record. Exits with 1 if it differs."""
    from functools import partial

    from sealflow.cli.apps import import_apps
    from sealflow.cli.offline import run_offline
    from sealflow.cli.output import plain
    from sealflow.replay.regression import regress as run_against
    from sealflow.service.loading.reading import load_flow

    import_apps(arguments.app)
    flow, status = load_flow(arguments.flow), DONE
    for path in arguments.traces:
        found = run_offline(arguments, partial(run_against, flow, *_read(path)))
        print(plain(f"{path}: {'DIFFERS' if found else 'the same'}"))
        _show(found)
        status = FAILED if found else status
    return status
