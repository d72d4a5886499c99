"""The inbound webhooks of saved flows."""

import secrets
import uuid
from dataclasses import astuple, dataclass, field, fields

from sealflow.flows.errors import NotFound, SealflowError
from sealflow.store.db.database import Database, Row, Transaction, Write
from sealflow.store.saved_flows.versions import COLUMNS, VERSIONS, SavedFlow
from sealflow.tracing.lines import timestamp

_MINUTE = len("2027-01-02T08:00")


class RateLimited(SealflowError):
    """A webhook has taken as many deliveries this minute as it may."""


@dataclass(frozen=True, kw_only=True)
class Webhook:
    key: str = field(default_factory=lambda: f"wh_{secrets.token_hex(16)}")
    tenant: str
    workflow_id: str
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    name: str
    response_mode: str
    signed: int = 0
    rate_limit_per_minute: int
    is_active: int = 1
    created_at: str = field(default_factory=timestamp)
    total_calls: int = 0
    last_called_at: str | None = None
    minute_calls: int = 0
    event: str | None = None
    correlation_key: str | None = None

    @property
    def vault_name(self) -> str:
        return f"webhook/{self.id}"

    def check_rate(self, calls: int) -> None:
        if calls > self.rate_limit_per_minute:
            raise RateLimited(f"this webhook takes {self.rate_limit_per_minute} deliveries a minute: send it later")

    @property
    def calls_this_minute(self) -> int:
        return self.minute_calls if (self.last_called_at or "")[:_MINUTE] == timestamp()[:_MINUTE] else 0

    def put(self, transaction: Transaction) -> None:
        """Insert the webhook, or update its settings."""
        settings = ("name", "response_mode", "signed", "rate_limit_per_minute", "is_active", "event", "correlation_key")
        transaction.execute(
            f"INSERT INTO webhooks VALUES ({', '.join('?' * len(_NAMES))}) ON CONFLICT (key) DO UPDATE SET "
            + ", ".join(f"{name} = excluded.{name}" for name in settings),
            astuple(self),
        )

    def delete(self, transaction: Transaction) -> None:
        transaction.execute("DELETE FROM webhooks WHERE key = ?", (self.key,))

    def count_call(self) -> Write:
        """Return the write that counts a delivery, and raises RateLimited.

        The write commits with the run's acceptance, so the limit holds across processes.
        """

        def write(transaction: Transaction) -> None:
            now = timestamp()
            for (calls,) in transaction.execute(
                "UPDATE webhooks SET total_calls = total_calls + 1, last_called_at = ?, minute_calls = "
                "CASE WHEN last_called_at >= ? THEN minute_calls + 1 ELSE 1 END WHERE key = ? RETURNING minute_calls",
                (now, now[:_MINUTE], self.key),
            ):
                self.check_rate(calls)

        return write


_NAMES = [column.name for column in fields(Webhook)]
_COLUMNS = ", ".join(f"h.{name}" for name in _NAMES)


def _from_row(row: Row) -> Webhook:
    return Webhook(**dict(zip(_NAMES, row, strict=True)))


class Webhooks:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def of_flow(self, tenant: str, flow_id: str) -> list[Webhook]:
        sql = f"SELECT {_COLUMNS} FROM webhooks h WHERE tenant = ? AND workflow_id = ? ORDER BY created_at, id"
        return [_from_row(row) for row in await self._database.read(sql, (tenant, flow_id))]

    async def get(self, tenant: str, flow_id: str, webhook_id: str) -> Webhook:
        for webhook in await self.of_flow(tenant, flow_id):
            if webhook.id == webhook_id:
                return webhook
        raise NotFound(f"there is no webhook '{webhook_id}'")

    async def by_key(self, key: str) -> tuple[Webhook, SavedFlow]:
        """Find a webhook and its flow. The key is the credential, so it also identifies the tenant."""
        rows = await self._database.read(
            f"SELECT {COLUMNS}, {_COLUMNS} FROM {VERSIONS} AND v.version = w.version "
            "JOIN webhooks h ON h.tenant = w.tenant AND h.workflow_id = w.id WHERE h.key = ? AND w.deleted_at IS NULL",
            (key,),
        )
        if not rows:
            raise NotFound("there is no such webhook")
        return _from_row(rows[0][-len(_NAMES) :]), SavedFlow.from_row(rows[0])
