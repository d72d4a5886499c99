"""Which worker processes are alive. A slow worker keeps its lease; only a dead or frozen one loses it."""

import fcntl
import secrets
import threading
import time
from pathlib import Path

from sealflow.flows.errors import Unavailable
from sealflow.flows.values import encode
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import SHARED, UNLOCKED
from sealflow.store.keys.key_agreement import KeyRings, require_agreement
from sealflow.supervision.supervisor import Supervisor
from sealflow.tracing.lines import timestamp


class Lease:
    """This process's lease. A thread renews it, so a blocked event loop does not lose it.

    The process also holds a lock on a file. Another process that can take that lock knows at once that this one is
    dead.
    """

    def __init__(self, database: Database, folder: Path, queue: str | None, seconds: float, keys: KeyRings) -> None:
        self.worker = secrets.token_hex(6)
        self.queue = queue or f"sealflow-{self.worker}"
        self._database = database
        self._folder = folder
        self._seconds = seconds
        self._keys = keys
        self._grace_until = 0.0
        self._renewing_since: float | None = None
        self._released = threading.Event()
        self._renewer: threading.Thread | None = None

    async def take(self, supervisor: Supervisor) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._lock = (self._folder / self.worker).open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        await self._database.write(self._join)
        self._renewer = supervisor.repeat_on_thread(
            "lease", self._renew_now, self._seconds / 5, self._released, essential=True
        )

    def _join(self, transaction: Transaction) -> None:
        """Check the keys and register in one transaction, so that of two starting processes one sees the other."""
        require_same_keys(self._folder, self._keys, transaction)
        self._renew(transaction)

    def _renew(self, transaction: Transaction) -> None:
        transaction.execute(
            "INSERT INTO workers VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at",
            (self.worker, self.queue, timestamp(self._seconds), encode(self._keys).decode()),
        )

    def _renew_now(self) -> None:
        self._renewing_since, renewed = time.monotonic(), False
        try:
            self._database.transact(self._renew, locks=UNLOCKED)
            renewed = True
        finally:
            if not renewed or self._is_renewal_stalled:
                # Other workers could not renew their leases either, and need a grace period after the outage.
                self._grace_until = time.monotonic() + self._seconds
            self._renewing_since = None

    @property
    def _is_renewal_stalled(self) -> bool:
        since = self._renewing_since
        return since is not None and time.monotonic() - since > self._seconds / 5

    async def release(self) -> None:
        self._released.set()
        if self._renewer and self._renewer.is_alive():
            self._renewer.join()
            await self._forget(self.worker)
            self._lock.close()

    async def _forget(self, worker: str) -> None:
        try:
            await self._database.execute("DELETE FROM workers WHERE id = ?", (worker,), locks=SHARED)
        except Unavailable:
            return  # Its unlocked file still shows that the worker is dead.
        (self._folder / worker).unlink(missing_ok=True)

    async def alive(self) -> dict[str, str]:
        """Return the task queue of each live worker, by worker id."""
        living = {self.worker: self.queue}
        now = timestamp()
        for worker, queue, expires_at in await self._database.read("SELECT id, queue, expires_at FROM workers"):
            if worker == self.worker:
                continue
            if _is_dead(self._folder, worker):
                await self._forget(worker)
            elif expires_at > now or self._is_renewal_stalled or time.monotonic() < self._grace_until:
                living[worker] = queue
        return living


def _is_dead(folder: Path, worker: str) -> bool:
    try:
        with (folder / worker).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False  # The worker holds its lock, or is on another machine.
    return True


def living_workers(folder: Path, transaction: Transaction) -> dict[str, str | None]:
    """Return the key rings of each live worker, by worker id."""
    rows = transaction.execute("SELECT id, key_rings FROM workers WHERE expires_at > ?", (timestamp(),))
    return {worker: rings for worker, rings in rows if not _is_dead(folder, worker)}


def require_same_keys(folder: Path, own: KeyRings, transaction: Transaction) -> None:
    for worker, rings in living_workers(folder, transaction).items():
        if rings:
            require_agreement(own, worker, rings)
