"""Chooses the database."""

from pathlib import Path

from sealflow.flows.errors import SealflowError
from sealflow.settings.extras import install_command
from sealflow.settings.kinds import Secret
from sealflow.store.db.database import Database
from sealflow.store.db.sqlite import Sqlite

SQLITE_FILE = "sealflow.db"


def open_database(url: Secret | None, data_dir: Path) -> Database:
    """Open PostgreSQL at `url`, or else SQLite in the data folder, and apply every migration."""
    database = connect_database(url.value if url else None, data_dir)
    database.migrate()
    return database


def connect_database(url: str | None, data_dir: Path) -> Database:
    return _postgres(url) if url else Sqlite(data_dir / SQLITE_FILE)


def _postgres(url: str) -> Database:
    try:
        from sealflow.store.db.postgres import Postgres
    except ImportError:
        raise SealflowError(f"SEALFLOW_DATABASE_URL needs a driver: {install_command('postgres')}") from None
    return Postgres(url)
