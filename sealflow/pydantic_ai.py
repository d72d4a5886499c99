"""Makes a Pydantic AI agent durable inside a `@flow`."""

from sealflow.settings.extras import naming_missing_extra

with naming_missing_extra():
    from sealflow.activities.pydantic_agents.durability import SealflowDurability

__all__ = ["SealflowDurability"]
