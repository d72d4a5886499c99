"""The program that renews its parent's lease while that is alive, but silent. See `lease_keeper.py`.

It imports next to nothing until it is needed, so it costs a worker's start no time.
"""

import json
import os
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress

_RENEWALS_PER_LEASE = 5


def _is_stopped(pid: int) -> bool:
    if sys.platform == "linux":
        with open(f"/proc/{pid}/stat", "rb") as status:
            state = status.read().rpartition(b") ")[2]
    else:
        import subprocess

        state = subprocess.run(["ps", "-o", "state=", "-p", str(pid)], capture_output=True).stdout.strip()
    return state[:1] in (b"T", b"t", b"Z")


def _silences(parent: int, seconds: float) -> Iterator[None]:
    """Yield each time that a parent that could run has sent no pulse for this long. End when it does."""
    while os.getppid() == parent:
        if select.select([0], [], [], seconds)[0]:
            if not os.read(0, 4096):
                return
        elif not _is_stopped(parent):
            yield


def _main() -> None:
    # The parent needs its lease while it drains.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    if not (orders := sys.stdin.buffer.readline()):
        return
    sys.path[:], url, data_dir, worker, seconds, parent = json.loads(orders)
    database = None
    for _ in _silences(parent, seconds / _RENEWALS_PER_LEASE):
        if database is None:
            import site

            site.main()  # An editable installation is found through it.
        from pathlib import Path

        from sealflow.flows.errors import Unavailable
        from sealflow.store.db.opening import connect_database
        from sealflow.tracing.lines import timestamp

        with suppress(Unavailable):  # A machine that is cut off from the database loses its lease.
            database = database or connect_database(url, Path(data_dir))
            # One statement commits by itself, and waits for no lock that the stuck parent may hold for a transaction.
            database.query("UPDATE workers SET expires_at = ? WHERE id = ? RETURNING id", (timestamp(seconds), worker))


if __name__ == "__main__":
    _main()
