"""Programs that sealflow needs beside Python: found on PATH, or else fetched once from conda-forge."""

import asyncio
import fcntl
import logging
import shutil
import sys
from pathlib import Path

from sealflow.flows.errors import Unavailable
from sealflow.settings.config import Config

_log = logging.getLogger(__name__)


async def find_program(config: Config, command: str, package: str) -> Path:
    """The path of `command`. `package` is the conda-forge requirement for it, or several joined by ` + `."""
    if found := shutil.which(command, path=config.env.get("PATH", "")):
        return Path(found)
    return await fetch_program(config, command, package)


def cache_folder(config: Config) -> Path:
    return Path(config.env.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sealflow"


async def fetch_program(config: Config, command: str, package: str) -> Path:
    """conda-forge's build of `command`, whatever is on PATH."""
    cache = cache_folder(config)
    prefix = cache / command
    complete = prefix / ".complete"
    if not complete.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / f"{command}.lock").open("w") as lock:
            await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
            if not complete.exists():
                _log.warning("fetching %s from conda-forge into %s (only this once)", package, prefix)
                await _fetch(command, package, prefix)
                complete.touch()
    return prefix / "bin" / command


async def _fetch(command: str, package: str, prefix: Path) -> None:
    shutil.rmtree(prefix, ignore_errors=True)
    # In a process of its own, so that the installer's threads and memory do not stay with the service.
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-P",
        "-c",
        _INSTALL,
        package,
        prefix,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    _, errors = await process.communicate()
    if process.returncode:
        cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise Unavailable(f"could not fetch {package} from conda-forge ({cause}): put `{command}` on PATH")


_INSTALL = """
import asyncio, os, sys, rattler

async def main():
    packages = sys.argv[1].split(" + ")
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, sys.argv[2], show_progress=False)
    os._exit(0)

asyncio.run(main())
"""
