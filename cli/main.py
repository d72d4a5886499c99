"""Parses the command line, runs one command, and turns its errors into a message and an exit status."""

import argparse
import gc
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence
from contextlib import closing

from sealflow.cli import commands as command_modules
from sealflow.cli.arguments import BAD_USAGE, FAILED, Arguments, Commands, check_place
from sealflow.flows.errors import SealflowError, Unavailable

COLLECTOR_THRESHOLD = 20_000
"""At Python's default, collections take a tenth of a busy worker's time."""
_WRONG_PATH = (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError, PermissionError)


def build_parser() -> argparse.ArgumentParser:
    commands = Commands("sealflow", "Run agent flows durably, watch them live, and prove what ran.")
    found = pkgutil.walk_packages(command_modules.__path__, f"{command_modules.__name__}.")
    for name in sorted((module.name for module in found if not module.ispkg), key=lambda name: name.split(".")[-1]):
        importlib.import_module(name).register(commands)
    return commands.parser


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(build_parser(), argv)


def run_command(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        # This shows the usage of the subcommand, where argparse would show that of `sealflow`.
        arguments.refuse(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        status = _perform(arguments)
        sys.stdout.flush()
    except SealflowError as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return FAILED if isinstance(error, Unavailable) else BAD_USAGE
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except OSError as error:
        cause = f"cannot use {error.filename}: {error.strerror}" if error.filename else error
        print(f"{parser.prog}: {cause}", file=sys.stderr)
        return BAD_USAGE if isinstance(error, _WRONG_PATH) else FAILED
    except UnicodeEncodeError as error:
        print(f"{parser.prog}: {error.object[:80]!a} cannot be written as {error.encoding}: retype it", file=sys.stderr)
        return BAD_USAGE
    except KeyboardInterrupt:
        return FAILED
    return status


def _perform(arguments: Arguments) -> int:
    check_place(arguments)
    result = arguments.action(arguments)
    if isinstance(result, int):
        return result
    from sealflow.cli.event_loop import run
    from sealflow.service.telemetry.log_lines import configure_logging
    from sealflow.settings.config import Config

    # The command owns its process. As a library, sealflow leaves the collector alone.
    gc.set_threshold(COLLECTOR_THRESHOLD)
    with closing(result):
        # Problems are ignored here: the command loads the settings next, and its warnings need the log's format.
        configure_logging(Config.examine(arguments.data_dir)[0])
        status: int = run(result)
    return status
