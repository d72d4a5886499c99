"""Whether a data folder and the settings make up an installation, for commands that must not set one up."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from msgspec.structs import replace

from sealflow.flows.errors import SealflowError
from sealflow.settings.config import Config
from sealflow.store.db.opening import SQLITE_FILE


def has_database(config: Config) -> bool:
    return config.database_url is not None or (config.data_dir / SQLITE_FILE).exists()


def require_embedded(config: Config) -> None:
    if not (config.data_dir / SQLITE_FILE).exists():
        raise SealflowError(f"there is no database in {config.data_dir}: give the installation's --data-dir")


def require_keys(config: Config) -> None:
    """Raise if a key is missing. Opening the store would generate a new one, which is not the installation's."""
    config.signing_secret(create=False)
    if not config.encryption_key and not (config.data_dir / "encryption-key").exists():
        fix = "set that, or give the installation's --data-dir"
        raise SealflowError(f"there is no encryption key in {config.data_dir} or in SEALFLOW_ENCRYPTION_KEY: {fix}")


@contextmanager
def scratch_installation(config: Config) -> Iterator[Config]:
    """Yield the same settings with a temporary data folder."""
    with tempfile.TemporaryDirectory(prefix="sealflow-") as folder:
        yield replace(config, data_dir=Path(folder))


@contextmanager
def existing_installation(config: Config) -> Iterator[Config]:
    """Yield settings that open an existing installation without creating a key or a folder."""
    if not config.database_url:
        require_embedded(config)
    require_keys(config)
    # The database and the keys may all come from the environment.
    with nullcontext(config) if config.data_dir.exists() else scratch_installation(config) as opened:
        yield opened
