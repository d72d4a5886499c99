"""The rules that every effect of a tenant must pass."""

from typing import Any

from pydantic import Field

from sealflow.flows.errors import SealflowError
from sealflow.service.access.policies import checked_policy, misspellings, set_policy, verdict_on
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.replies.policies import PolicyHistory, PolicySaved, PolicyVerdict, PolicyVersionInfo
from sealflow.store.governance.policies import PolicyVersion
from sealflow.tracing.policies.conditions import Target
from sealflow.tracing.policies.rules import plain_host


class Versions(Model):
    up_to: int | None = Field(None, alias="upTo", ge=1, lt=2**31, description="The newest version to list.")
    limit: int = Field(20, ge=1, le=100)


class NewPolicy(Model):
    text: str = Field(description="YAML or JSON. `rules: []` lifts every rule.")
    base_version: int | None = Field(
        None, alias="baseVersion", description="The version that was edited, or 0. A newer one is not replaced."
    )


class TriedEffect(Model):
    text: str | None = Field(None, description="A policy to try in place of the tenant's.")
    tool: str | None = Field(None, description="A function's name, or `source.name` for a connector's tool.")
    host: str | None = None
    model: str | None = Field(None, description="As `provider:name`.")
    node_type: str = Field("", alias="nodeType")
    arguments: dict[str, Any] = {}

    def target(self) -> Target:
        if not (self.tool or self.host or self.model or self.node_type):
            raise SealflowError("name the effect to try: a tool, a host, a model or a node type")
        source, _, tool = (self.tool or "").rpartition(".")
        via = "tool" if tool else "model" if self.model else "http" if self.host else "node"
        return Target(
            via, self.node_type, tool or None, source or None, self.host and plain_host(self.host), self.model
        )


def _info(saved: PolicyVersion) -> PolicyVersionInfo:
    return {
        "version": saved.version,
        "text": saved.text,
        "digest": saved.digest,
        "setBy": saved.set_by,
        "setAt": saved.set_at,
    }


@route("GET", "/api/admin/policy", "admin")
async def read_policy_versions(call: Call[None, Versions]) -> Reply[PolicyHistory]:
    """The tenant's policy, and its earlier versions."""
    query = call.query()
    found = await call.services.policies.versions(call.tenant, limit=query.limit, up_to=query.up_to)
    return Reply({"versions": list(map(_info, found))})


@route("PUT", "/api/admin/policy", "admin")
async def replace_policy(call: Call[NewPolicy]) -> Reply[PolicySaved]:
    """Set the tenant's policy. Once this has answered, it holds for every effect, also in runs that are open."""
    new, registry = await call.body(), call.services.registry
    policy = await checked_policy(new.text, registry)
    saved = await set_policy(call.services, call.caller, new.text, policy, new.base_version)
    return Reply({"policy": _info(saved), "warnings": list(misspellings(policy, registry))})


@route("POST", "/api/admin/policy/test", "admin")
async def try_policy(call: Call[TriedEffect]) -> Reply[PolicyVerdict]:
    """What a policy would do about one effect. Nothing is called or saved."""
    effect, services = await call.body(), call.services
    if effect.text is None:
        policy = (await services.policies.reload(call.tenant)).policy
    else:
        policy = await checked_policy(effect.text, services.registry)
    return Reply(verdict_on(policy, effect.target(), effect.arguments, services.registry))
