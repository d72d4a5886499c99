"""The `@node` decorator. Each module under `nodes/` registers its types with it, and users register theirs."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from sealflow.activities.registry import BUILT_IN, DEFAULT
from sealflow.activities.registry.declarations import declare_node_type, remember, wrapped
from sealflow.activities.registry.origins import Origin
from sealflow.flows.catalog import Kind, NodeOptions
from sealflow.flows.errors import RegistrationError, did_you_mean

F = TypeVar("F", bound=Callable[..., Any])


# It is a class so that editors and type checkers take its keywords from the one list of them, in NodeOptions.
@dataclass(frozen=True)
class node(NodeOptions):
    """Register `function(settings, context)` as a node type.

    The annotation of `settings` is the type's settings model, and that model's docstring describes the type.
    """

    name: str
    _: KW_ONLY
    register: bool = True
    """Without it, the type is only for a `Sealflow(nodes=...)` that is given it."""

    if not TYPE_CHECKING:

        def __new__(cls, *_, **options):
            known = [field.name for field in fields(cls)]
            for option in sorted(options.keys() - known):
                fix = did_you_mean(option, known, f"use one of {', '.join(known[:-2])}")
                raise TypeError(f"@node has no option '{option}': {fix}")
            return super().__new__(cls)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name):
            raise RegistrationError('@node needs the name of the type. Fix: write it as @node("name")')
        if self.kind not in get_args(Kind):
            kinds = ", ".join(get_args(Kind))
            raise RegistrationError(f"the node type '{self.name}' has the kind {self.kind!r}. Fix: use one of {kinds}")
        for option in ("aliases", "ports", "literal"):
            if isinstance(text := getattr(self, option), str):
                raise RegistrationError(f"the `{option}` of '{self.name}' are one text. Fix: write ({text!r},)")

    def __call__(self, function: F) -> F:
        function = function if self.register else wrapped(function)
        declared = declare_node_type(function, self.name, self)
        if self.register:
            (BUILT_IN if Origin.of_function(function).is_built_in else DEFAULT).add_node_type(declared)
        remember(function, declared)
        return function
