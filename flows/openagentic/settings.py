"""Reads the `data` of one node: its type's settings, and those that every node has."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from sealflow.flows.catalog import NodeType, Settings
from sealflow.flows.errors import Problem, did_you_mean
from sealflow.flows.openagentic.document import CANVAS_FIELDS, CommonSettings, DrawnNode
from sealflow.flows.spelling import misspellings, near_miss, spellings
from sealflow.flows.validation import describe_invalid

S = TypeVar("S", bound=Settings)
_NOT_TYPOS = {("rag_query", "filter")}
"""Near misses that OpenAgentic's own templates carry, and that its engine ignores."""


class Data(NamedTuple):
    own: Settings | None
    """The settings of the node's type, or None if they are invalid."""
    common: CommonSettings
    late: dict[str, str]
    """Numbers, flags and choices that are written as templates, and so can be checked only when the node runs."""


def read_data(drawn: DrawnNode, kind: NodeType, problems: list[Problem]) -> Data:
    data = {name: value for name, value in (drawn.data or {}).items() if value is not None}
    own_names, common_names = spellings(kind.settings), spellings(CommonSettings)
    # Where a type has a setting of the same name, such as `timeoutMs`, it is the type's.
    own = {name: value for name, value in data.items() if name in own_names}
    common = {name: value for name, value in data.items() if name in common_names and name not in own}
    others = {name: value for name, value in data.items() if name not in own and name not in common}
    if (unknown := others.keys() - CANVAS_FIELDS) and kind.settings.model_config.get("extra") != "allow":
        problems.extend(_unknown(drawn.id, kind, unknown, data))
    if data.get("persistToMilvus") is True:
        cause, fix = "'persistToMilvus' saves nothing", "add a knowledge_ingest node after this one"
        problems.append(Problem("UNKNOWN_SETTING", cause, fix, drawn.id, warning=True))
    late: dict[str, str] = {}
    parsed = _parse(drawn.id, kind.settings, own | others, problems, late)
    if parsed and not late:
        problems.extend(Problem(*warning, drawn.id, warning=True) for warning in parsed.find_warnings())
    shared = _parse(drawn.id, CommonSettings, common, problems, None)
    for model, written in ((parsed, own), (shared, common)):
        problems.extend(misspelt(path, meant, drawn.id) for path, meant in misspellings(model, written))
    return Data(parsed, shared or CommonSettings(), late)


def _parse(
    node_id: str, model: type[S], data: dict[str, Any], problems: list[Problem], late: dict[str, str] | None
) -> S | None:
    """Validate settings. An invalid optional one is dropped if it is blank, and moved to `late` if it is a template."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        refused = {detail["loc"][0] for detail in error.errors() if detail["loc"]}
        rest = dict(data)
        for name, field_name in spellings(model).items():
            field, value = model.model_fields[field_name], data.get(name)
            if name in refused and isinstance(value, str) and not field.is_required():
                if late is not None and "{{" in value:
                    late[field.serialization_alias or field_name] = rest.pop(name)
                elif not value.strip():
                    del rest[name]
        if len(rest) < len(data):
            return _parse(node_id, model, rest, problems, late)
        problems.extend(describe_invalid(node_id, error))
        return None


def _unknown(node_id: str, kind: NodeType, names: Iterable[str], data: dict[str, Any]) -> Iterator[Problem]:
    """Report unknown settings. Exported flows carry many that nothing reads, so only a likely typo is an error."""
    known = {**spellings(kind.settings), **spellings(CommonSettings)}
    given = {known.get(written) for written in data}
    unset = [spelling for spelling, field in known.items() if field not in given]
    for name in sorted(names):
        if (meant := near_miss(name, unset)) and (kind.name, name) not in _NOT_TYPOS:
            yield misspelt(name, meant, node_id)
        else:
            cause = f"a {kind.name} node has no setting '{name}', so it is ignored"
            yield Problem("UNKNOWN_SETTING", cause, did_you_mean(name, unset[::-1], "remove it"), node_id, warning=True)


def misspelt(path: str, meant: str, node_id: str | None = None) -> Problem:
    return Problem("UNKNOWN_SETTING", f"there is no setting '{path}'", f"did you mean '{meant}'?", node_id)
