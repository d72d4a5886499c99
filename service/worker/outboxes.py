"""Empties the outboxes of the ledger and the status feed, so that a reader finds little left to move."""

import asyncio
import logging

from sealflow.store.audit.ledger import Ledger
from sealflow.store.audit.standing import note_standing
from sealflow.store.db.database import Database
from sealflow.store.errors import IntegrityError
from sealflow.store.runs.status_feed import StatusFeed
from sealflow.supervision.supervisor import Healthy
from sealflow.tracing.lines import InvalidTrace

_log = logging.getLogger(__name__)
_INTERVAL_SECONDS = 30


async def empty_outboxes(database: Database) -> None:
    feed, ledger = StatusFeed(database), Ledger(database)
    for tenant in await feed.tenants_behind():
        await feed.last_key(tenant)
    for tenant in await ledger.tenants_behind():
        try:
            await note_standing(ledger, tenant)
        except (IntegrityError, InvalidTrace) as error:
            _log.error("the ledger of tenant %s cannot be extended: %s", tenant, error)


async def keep_outboxes_empty(database: Database, healthy: Healthy) -> None:
    while True:
        # Waiting first keeps a short-lived process from working off other processes' backlog.
        await asyncio.sleep(_INTERVAL_SECONDS)
        await empty_outboxes(database)
        healthy()
