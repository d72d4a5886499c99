"""What an administrator has set for a whole tenant."""

import time

from pydantic import ConfigDict, Field

from sealflow.flows.catalog import Settings
from sealflow.flows.chasing import Name
from sealflow.flows.rules import Budget
from sealflow.store.db.database import Database, Transaction

_FRESH_SECONDS = 1
"""Each run and each model call reads the settings, so they are cached for this long."""


class Rate(Settings):
    """US dollars for a million tokens."""

    model_config = ConfigDict(extra="forbid")
    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(None, ge=0, description="By default the same as other input.")

    def cost(self, input_tokens: int, cached_tokens: int, output_tokens: int) -> float:
        """Return the cost in US dollars. `input_tokens` includes the cached tokens."""
        cached = self.input if self.cached_input is None else self.cached_input
        return (
            (input_tokens - cached_tokens) * self.input + cached_tokens * cached + output_tokens * self.output
        ) / 1e6


class TenantSettings(Settings):
    model_config = ConfigDict(extra="forbid")
    max_concurrent_runs: int | None = Field(None, ge=1, le=10**9, description="Further runs wait for their turn.")
    run_budget: Budget | None = Field(None, description="For each run, beside any that its flow has.")
    monthly_budget: Budget | None = Field(None, description="For all runs together, by calendar month in UTC.")
    rates: dict[str, Rate] | None = Field(None, description="By `provider:name` or name. They replace list prices.")
    agent_tools: tuple[Name, ...] | None = Field(
        None, description="The tools, operators and MCP servers of a Python `AgentNode` that names none."
    )
    notify: tuple[Name, ...] | None = Field(
        None, max_length=20, description="The connections that carry the notices of requests that name none."
    )
    forbid_trial_effects: bool | None = Field(None, description="Refuse trials and unsaved flows that have effects.")
    forbid_claimed_names: bool | None = Field(
        None, description="Refuse votes and answers from the service key, a data folder's command line, and Python."
    )


def save_settings(tenant: str, settings: TenantSettings, transaction: Transaction) -> None:
    sql = "INSERT INTO tenants VALUES (?, ?) ON CONFLICT (tenant) DO UPDATE SET settings = excluded.settings"
    transaction.execute(sql, (tenant, settings.model_dump_json(exclude_defaults=True)))


class Tenants:
    """Reads each tenant's settings through a short-lived cache."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: dict[str, tuple[float, TenantSettings]] = {}

    async def settings(self, tenant: str) -> TenantSettings:
        now, cached = time.monotonic(), self._cache.get(tenant)
        if cached is None or now - cached[0] > _FRESH_SECONDS:
            return await self.reload(tenant)
        return cached[1]

    async def reload(self, tenant: str) -> TenantSettings:
        asked_at = time.monotonic()
        rows = await self._database.read("SELECT settings FROM tenants WHERE tenant = ?", (tenant,))
        settings = TenantSettings.model_validate_json(rows[0][0]) if rows else TenantSettings.model_construct()
        if asked_at >= self._cache.get(tenant, (0,))[0]:
            self._cache[tenant] = asked_at, settings
        return settings
