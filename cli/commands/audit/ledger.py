from pathlib import Path
from typing import TYPE_CHECKING

from sealflow.cli.arguments import DONE, FAILED, Arguments, Commands
from sealflow.cli.trust import add_key_option, reading, replacing, trusted_keys

if TYPE_CHECKING:
    from sealflow.tracing.checkpoint import Checkpoint

_MAX_CHECKPOINT_BYTES = 64 * 1024


def register(commands: Commands) -> None:
    parser = commands.add("ledger checkpoint", checkpoint)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write it here, and not to stdout")
    parser = commands.add("ledger export", export)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.zip", required=True)
    parser.add_argument("--from", dest="since", metavar="DATE", help="a date in UTC, or a time with its offset")
    parser.add_argument("--to", dest="until", metavar="DATE", help="the same; a date includes all of that day")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="include the proof for this earlier one")
    parser = commands.add("ledger verify", verify, tenant=False)
    parser.add_argument("archive", type=Path, metavar="FILE.zip")
    add_key_option(parser)
    about = "an earlier checkpoint that the ledger must still extend; may be repeated"
    parser.add_argument("--checkpoint", type=Path, action="append", default=[], metavar="FILE", help=about)
    parser.add_argument("--allow-redacted", action="store_true", help="accept traces with erased events")
    parser.add_argument("--allow-missing", action="store_true", help="accept seals whose runs were deleted")
    parser.add_argument("--tenant", help="demand this tenant")


def _read_checkpoint(path: Path) -> "Checkpoint":
    from sealflow.flows.errors import SealflowError
    from sealflow.tracing.checkpoint import Checkpoint
    from sealflow.tracing.lines import InvalidTrace

    with reading(path, twice=False) as file:
        try:
            return Checkpoint.parse(file.read(_MAX_CHECKPOINT_BYTES))
        except InvalidTrace as error:
            raise SealflowError(f"{path}: {error}") from None


async def checkpoint(arguments: Arguments) -> int:
    """Print a signed checkpoint of the ledger. Keep it where the operator cannot reach it."""
    from sealflow.cli.connection import connect
    from sealflow.cli.output import as_json, print_json

    async with connect(arguments) as api:
        signed = await api.call("GET", "/api/ledger/checkpoint")
    if arguments.output:
        with replacing(arguments.output) as file:
            file.write(as_json(signed))
    else:
        print_json(signed)
    return DONE


async def export(arguments: Arguments) -> int:
    """Write the ledger, or a period of it, with its traces to one archive that verifies offline."""
    from sealflow.cli.connection import connect

    kept = arguments.checkpoint and str(_read_checkpoint(arguments.checkpoint).size)
    query = {"from": arguments.since, "to": arguments.until, "kept": kept}
    with replacing(arguments.output) as file:
        async with connect(arguments) as api:
            async for piece in api.download("/api/ledger/export", **{key: one for key, one in query.items() if one}):
                file.write(piece)
    return DONE


def verify(arguments: Arguments) -> int:
    """Check an exported ledger and every trace in it, offline."""
    from sealflow.cli.output import plain, say
    from sealflow.tracing.archive import verify_archive
    from sealflow.tracing.lines import InvalidTrace

    trusted, kept = trusted_keys(arguments), [_read_checkpoint(path) for path in arguments.checkpoint]
    try:
        with reading(arguments.archive) as file:
            found = verify_archive(
                file,
                trusted,
                kept,
                allow_redacted=arguments.allow_redacted,
                allow_missing=arguments.allow_missing,
                tenant=arguments.tenant,
            )
    except InvalidTrace as error:
        say(f"{arguments.archive}: NOT VALID: {error}")
        return FAILED
    manifest, signed = found.manifest, found.manifest.checkpoint
    lines = [
        f"{arguments.archive}: valid",
        f"  tenant {signed.tenant_id}, {signed.size} entries on {signed.signed_at}, key {signed.key_id}",
        f"  from {manifest.since} to {manifest.before}: {found.entries} entries, {found.traces} traces",
        *(f"  extends the checkpoint of {old.signed_at}, with {old.size} entries" for old in kept),
        *(f"  redacted: run {run_id}" for run_id in found.redacted),
        *(f"  missing: run {run_id}" for run_id in found.missing),
    ]
    print(plain("\n".join(lines)))
    if not kept:
        print("  no --checkpoint was given, so a ledger that was rewritten as a whole would not show")
    return DONE
