"""Finds a secret's value at the last moment, inside the node that uses it, and applies its access lists."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from sealflow.activities.errors import NodeError
from sealflow.activities.services import Services
from sealflow.flows.errors import Problem
from sealflow.flows.inspection.reach import always_run
from sealflow.flows.model import Flow, Node
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.run_state import RunState
from sealflow.settings.config import DEFAULT_TENANT
from sealflow.settings.variables import secret_variable
from sealflow.store.access.users import Users
from sealflow.store.keys.secrets import Secret, Secrets
from sealflow.store.keys.vault import Undecryptable
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.lines import timestamp

_CHECKED_TYPES = ("http_request", "mcp_tool", "operator", "procedure", "builtin_tool")
_CHECKED_GROUPS = ("Models", "Agents", "Integrations", "Agent Spec")
"""With `_CHECKED_TYPES`, the nodes that check each destination. Any other could send a secret anywhere."""
_masks: WeakKeyDictionary[RunState, dict[str, dict[str, str]]] = WeakKeyDictionary()


class Denied(NodeError):
    def __init__(self, name: str, cause: str) -> None:
        message = f"ACL error: the secret '{name}' may not be used {cause}"
        super().__init__(message, permanent=True, reason=Reason.SECRET_ACL_DENIED, deniedSecrets=[name])


class SecretNotSet(NodeError):
    """There is no secret of that name, as opposed to one that has expired or may not be used."""


class Granted(NamedTuple):
    """A secret that a node has been given."""

    name: str
    value: str
    hosts: tuple[str, ...]

    def check_destination(self, url: str) -> None:
        if not self.hosts:
            return
        from yarl import URL  # The HTTP client's own parser, so that both see one host.

        target = URL(url)
        host = (target.raw_host or "").lower().removesuffix(".")
        if not any(_is_host(allowed, host, target.port) for allowed in self.hosts):
            raise Denied(self.name, f"in a request to {host}, which is not in its allowedHosts")


def _is_host(allowed: str, host: str, port: int | None) -> bool:
    name = f"[{host}]" if ":" in host else host
    spellings = (name, f"{name}:{port}")
    return any(one.endswith(allowed[1:]) if allowed.startswith("*.") else one == allowed for one in spellings)


@dataclass(frozen=True)
class SecretUse:
    """Looks up secrets for one tenant, one saved flow if there is one, and the user who started the run."""

    services: Services
    tenant: str
    flow_id: str | None
    user: dict[str, Any]

    @classmethod
    def of(cls, services: Services, run: RunRecord, state: RunState, flow: Flow) -> "SecretUse":
        """The lookup for one of a run's flows. A called flow has its own secrets, and not its caller's."""
        flow_id = run.workflow_id if flow.digest == run.flow_digest else flow.saved_as
        return cls(services, run.tenant, flow_id, state.start.get("startedBy", {}))

    async def _groups(self) -> list[str]:
        users = Users(self.services.database)
        return await users.groups_of(self.tenant, self.user.get("userId"), self.user.get("groups", ()))

    def _from_environment(self, name: str) -> str | None:
        return self.services.config.tenant_secret(name) if self.tenant == DEFAULT_TENANT else None

    async def _find(self, name: str) -> Secret | None:
        """The flow's own secret, else one of the user's groups', else the tenant's, else the environment's."""
        stored = await Secrets(self.services.database).named(self.tenant, name)
        groups = await self._groups() if any(secret.group_id for secret in stored) else []
        scopes = [("workflow", self.flow_id), *(("group", group) for group in groups), ("global", "")]
        by_scope: dict[tuple[str, str | None], Secret] = {(secret.scope, secret.scope_id): secret for secret in stored}
        found = next((by_scope[scope] for scope in scopes if scope in by_scope), None)
        return found or (None if self._from_environment(name) is None else Secret(id="", name=name))

    async def _value(self, secret: Secret) -> str | None:
        if not secret.id:
            return self._from_environment(secret.name)
        return await self.services.vault.get(self.tenant, secret.vault_name)

    def _missing_problem(self, name: str, secret: Secret | None) -> Problem | None:
        if secret is None:
            variable = f", or set {secret_variable(name)}" if self.tenant == DEFAULT_TENANT else ""
            return Problem(
                "MISSING_SECRET", f"the secret '{name}' is not set", f"`sealflow secrets set {name}`{variable}"
            )
        if secret.expires_at and secret.expires_at <= timestamp():
            cause = f"the secret '{name}' expired at {secret.expires_at}"
            return Problem("MISSING_SECRET", cause, "give it a new value and expiry")
        return None

    async def grant(self, flow: Flow, node: Node, name: str) -> Granted:
        """A secret for one node. Raises, before any effect, if it is missing or its access lists forbid this use."""
        if name in (inline := await self.services.flows.secrets_of(self.tenant, flow)):
            return Granted(name, inline[name], ())
        secret = await self._find(name)
        if secret and not self._missing_problem(name, secret):
            await self._check_access(secret, node)
            if (value := await self._value(secret)) is not None:
                return Granted(name, value, secret.allowed_hosts)
        error = NodeError if secret else SecretNotSet
        raise error(str(self._missing_problem(name, secret) or self._missing_problem(name, None)), permanent=True)

    async def _check_access(self, secret: Secret, node: Node) -> None:
        user_id = self.user.get("userId")
        who = f"in a run of '{user_id}'" if user_id else "in a run that has no user"
        if secret.allowed_node_types and node.type not in secret.allowed_node_types:
            raise Denied(secret.name, f"by a {node.type} node, which is not in its allowedNodeTypes")
        if secret.allowed_nodes and node.id not in secret.allowed_nodes:
            raise Denied(secret.name, f"by node '{node.id}', which is not in its allowedNodes")
        if user_id and (secret.group_id or secret.allowed_users or secret.allowed_groups):
            # The triggers of a disabled user's flows go on starting runs in that user's name.
            user = await Users(self.services.database).find(self.tenant, user_id)
            if user and user.disabled:
                raise Denied(secret.name, f"{who}, who is disabled")
        if secret.allowed_users and user_id not in secret.allowed_users:
            raise Denied(secret.name, f"{who}: see its allowedUsers")
        if secret.allowed_groups and set(secret.allowed_groups).isdisjoint(await self._groups()):
            raise Denied(secret.name, f"{who}: see its allowedGroups")
        if secret.allowed_hosts and not self._checks_destinations(node):
            raise Denied(secret.name, f"by a {node.type} node, which cannot be held to its allowedHosts")

    def _checks_destinations(self, node: Node) -> bool:
        """Whether the node is built in and checks each destination. A user's type may send a secret by any library."""
        registry = self.services.registry
        is_listed = node.type in _CHECKED_TYPES or registry.node_types[node.type].group in _CHECKED_GROUPS
        return is_listed and registry.is_built_in(node.type)

    async def to_mask(self, state: RunState, flow: Flow) -> dict[str, str]:
        """The values of all the secrets that a flow names. A service may echo one to a node that never had it."""
        by_flow = _masks.setdefault(state, {})
        if flow.digest not in by_flow:
            values = {}
            for name in flow.secrets:
                with suppress(Undecryptable):  # The node that needs it will say so.
                    if (secret := await self._find(name)) and (value := await self._value(secret)):
                        values[name] = value
            by_flow[flow.digest] = values
        return by_flow[flow.digest]

    async def missing(self, flow: Flow) -> list[Problem]:
        """A problem for each use of a secret that is not there: only a warning where the node might not run."""
        absent = {
            name: problem for name in flow.secrets if (problem := self._missing_problem(name, await self._find(name)))
        }
        certain = {id(node) for node in always_run(flow.graph)} if absent else set()
        return [
            Problem(problem.code, problem.cause, problem.fix, node.id, warning=id(node) not in certain, field=name)
            for node in (flow.graph.all_nodes() if absent else ())
            for name in node.secrets
            if (problem := absent.get(name))
        ]
