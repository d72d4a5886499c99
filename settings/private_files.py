"""The data folder may be one that others can read, so each file in it is kept to its owner."""

import os
import sys
from contextlib import suppress
from pathlib import Path


def create_private(path: Path) -> Path:
    """Make an empty file that only its owner can read, or take others' access to the one that is there."""
    try:
        # An existing file is never opened: closing it would drop this process's SQLite locks on it.
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        keep_private(path)
    return path


def keep_private(path: Path) -> None:
    # The file may be gone already, or be mounted by someone else, who then decides who reads it.
    with suppress(OSError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def flush_to_disk(descriptor: int) -> None:
    """Like `os.fsync`, which on macOS leaves the data in the drive's own cache."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # Not every file system can.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
