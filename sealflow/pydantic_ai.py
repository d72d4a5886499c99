"""Makes a Pydantic AI agent durable inside a `@flow`."""

from sealflow.activities.pydantic_agents.durability import SealflowDurability

__all__ = ["SealflowDurability"]
