"""Commands about the whole installation. Unlike the others, they open the store themselves."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from sealflow.cli.arguments import DONE, FAILED, Arguments, Commands

if TYPE_CHECKING:
    from sealflow.settings.config import Config


def register(commands: Commands) -> None:
    commands.add("doctor", doctor, tenant=False, opens_folder=True).add_argument(
        "--json", action="store_true", help="print JSON"
    )
    commands.add("backup", backup, tenant=False, opens_folder=True).add_argument(
        "folder", type=Path, help="a new folder for the backup"
    )
    parser = commands.add("restore", restore, tenant=False, opens_folder=True)
    parser.add_argument("folder", type=Path, help="the backup")
    about = "do not pause open runs: they go on from the backup, and repeat whatever they did after it"
    parser.add_argument("--resume", action="store_true", help=about)
    about = "the PostgreSQL database (default: $SEALFLOW_DATABASE_URL)"
    commands.add("migrate", migrate, tenant=False, opens_folder=True).add_argument("--to", metavar="URL", help=about)
    parser = commands.add("archive", archive, tenant=False, opens_folder=True)
    parser.add_argument(
        "--older-than",
        metavar="DAYS",
        help="since a run's end: days, or such as 12h (default: $SEALFLOW_RETENTION_DAYS)",
    )
    parser.add_argument("--to", metavar="PLACE", help="a folder or s3://BUCKET/PREFIX (default: $SEALFLOW_ARCHIVE)")


def _config(arguments: Arguments, **options: str | None) -> "Config":
    from sealflow.settings.config import Config

    return Config.load(arguments.data_dir, os.environ | {name: value for name, value in options.items() if value})


async def doctor(arguments: Arguments) -> int:
    """Check the settings, the database, the keys, Temporal and the archive."""
    from sealflow.cli.output import print_json, print_table
    from sealflow.service.operations.doctor import examine

    findings = [finding async for finding in examine(arguments.data_dir)]
    if arguments.json:
        print_json([finding._asdict() for finding in findings])
    else:
        print_table([("ok" if ok else "PROBLEM", subject, detail) for subject, ok, detail in findings])
    return DONE if all(finding.ok for finding in findings) else FAILED


async def backup(arguments: Arguments) -> int:
    """Copy the database and the generated keys into a folder, while runs go on."""
    from sealflow.cli.output import say
    from sealflow.service.operations.copies import back_up

    say(f"backed up {await back_up(_config(arguments), arguments.folder)} run(s) to {arguments.folder}")
    say("it holds any keys that were generated in the data folder, and none that come from variables")
    return DONE


async def restore(arguments: Arguments) -> int:
    """Fill a new data folder, or an empty PostgreSQL database, from a backup."""
    from sealflow.cli.output import say
    from sealflow.service.operations import copies

    say(f"restored {await copies.restore(_config(arguments), arguments.folder, resume=arguments.resume)} run(s)")
    if not arguments.resume:
        say("open runs are paused, as they would repeat what they did after the backup: resume or cancel each")
    say("erasures and revocations of tokens that came after the backup are undone: make them again")
    return DONE


async def migrate(arguments: Arguments) -> int:
    """Move a stopped embedded installation to PostgreSQL, with its open runs and its ledger."""
    from sealflow.cli.output import say
    from sealflow.service.operations import copies

    say(f"moved {await copies.migrate(_config(arguments, SEALFLOW_DATABASE_URL=arguments.to))} run(s) to PostgreSQL")
    say("from now on, start every process with SEALFLOW_DATABASE_URL and with this installation's keys")
    say(f"once all is well, delete {copies.MIGRATED_FILE} from the data folder: erasures do not reach it")
    return DONE


async def archive(arguments: Arguments) -> int:
    """Put the traces of old runs in the archive, and then remove those runs."""
    from sealflow.cli.output import say
    from sealflow.service.audit.retention import apply_retention
    from sealflow.service.operations.installation import existing_installation
    from sealflow.service.runs.runtime import Runtime

    config = _config(arguments, SEALFLOW_RETENTION_DAYS=arguments.older_than, SEALFLOW_ARCHIVE=arguments.to)
    with existing_installation(config) as existing:
        async with Runtime(existing) as runtime:
            outcome = await apply_retention(runtime.services)
    say(f"archived and removed {outcome.archived} run(s)")
    for damaged in outcome.damaged:
        say(f"left the run {damaged}")
    return FAILED if outcome.damaged else DONE
