"""Turns a document into components: it follows references, refuses unknown types, and takes secrets out."""

import re
from typing import Any

from sealflow.flows.agentspec.components import Broken, Component, Findings, Secret
from sealflow.flows.agentspec.placeholders import names_in
from sealflow.flows.agentspec.standard import SENSITIVE, SEPARATED, STANDARD
from sealflow.flows.checks.casts import to_text
from sealflow.flows.errors import InvalidFlow, Problem, did_you_mean
from sealflow.flows.limits import Limits

REFERENCE = "$component_ref"
ENTRIES = "$referenced_components"
SUPPLIED = "$supplied_components"
"""Our own key, under which values from outside travel with a document."""
PLACEHOLDERS = "$placeholders"
"""Our own key, beside the reference to a secret that was taken out: the inputs that its text uses."""

_CREDENTIAL = re.compile(
    r"(?:authorization|cookie|(?:api|access|subscription)[-_]?key|token|secret|password)$", re.IGNORECASE
)
_IGNORED = {"metadata", "component_type", "agentspec_version", ENTRIES, SUPPLIED}
_PLAIN = {
    "inputs", "outputs", "data", "query_params", "headers", "mapping", "configuration", "env", "datastore_schema",
    "default_generation_parameters", *SENSITIVE,
}  # fmt: skip
"""Fields that hold users' data, in which `component_type` is a key like any other."""
_POINTERS = {"start_node", "from_node", "to_node", "source_node", "destination_node"}


def with_components(document: Any, components: Any) -> Any:
    """The document together with values for its references: a mapping, or a document of `$referenced_components`."""
    entries = components.get(ENTRIES, components) if isinstance(components, dict) else None
    if not (isinstance(document, dict) and isinstance(entries, dict)):
        cause = "the flow and its components must each be an object"
        raise InvalidFlow(Problem("INVALID_COMPONENTS", cause, f'give the components as {{"{ENTRIES}": {{...}}}}'))
    return document | {SUPPLIED: _mapping(document.get(SUPPLIED)) | entries}


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


