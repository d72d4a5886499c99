"""Chooses the database."""

from pathlib import Path

from sealflow.flows.errors import SealflowError
from sealflow.settings.kinds import Secret
from sealflow.store.db.database import Database
from sealflow.store.db.sqlite import Sqlite

SQLITE_FILE = "sealflow.db"


def open_database(url: Secret | None, data_dir: Path) -> Database:
    """Open PostgreSQL at `url`, or else SQLite in the data folder, and apply every migration."""
    database = _postgres(url.value) if url else Sqlite(data_dir / SQLITE_FILE)
    database.migrate()
    return database


def _postgres(url: str) -> Database:
    try:
        from sealflow.store.db.postgres import Postgres
    except ImportError:
        raise SealflowError('SEALFLOW_DATABASE_URL needs a driver: pip install ".[postgres]"') from None
    return Postgres(url)
