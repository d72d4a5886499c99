"""Certificate files that a flow names for a server. Each must be one that the operator has allowed."""

import asyncio
import ssl
from pathlib import Path

from sealflow.activities.host_files import allowed_file
from sealflow.activities.net.tls import Trust, aiohttp_context, unusable_files
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.catalog import Settings


class Certificates(Settings):
    """The names of the secrets that hold each file's path, as Agent Spec counts those among its sensitive fields."""

    key_file: str | None = None
    cert_file: str | None = None
    ca_file: str | None = None
    ca_path: str | None = None
    """The path itself, in place of `ca_file`."""

    async def trust(self, context: NodeContext) -> Trust:
        ca, cert, key = [name and await context.secret(name) for name in (self.ca_file, self.cert_file, self.key_file)]
        paths = [
            path and allowed_file(attempt_of(context).host.resources.config, path)
            for path in (ca or self.ca_path, cert, key)
        ]
        try:
            changed = max((Path(path).stat().st_mtime for path in paths if path), default=0)
        except OSError as error:
            raise unusable_files(error) from None
        return Trust(ca_file=paths[0], cert_file=paths[1], key_file=paths[2], changed=changed)

    async def load(self, context: NodeContext) -> ssl.SSLContext:
        """The SSL context for a request that aiohttp makes."""
        return await asyncio.to_thread(aiohttp_context, await self.trust(context))
