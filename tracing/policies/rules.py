"""A policy's format, and which of its rules apply to an effect."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct

from sealflow.tracing.encodings import as_text
from sealflow.tracing.policies.conditions import Condition, Facts, InvalidPolicy, Target, Undecided

Name = Annotated[str, Meta(min_length=1, max_length=200)]
Names = Name | Annotated[tuple[Name, ...], Meta(min_length=1)] | None
MOST_BYTES = 256 * 1024
_MOST_TARGETS = 4096
_HOST = re.compile(r"[\w*.-]+|[0-9a-f:]*:[0-9a-f]*:[0-9a-f:]*")
_HOSTLESS = ("tool", "node")


class Requirement(Struct, frozen=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """Who must approve. Where nobody is named, anyone with the approver role may."""

    approvers: tuple[Name, ...] = ()
    approver_groups: tuple[Name, ...] = ()
    required_count: Annotated[int, Meta(ge=1, le=100)] = 1
    signed: bool = False


class Rule(Struct, frozen=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    name: Name
    tool: Names = None
    host: Names = None
    model: Names = None
    node_type: Names = None
    when: str | None = None
    require: Requirement | None = None
    deny: bool = False

    @property
    def is_for_nodes(self) -> bool:
        """A rule that names only a node type is about the node's execution, and not about each call in it."""
        return not (self.tool or self.host or self.model)

    def selects(self, target: Target, *, is_erased: bool = False) -> bool:
        """The host, model and source of an erased effect are unknown, so it may have been any."""
        if self.is_for_nodes != (target.via == "node") or not _fits(self.node_type, target.node_type):
            return False
        tools = target.tool, target.source and f"{target.source}.{target.tool}"
        if is_erased:
            may_be_tool = _fits(self.tool and tuple(one.rpartition(".")[2] for one in all_of(self.tool)), target.tool)
            return (
                (may_be_tool or _fits(self.tool, *tools))
                and not (self.host and target.via in _HOSTLESS)
                and not (self.model and target.via != "model")
            )
        models = target.model, target.model and target.model.partition(":")[2]
        hosts = self.host and tuple(map(plain_host, all_of(self.host)))
        return _fits(self.tool, *tools) and _fits(hosts, target.host) and _fits(self.model, *models)


