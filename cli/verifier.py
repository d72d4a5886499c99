"""The `sealflow-verify` command: the offline checks, without the engine. `scripts/build_verifier.py` packs it."""

from collections.abc import Sequence

from sealflow.cli.arguments import Commands
from sealflow.cli.commands.audit import exports, verify
from sealflow.cli.main import run_command


def main(argv: Sequence[str] | None = None) -> int:
    commands = Commands("sealflow-verify", "Check sealflow's traces and exports, offline.", standalone=True)
    verify.register(commands)
    exports.register(commands)
    return run_command(commands.parser, argv)
