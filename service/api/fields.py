"""Reads a request's fields into a model. An unknown field is refused, as ignoring it would change the request."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, RootModel, ValidationError

from sealflow.flows.errors import Invalid, Problem, did_you_mean
from sealflow.flows.limits import Limits
from sealflow.flows.spelling import spellings
from sealflow.flows.validation import describe_invalid

M = TypeVar("M", bound=BaseModel)
_MAX_PROBLEMS = 100


def validated(model: type[M], data: Any, limits: Limits | None = None) -> M:
    """Validate data against a model. Unknown fields are refused at every depth, unless the model sets `extra`."""
    is_strict = model.model_config.get("extra", "forbid") == "forbid" and not issubclass(model, RootModel)
    try:
        return model.model_validate(data, context=limits, extra="forbid" if is_strict else None)
    except ValidationError as error:
        problems = (
            _unknown_field(model, detail["loc"]) if detail["type"] == "extra_forbidden" else problem
            for detail, problem in zip(error.errors(), describe_invalid(None, error), strict=True)
        )
        raise Invalid(*islice(problems, _MAX_PROBLEMS)) from None


def check_parameters(model: type[BaseModel], given: Sequence[tuple[str, str]]) -> None:
    """Refuse a query parameter that the model lacks, or that is given twice and is no list."""
    known, seen = spellings(model), set()
    for name, _ in given:
        if name not in known:
            cause = f"there is no query parameter {name[:80]!r}"
            raise Invalid(Problem("UNKNOWN_PARAMETER", cause, _suggest_fix(name, [model]), field=name[:80]))
        if known[name] in seen and not _is_list(model, name):
            cause = f"the query parameter '{name}' is given twice"
            raise Invalid(Problem("REPEATED_PARAMETER", cause, "give it once", field=name))
        seen.add(known[name])


def query_members(model: type[BaseModel], given: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """Return a query's values by name. A parameter whose field is a list may be repeated."""
    members: dict[str, Any] = {}
    for name, value in given:
        if _is_list(model, name):
            members.setdefault(name, []).append(value)
        else:
            members[name] = value
    return members


def _is_list(model: type[BaseModel], name: str) -> bool:
    field = model.model_fields.get(spellings(model).get(name, ""))
    return field is not None and get_origin(field.annotation) is list


def _unknown_field(model: type[BaseModel], place: Sequence[str | int]) -> Problem:
    models, name = _models_at(model, place[:-1]), str(place[-1])
    path = ".".join(str(part)[:80] for part in place)
    if any(name in spellings(one) for one in models):
        return Problem("REPEATED_FIELD", f"'{path}' is also given by another of its names", "give it once", field=path)
    return Problem("UNKNOWN_FIELD", f"there is no field {path!r}", _suggest_fix(name, models), field=path)


def _suggest_fix(name: str, models: Collection[type[BaseModel]]) -> str:
    documented = {field: spelling for one in models for spelling, field in reversed([*spellings(one).items()])}
    names = sorted(documented.values())
    return did_you_mean(name[:80], names, f"use only {', '.join(names)}" if names else "leave it out")


def _models_at(model: type[BaseModel], place: Sequence[str | int]) -> list[type[BaseModel]]:
    """Return the models that the object at an error's location may have. Each step is a field, tag, index or key."""
    models = [*_models_in(model)]
    for step in place:
        fields = [one.model_fields[spellings(one)[str(step)]] for one in models if step in spellings(one)]
        tagged = [one for one in models if any(step in get_args(f.annotation) for f in one.model_fields.values())]
        models = [inner for field in fields for inner in _models_in(field.annotation)] or tagged or models
    return models


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        for argument in get_args(annotation):
            yield from _models_in(argument)
    elif issubclass(annotation, RootModel):
        yield from _models_in(annotation.model_fields["root"].annotation)
    else:
        yield annotation
