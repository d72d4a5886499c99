"""Gets the pool of MCP sessions, whose library is slow to import."""

from typing import TYPE_CHECKING

from sealflow.activities.extras import import_late
from sealflow.activities.services import Resources

if TYPE_CHECKING:
    from sealflow.activities.tools.mcp.pool import Pool


async def pool_of(resources: Resources) -> "Pool":
    module = await import_late("sealflow.activities.tools.mcp.pool")
    pool: Pool = await resources.get(module.open_pool)
    return pool