class Resolver:
    """Turns one document into a graph of `Component`s, and reports what it cannot resolve to `findings`."""

    def __init__(self, findings: Findings, limits: Limits) -> None:
        self._findings = findings
        self._limits = limits
        self._entries: dict[str, Any] = {}
        self._resolved: dict[str, Any] = {}
        self._open: list[str] = []
        self.by_id: dict[str, tuple[dict[str, Any], Component]] = {}
        """Each component, as it was written and as it was resolved."""
        self.repeats: list[tuple[dict[str, Any], dict[str, Any]]] = []
        """Definitions that are written out again, each with the first."""
        self._sizes: dict[int, tuple[object, int]] = {}
        """Cached sizes by `id()`. The value is held too, so that its id cannot be reused."""

    def resolve(self, document: dict[str, Any]) -> Any:
        """The document's root: a Component, or Broken. None if it only holds entries."""
        self._collect(document)
        own = list(self._entries)
        supplied = _mapping(document.get(SUPPLIED))
        self._collect(list(supplied.values()))
        self._entries |= supplied
        root = self._value(document, plain=False) if REFERENCE in document or "component_type" in document else None
        for key in own:
            self._entry(key, plain=False)
        subject = "the size in bytes of the flow, with its references written out,"
        self._limits.check("value_bytes", self._size(root), subject)
        return root

    def _report(self, code: str, cause: str, fix: str) -> Broken:
        self._findings.problems.append(Problem(code, cause, fix))
        return Broken()

    def _collect(self, value: Any) -> None:
        """Keys may not repeat, so one table serves the whole document, whichever map an entry is in."""
        if isinstance(value, dict):
            for key, entry in _mapping(value.get(ENTRIES)).items():
                if key in self._entries:
                    self._report("DUPLICATE_REFERENCE", f"'{key}' is defined in two {ENTRIES} maps", "keep one")
                self._entries[key] = entry
                self._collect(entry)
            value = [member for name, member in value.items() if name not in _IGNORED]
        if isinstance(value, list):
            for item in value:
                self._collect(item)

    def _entry(self, key: str, *, plain: bool) -> Any:
        if key in self._open:
            circle = " -> ".join([*self._open[self._open.index(key) :], key])
            return self._report("CIRCULAR_REFERENCE", f"'{key}' contains itself ({circle})", "break the circle")
        if key not in self._resolved:
            if key in self._entries:
                self._open.append(key)
                self._resolved[key] = self._value(self._entries[key], plain=plain, key=key)
                self._open.pop()
            else:
                fix = did_you_mean(key, self._entries, f"define it under {ENTRIES}, or supply it with --components")
                self._resolved[key] = self._report("UNRESOLVED_REFERENCE", f"nothing is defined as '{key}'", fix)
        return self._resolved[key]

    def _value(self, value: Any, *, plain: bool, key: str | None = None) -> Any:
        members: Any
        if isinstance(value, list):
            members = [self._value(item, plain=plain) for item in value]
        elif not isinstance(value, dict):
            return value
        elif REFERENCE in value:
            return self._entry(str(value[REFERENCE]), plain=plain)
        elif "component_type" in value and not plain:
            return self._component(value, key)
        else:
            members = {name: self._value(member, plain=plain) for name, member in value.items()}
        if plain:
            for member in members.values() if isinstance(members, dict) else members:
                if isinstance(member, Component):
                    return self._report("WRONG_COMPONENT", f"{member} stands where plain data belongs", "remove it")
                if isinstance(member, Broken):
                    return member
        return members

    def _component(self, written: dict[str, Any], key: str | None) -> Component | Broken:
        kind, name = str(written["component_type"]), self._value(written.get("name"), plain=True)
        label = name if isinstance(name, str) else key or str(written.get("id", kind))
        component_id = self._id_for(written, key or label)
        if component_id in self.by_id:
            earlier, component = self.by_id[component_id]
            if earlier == written:  # Written out in full wherever it is used.
                self.repeats.append((written, earlier))
                return component
            cause = f"{kind} '{label}' has the id '{component_id}', and so has {component}"
            return self._report("DUPLICATE_ID", cause, f"give each its own, or define it once and use {REFERENCE}")
        component = Component(kind, component_id, label, {}, self._findings)
        self.by_id[component_id] = written, component
        for field, value in written.items():
            if field in SENSITIVE:
                component.fields[field] = self._secret(f"{component_id}.{field}", value)
            elif field not in _IGNORED:
                component.fields[field] = self._value(value, plain=field in _PLAIN)
        if kind not in STANDARD:
            return self._refuse_type(component, written.get("component_plugin_name"))
        for field in ("name", *STANDARD[kind]):
            if component.fields.get(field) is None:
                component.report("MISSING_FIELD", f"lacks '{field}'", f"give '{field}' a value")
                component.fields[field] = Broken()
        self._separate_credentials(component)
        return component

    def _id_for(self, written: dict[str, Any], fallback: str) -> str:
        """The component's own id, or a generated one that is the same each time the document is read."""
        if written.get("id") not in (None, ""):
            return str(written["id"])
        candidate, number = fallback or "component", 1
        while candidate in self.by_id and self.by_id[candidate][0] != written:
            number += 1
            candidate = f"{fallback}-{number}"
        return candidate

    def _refuse_type(self, component: Component, plugin: Any) -> Broken:
        if plugin or component.type.startswith(("Plugin", "Extended")):
            cause = f"needs {f'the plugin {plugin}' if plugin else 'a plugin'}, and only standard components can run"
            component.report("PLUGIN_COMPONENT", cause, "replace it with standard components")
        else:
            fix = did_you_mean(component.type, STANDARD, "use a standard component type")
            component.report("UNKNOWN_COMPONENT_TYPE", "is of a type that Agent Spec does not have", fix)
        return Broken()

    def _secret(self, name: str, written: Any) -> Secret | Broken | None:
        if isinstance(written, dict) and REFERENCE in written and str(written[REFERENCE]) not in self._entries:
            named = written.get(PLACEHOLDERS)
            return Secret(str(written[REFERENCE]), (), tuple(map(str, named)) if isinstance(named, list) else ())
        value = self._value(written, plain=True)
        if isinstance(value, Component):
            return self._report("WRONG_COMPONENT", f"{value} stands where the secret '{name}' belongs", "remove it")
        if isinstance(value, Broken):
            return value
        if value in (None, "", {}):
            return None
        self._limits.check("value_bytes", self._size(value), f"the size in bytes of the secret '{name}'")
        self._findings.secrets[name] = to_text(value)
        return Secret(name, tuple(_mapping(value)), tuple(names_in(value)))

    def _separate_credentials(self, component: Component) -> None:
        """An `Authorization` header is a secret, also where its author did not mark it as one."""
        for separate, field in SEPARATED.items():
            members = _mapping(component.fields.get(field))
            found = {
                name: value
                for name, value in members.items()
                if _CREDENTIAL.search(name) and isinstance(value, str) and not names_in(value)
            }
            if found:
                component.fields[field] = {name: value for name, value in members.items() if name not in found}
                component.fields[separate] = self._secret(f"{component.id}.{field}", found)

    def _size(self, value: Any) -> int:
        """About how long a value is with every reference written out, without writing any out."""
        if not isinstance(value, Component | dict | list):
            return len(value) + 1 if isinstance(value, str) else 1
        if id(value) not in self._sizes:
            if isinstance(value, Component):
                members = [member for name, member in value.fields.items() if name not in _POINTERS]
            else:
                members = [*value, *value.values()] if isinstance(value, dict) else value
            self._sizes[id(value)] = value, 1 + sum(map(self._size, members))
        return self._sizes[id(value)][1]
