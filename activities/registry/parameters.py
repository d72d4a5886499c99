"""A function's parameters as a pydantic model, which checks its arguments and gives their schema."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Annotated, Any, get_type_hints

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, create_model
from pydantic.fields import FieldInfo

from sealflow.flows.values import encode


class Parameters:
    def __init__(self, title: str, function: Callable[..., Any]) -> None:
        self._function = function
        hints = get_type_hints(function, include_extras=True)
        declared = inspect.signature(function).parameters.values()
        named = [each for each in declared if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        self._takes_any = any(each.kind is each.VAR_KEYWORD for each in declared)
        self._positional = [each.name for each in named if each.kind is each.POSITIONAL_ONLY]
        self.fields = {each.name: _field_name(each.name, index) for index, each in enumerate(named)}
        """The model's field for each parameter."""
        annotated = {each.name: _annotation(each, hints.get(each.name, Any)) for each in named}
        aliases = {name: _aliases(annotation) for name, annotation in annotated.items()}
        taken = {path.path[0] for paths in aliases.values() for path in paths}
        # A parameter with an alias can be given by its own name too, unless that is an alias.
        self._paths = {
            name: paths if paths and name in taken else [*paths, AliasPath(name)] for name, paths in aliases.items()
        }
        self._keys = [[str(path.path[0]) for path in paths] for paths in self._paths.values()]
        fields: dict[str, Any] = {
            self.fields[name]: Annotated[annotation, _called(self._paths[name])]
            for name, annotation in annotated.items()
        }
        extra: Any = "allow" if self._takes_any else "forbid"
        config = ConfigDict(extra=extra, coerce_numbers_to_str=True, protected_namespaces=())
        self._model = create_model(title, __config__=config, **fields)

    @cached_property
    def schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = self._model.model_json_schema()
        for name, description in _described(inspect.getdoc(self._function) or "").items():
            for path in self._paths.get(name, ()):
                schema["properties"].get(path.path[0], {}).setdefault("description", description)
        return schema

    def known(self, offered: Mapping[str, Any]) -> Mapping[str, Any]:
        """Those of the offered values that there are parameters for."""
        if self._takes_any:
            return offered
        known = {}
        for keys in self._keys:
            for key in keys:
                if key in offered:
                    known[key] = offered[key]
                    break
        return known

    def checked(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments in their types, by the parameters' own names. Raises ValidationError."""
        # Through JSON, so that the function gets copies and cannot change what other nodes read.
        checked = self._model.model_validate_json(encode(arguments))
        return (checked.model_extra or {}) | {name: getattr(checked, field) for name, field in self.fields.items()}

    @cached_property
    def by_name(self) -> Callable[..., Any]:
        """The function, taking even its positional-only parameters by name."""
        if not self._positional:
            return self._function
        call = _await_by_name if inspect.iscoroutinefunction(self._function) else _call_by_name
        # Unlike a closure, this can be pickled for a process of its own.
        adapted = partial(call, self._function, self._positional)
        for name in ("__module__", "__name__", "__qualname__", "__self__"):
            if hasattr(self._function, name):
                setattr(adapted, name, getattr(self._function, name))
        return adapted


def _call_by_name(function: Callable[..., Any], positional: list[str], /, **named: Any) -> Any:
    return function(*[named.pop(name) for name in positional], **named)


async def _await_by_name(function: Callable[..., Any], positional: list[str], /, **named: Any) -> Any:
    return await _call_by_name(function, positional, **named)


def _field_name(name: str, index: int) -> str:
    """A parameter may be called `json`, `copy` or `_private`, and a field may not."""
    return f"argument_{index}_" if name.startswith("_") or hasattr(BaseModel, name) or name == "Config" else name


def _annotation(parameter: inspect.Parameter, hint: Any) -> Any:
    if parameter.default is parameter.empty:
        return hint
    return Annotated[hint, parameter.default if isinstance(parameter.default, FieldInfo) else Field(parameter.default)]


def _aliases(annotation: Any) -> list[AliasPath]:
    alias = FieldInfo.from_annotation(annotation).validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias] if alias else []
    return [AliasPath(choice) if isinstance(choice, str) else choice for choice in choices]


def _called(paths: list[AliasPath]) -> Any:
    return Field(validation_alias=AliasChoices(*paths))


def _described(docstring: str) -> dict[str, str]:
    """What a docstring in Google's, NumPy's or Sphinx's style says of each parameter."""
    if not re.search(r"(?im)^\s*(:param |(keyword )?(args|arguments|params|parameters):?$)", docstring):
        return {}
    import griffe

    # Google's parser takes a section on the first line for the summary.
    parsed = griffe.Docstring(f"Summary.\n\n{docstring}")
    sections = [
        section
        for parse in (griffe.parse_google, griffe.parse_numpy, griffe.parse_sphinx)
        for section in parse(parsed, warnings=False)
        if isinstance(section, griffe.DocstringSectionParameters | griffe.DocstringSectionOtherParameters)
    ]
    return {each.name: each.description for section in sections for each in section.value if each.description}
