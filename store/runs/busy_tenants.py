"""Which tenants want a worker now."""

from sealflow.store.db.database import Database
from sealflow.tracing.lines import timestamp


async def some_busy_tenants(database: Database) -> set[str]:
    """Return up to two tenants whose runs have work, which is enough to tell whether any one tenant is alone."""
    rows = await database.read("SELECT DISTINCT tenant FROM runs WHERE due_at <= ? LIMIT 2", (timestamp(),))
    return {tenant for (tenant,) in rows}
