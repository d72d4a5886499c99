"""Saves, activates, switches and deletes saved flows. Each change commits with its entries in the audit log."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sealflow.activities.masking import SHORTEST
from sealflow.activities.services import Services
from sealflow.flows.agentspec import is_agentspec
from sealflow.flows.errors import Conflict, Forbidden, Invalid, InvalidFlow, Problem
from sealflow.flows.reading import split_secrets
from sealflow.flows.triggers.config import rules_of
from sealflow.service.access.callers import Caller
from sealflow.service.loading.reading import prepare
from sealflow.service.loading.versions import compiled
from sealflow.store.access.visibility import audience_of
from sealflow.store.audit.log import audit_entry
from sealflow.store.db.database import Write
from sealflow.store.keys.secrets import Secret, Secrets
from sealflow.store.saved_flows.versions import ConcurrentChange, Heading, Rules, SavedFlow, SavedFlows, Snapshot
from sealflow.tracing.lines import timestamp

_LASTING_PARTS = {"settings", "variables"}
"""Once these members are given beside a definition, they carry over to later definitions that lack them."""


@dataclass(frozen=True)
class Edit:
    """The changes of one save. A field that is left out stays as it was."""

    name: str | None = None
    slug: str | None = None
    is_active: bool | None = None
    details: dict[str, Any] = field(default_factory=dict)
    definition: dict[str, Any] | None = None
    parts: dict[str, Any] = field(default_factory=dict)
    """Members of the definition that are given beside it, such as `variables`."""
    whole: bool = False
    """Whether the definition is complete, and inherits nothing that was given beside an earlier one."""
    changelog: str | None = None
    draft: bool = False
    base_version: int | None = None
    """The newest version that its author has seen."""
    restores: int | None = None
    """The earlier version whose definition this one repeats."""

    def heading(self, old: SavedFlow | None) -> Heading:
        # A flow is off until it is first published, and then comes on.
        published = bool(old and old.published_at)
        is_active = bool(old.is_active) if old and published else True
        is_active = (published or not self.draft) and (is_active if self.is_active is None else self.is_active)
        beside = self.parts.keys() & _LASTING_PARTS
        if old is None:
            return Heading(self.name or "flow", self.slug, self.details, is_active, beside)
        details, beside = old.details | self.details, beside | {*old.beside.split()}
        return Heading(self.name or old.name, self.slug or old.slug, details, is_active, beside)

    def applied_to(self, base: SavedFlow | None) -> dict[str, Any]:
        if self.definition is None:
            return (base.definition if base else {}) | self.parts
        lasting = base.beside.split() if base and not self.whole else ()
        kept = {name: base.definition[name] for name in lasting if base and name in base.definition}
        return self.definition | {name: part for name, part in kept.items() if name not in self.definition} | self.parts


async def save(services: Services, caller: Caller, flow_id: str | None, edit: Edit) -> tuple[SavedFlow, list[Problem]]:
    """Save a new version of a flow, or a new flow. Returns it at that version, with the reader's findings."""
    saved_flows = SavedFlows(services.database, caller.visibility(services.database))
    while True:
        old = None if flow_id is None else await saved_flows.get(caller.tenant, flow_id)
        if old:
            require_newest(old, edit.base_version)
        base = await saved_flows.at(old, old.latest_version) if old and edit.draft else old
        heading, saved_id = edit.heading(old), old.id if old else str(uuid.uuid4())
        if old and audience_of(heading.details) != audience_of(old.details) and not _owns(caller, old):
            raise Forbidden(f"only the creator of flow '{old.name}' or an administrator may change who sees it")
        definition, secrets = split_secrets(edit.applied_to(base))
        publish, problems = _check(definition, heading.name, services, draft=edit.draft)
        writes = await _keep_secrets(services, caller, saved_id, secrets)
        if secrets:
            writes.append(_entry(caller, "secret.updated", saved_id, names=list(secrets)))
        if publish is not None:
            version = old.latest_version + 1 if old else 1
            writes.append(_publication(caller, saved_id, heading, old, version, publish, edit.restores))
        writes += _heading_changes(caller, old, heading) if old else ()
        snapshot = Snapshot(definition, edit.changelog, caller.user_id)
        try:
            if old is None:
                saved = await saved_flows.create(
                    caller.tenant, saved_id, heading, snapshot, publish, caller.email, writes
                )
            else:
                saved = await saved_flows.update(old, heading, snapshot, publish, writes)
        except ConcurrentChange:
            continue
        return saved, problems


def require_newest(saved_flow: SavedFlow, base_version: int | None) -> None:
    """Refuse a change whose author has not seen the newest version."""
    if base_version not in (None, saved_flow.latest_version):
        raise Conflict(
            f"flow '{saved_flow.name}' is at version {saved_flow.latest_version}, and this change was made to version "
            f"{base_version}: read it again, and apply the change to that"
        )


