"""What the processes of a cluster share."""

from sealflow.service.temporal.embedded import EmbeddedTemporal
from sealflow.settings.config import Config
from tests.support.servers.postgres import running_postgres


async def start_backends(stack, folder):
    """Returns PostgreSQL, Temporal, and the settings by which a process finds them and the record of effects."""
    (folder / "effects").touch()
    postgres = await stack.enter_async_context(running_postgres())
    config = Config.load(folder / "temporal")
    config.make_data_dir()
    temporal = EmbeddedTemporal(config)
    stack.push_async_callback(temporal.stop)
    settings = {
        "SEALFLOW_DATABASE_URL": postgres.url,
        "SEALFLOW_TEMPORAL_ADDRESS": await temporal.start(),
        "SEALFLOW_ENCRYPTION_KEY": "an-encryption-key-that-only-tests-use",
        "EFFECTS_FILE": str(folder / "effects"),
    }
    return postgres, temporal, settings
