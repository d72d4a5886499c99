"""An `--app` for `benchmarks.locks`, with which every write but an append locks the whole database."""

from sealflow.store.db.locks import EXCLUSIVE
from sealflow.store.db.postgres import Postgres

_enqueue = Postgres._enqueue
Postgres._enqueue = lambda self, work, row, run, locks, size: _enqueue(
    self, work, row, run, EXCLUSIVE if work else locks, size
)