def _owns(caller: Caller, saved_flow: SavedFlow) -> bool:
    return caller.has("admin") or (caller.user_id is not None and caller.user_id == saved_flow.created_by)


def _check(
    definition: dict[str, Any], name: str, services: Services, *, draft: bool
) -> tuple[Rules | None, list[Problem]]:
    """Return the triggers to publish, and the problems found. Only the draft of a native flow may have errors."""
    try:
        reading = prepare(definition, name, services.limits, services.registry)
    except InvalidFlow as error:
        # Credentials cannot be taken out of an Agent Spec document that cannot be read, so it is not kept.
        if draft and isinstance(definition.get("nodes"), list) and not is_agentspec(definition):
            return None, list(error.problems)
        raise
    return None if draft else list(rules_of(reading.flow)), reading.warnings


async def _keep_secrets(services: Services, caller: Caller, flow_id: str, values: dict[str, Any]) -> list[Write]:
    """Return the writes that store each value as a secret of this flow. An existing secret keeps its access lists."""
    writes: list[Write] = []
    for name, value in values.items():
        if not isinstance(value, str) or len(value) < SHORTEST:
            cause = f"the secret variable '{name}' must be text of {SHORTEST} characters or more, to be masked"
            raise Invalid(Problem("INVALID_VARIABLES", cause, "make it a plain variable"))
        secret = Secret(
            id=str(uuid.uuid4()),
            name=name,
            scope="workflow",
            workflow_id=flow_id,
            created_by=caller.user_id,
            created_at=timestamp(),
        )
        stored = await Secrets(services.database).named(caller.tenant, name)
        if not any(other.vault_name == secret.vault_name for other in stored):
            writes.append(partial(secret.insert, caller.tenant))
        writes.append(services.vault.put(caller.tenant, secret.vault_name, value))
    return writes


async def activate(services: Services, caller: Caller, version: SavedFlow, current: SavedFlow) -> SavedFlow:
    """Make a version the one that runs, with its triggers."""
    rules, heading = list(rules_of(compiled(version, services))), Edit().heading(current)
    entry = _publication(caller, current.id, heading, current, version.version, rules)
    version = replace(version, revision=current.revision)
    return await SavedFlows(services.database).update(version, heading, None, rules, [entry])


async def switch(services: Services, caller: Caller, saved_flow: SavedFlow, *, on: bool) -> SavedFlow:
    """Switch a flow's triggers on or off. That makes no version, though it publishes a flow that never was."""
    if on and not saved_flow.published_at:
        return await activate(services, caller, saved_flow, saved_flow)
    heading = Edit(is_active=on).heading(saved_flow)
    entries = list(_heading_changes(caller, saved_flow, heading))
    return await SavedFlows(services.database).update(saved_flow, heading, None, None, entries)


async def delete(services: Services, caller: Caller, saved_flow: SavedFlow) -> None:
    entry = _entry(caller, "flow.deleted", saved_flow.id, name=saved_flow.name)
    await SavedFlows(services.database).delete(saved_flow, entry)


def _entry(caller: Caller, action: str, flow_id: str, **facts: Any) -> Write:
    return audit_entry(caller.tenant, caller.for_trace(), action, {"workflow_id": flow_id, **facts})


def _publication(
    caller: Caller,
    flow_id: str,
    heading: Heading,
    old: SavedFlow | None,
    version: int,
    rules: Rules,
    restores: int | None = None,
) -> Write:
    previous = old.active_version if old and old.published_at else None
    action = "flow.rolled_back" if previous and (restores or version) < previous else "flow.published"
    further: dict[str, Any] = {"restoredVersion": restores} if restores else {}
    if rules:
        further["triggers"] = {node_id: rule.for_audit() for node_id, rule in rules}
    return _entry(caller, action, flow_id, name=heading.name, version=version, previousVersion=previous, **further)


def _heading_changes(caller: Caller, old: SavedFlow, heading: Heading) -> Iterator[Write]:
    """Yield entries for the changes that take effect at once, even if they are saved with a draft."""
    entry = partial(_entry, caller, flow_id=old.id, name=heading.name)
    if old.published_at and heading.is_active != bool(old.is_active):
        yield entry("flow.enabled" if heading.is_active else "flow.disabled")
    if heading.slug != old.slug:
        yield entry("flow.slug_changed", slug=heading.slug, previousSlug=old.slug)
    if audience_of(heading.details) != audience_of(old.details):
        yield entry(
            "flow.visibility_changed",
            visibility=heading.details.get("visibility"),
            group_id=heading.details.get("group_id"),
        )
