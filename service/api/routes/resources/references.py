"""What a setting may name, and what names a given thing."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from pydantic import Field

from sealflow.activities.connections.managed import Connections
from sealflow.activities.tools.builtin import BUILTIN_TOOLS
from sealflow.service.access.callers import Need
from sealflow.service.api.lookups import saved_flows_of, visible_secrets
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.loading.references import Kind, Subject
from sealflow.service.operations.uses import uses_of
from sealflow.service.replies.resources import Choice, ChoiceList, UseList
from sealflow.store.access.users import Users
from sealflow.store.definitions import Definitions
from sealflow.store.knowledge.collections import Collections
from sealflow.store.knowledge.collections import Kind as CollectionKind
from sealflow.store.models.configurations import ModelConfigurations

_MOST_FLOWS = 1000
_ANY_READER: tuple[Need, ...] = ("runner or viewer",)


class Wanted(Model):
    kind: Kind = Field(description="A setting's `x-names`.")


class Used(Model):
    kind: Subject
    name: str


def _plain(names: Iterable[str]) -> list[Choice]:
    return [{"value": name, "label": name} for name in sorted(set(names))]


async def _connections(kinds: tuple[str, ...], call: Call) -> list[Choice]:
    connections = Connections(call.services, call.tenant)
    return _plain(await connections.named(*kinds) if kinds else await connections.summaries())


async def _collections(kind: CollectionKind, call: Call) -> list[Choice]:
    return _plain(one.name for one in await Collections(call.services.database, call.tenant, kind).all())


async def _flows(call: Call) -> list[Choice]:
    flows, _ = await saved_flows_of(call).page(call.tenant, limit=_MOST_FLOWS)
    return [{"value": flow.id, "label": flow.name} for flow in sorted(flows, key=lambda flow: flow.name.casefold())]


async def _models(call: Call) -> list[Choice]:
    models = await ModelConfigurations(call.services.database).all(call.tenant)
    return [{"value": name, "label": f"{name} ({model['model']})"} for name, model in models.items()]


async def _operators(call: Call) -> list[Choice]:
    return _plain(await Definitions(call.services.database, "operator").all(call.tenant))


async def _secrets(call: Call) -> list[Choice]:
    return _plain(secret.name for secret in await visible_secrets(call))


async def _users(call: Call) -> list[Choice]:
    return _plain(user.id for user in await Users(call.services.database).all(call.tenant) if not user.disabled)


async def _groups(call: Call) -> list[Choice]:
    return _plain(group for user in await Users(call.services.database).all(call.tenant) for group in user.groups)


async def _node_types(call: Call) -> list[Choice]:
    return _plain(kind.name for kind in call.services.registry.drawable_types())


async def _tools(call: Call) -> list[Choice]:
    return _plain(call.services.registry.tools)


async def _agent_tools(call: Call) -> list[Choice]:
    return [*await _tools(call), *_plain(BUILTIN_TOOLS), *await _operators(call), *await _connections(("mcp",), call)]


_LISTS: dict[Kind, tuple[Callable[[Call], Awaitable[list[Choice]]], tuple[Need, ...]]] = {
    "agent tool": (_agent_tools, _ANY_READER),
    "channel": (partial(_connections, ("smtp", "slack", "webhook")), _ANY_READER),
    "connection": (partial(_connections, ()), _ANY_READER),
    "database": (partial(_connections, ("postgresql", "oracle", "mysql", "sqlite")), _ANY_READER),
    "dataset": (partial(_collections, "dataset"), _ANY_READER),
    "flow": (_flows, _ANY_READER),
    "group": (_groups, ("editor", "approver", "auditor")),
    "http connection": (partial(_connections, ("http",)), _ANY_READER),
    "knowledge base": (partial(_collections, "knowledge base"), _ANY_READER),
    "model": (_models, _ANY_READER),
    "node type": (_node_types, _ANY_READER),
    "operator": (_operators, _ANY_READER),
    "secret": (_secrets, ("editor",)),
    "server": (partial(_connections, ("mcp",)), _ANY_READER),
    "tool": (_tools, _ANY_READER),
    "user": (_users, ("editor", "approver", "auditor")),
}
"""How each kind is listed, and the roles of which one is needed. A flow's nodes are known only to its editor."""


@route("GET", "/api/choices", "any")
async def list_choices(call: Call[None, Wanted]) -> Reply[ChoiceList]:
    """The names that a setting may hold. There are none where the caller's roles do not show them."""
    listing, needs = _LISTS.get(call.query().kind, (None, ()))
    return Reply({"choices": await listing(call) if listing and any(map(call.caller.has, needs)) else []})


@route("GET", "/api/uses", "editor")
async def list_uses(call: Call[None, Used]) -> Reply[UseList]:
    """The saved flows that name something, and for an administrator also the settings that do."""
    used = call.query()
    return Reply({"uses": await uses_of(call.services, call.caller, used.kind, used.name)})