def all_of(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names or ()


def _fits(patterns: Names, *names: str | None) -> bool:
    return not patterns or any(fnmatchcase(name, one) for one in all_of(patterns) for name in names if name)


def plain_host(host: str) -> str:
    """The one spelling of a host's name that rules are matched with."""
    host = host.lower().strip("[]").removesuffix(".")
    with suppress(UnicodeError):
        return host if host.isascii() else host.encode("idna").decode()
    return host


class Match(NamedTuple):
    """A rule that applies to an effect, or of which that cannot be told."""

    rule: Rule
    undecided: str | None = None

    @property
    def refusal(self) -> str | None:
        """Why no approval can allow the effect."""
        if self.undecided:
            return f"the rule '{self.rule.name}' cannot be evaluated: in `{self.rule.when}`, {self.undecided}"
        return f"the rule '{self.rule.name}' forbids it" if self.rule.deny else None


class _Document(Struct, forbid_unknown_fields=True):
    rules: Annotated[tuple[Rule, ...], Meta(max_length=1000)]


class Policy:
    def __init__(self, rules: tuple[Rule, ...] = ()) -> None:
        self.rules = rules
        self.digest = sha256(msgspec.json.encode(rules)).hexdigest()
        """The same for every copy of these rules, whatever its comments and layout."""
        self._conditions = {rule.name: _condition_of(rule) for rule in rules}
        self._selected: dict[tuple[Any, ...], list[tuple[Rule, Condition | None]]] = {}

    @property
    def node_types(self) -> list[str]:
        """The patterns of the node types whose executions have rules."""
        return [name for rule in self.rules if rule.is_for_nodes for name in all_of(rule.node_type)]

    def rules_for(self, target: Target, *, is_erased: bool = False) -> list[tuple[Rule, Condition | None]]:
        key = target.via, target.node_type, target.tool, target.source, target.host, target.model, is_erased
        if (selected := self._selected.get(key)) is None:
            if len(self._selected) >= _MOST_TARGETS:  # Hosts come from data, so there is no end to them.
                self._selected.clear()
            rules = (rule for rule in self.rules if rule.selects(target, is_erased=is_erased))
            selected = self._selected[key] = [(rule, self._conditions[rule.name]) for rule in rules]
        return selected

    def matches(self, target: Target, arguments: Any, *, is_erased: bool = False) -> Iterator[Match]:
        """Every rule that applies. None overrides another, so their order does not matter."""
        facts = Facts(target, arguments)
        for rule, condition in self.rules_for(target, is_erased=is_erased):
            try:
                if condition is None or condition.holds(facts):
                    yield Match(rule)
            except Undecided as error:
                yield Match(rule, str(error))


def _condition_of(rule: Rule) -> Condition | None:
    try:
        if rule.is_for_nodes and not rule.node_type:
            raise InvalidPolicy("it needs a `tool`, `host`, `model` or `nodeType`")
        if rule.deny == (rule.require is not None):
            raise InvalidPolicy("it needs either `require` or `deny: true`")
        for host in all_of(rule.host):
            if not _HOST.fullmatch(plain_host(host)):
                raise InvalidPolicy(f"the host '{host}' must be a bare name, with no scheme, port or path")
        who = rule.require
        if who and who.approvers and not who.approver_groups and who.required_count > len(set(who.approvers)):
            raise InvalidPolicy("its `requiredCount` is more than the number of its `approvers`")
        return None if rule.when is None else Condition(rule.when)
    except InvalidPolicy as error:
        raise InvalidPolicy(f"in the rule '{rule.name}', {error}") from None


def read_policy(data: bytes | str) -> Policy:
    """Read YAML or JSON, or raise InvalidPolicy."""
    if len(data) > MOST_BYTES:
        raise InvalidPolicy(f"a policy is at most {MOST_BYTES:,} bytes long")
    try:
        text = data if isinstance(data, str) else as_text(data)
    except ValueError as error:
        raise InvalidPolicy(str(error)) from None
    if (document := _parse(text)) is None:
        raise InvalidPolicy("the policy is empty: write `rules: []` for one that has no rules")
    try:
        rules = msgspec.convert(document, _Document, strict=False).rules
    except msgspec.ValidationError as error:
        raise InvalidPolicy(f"the policy is wrong: {error}") from None
    for name, count in Counter(rule.name for rule in rules).items():
        if count > 1:
            raise InvalidPolicy(f"{count} rules are called '{name}': rename one")
    return Policy(rules)


def _parse(text: str) -> Any:
    """Every scalar is read as text, so that a group called `no` or `007` keeps its name."""
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            members = super().construct_mapping(node, deep)
            if len(members) < len(node.value):
                raise yaml.YAMLError(f"a key is written twice{node.start_mark}")
            return members

        def parse_node(self, block: bool = False, indentless_sequence: bool = False) -> Any:
            event = super().parse_node(block, indentless_sequence)
            if getattr(event, "tag", None):  # YAML would take the sign of `when: !arguments.ok` for a tag.
                raise yaml.YAMLError(f"a value that begins with ! must be in quotes{event.start_mark}")
            return event

    try:
        documents = [one for one in yaml.load_all(text, Loader) if one != ""]
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(re.sub(r'\s*in "<\w+ string>",', " on", str(error)).split())
        raise InvalidPolicy(f"the policy is not valid YAML: {cause}") from None
    if len(documents) > 1:
        raise InvalidPolicy("the policy has several YAML documents: put all its rules in one list")
    return documents[0] if documents else None
