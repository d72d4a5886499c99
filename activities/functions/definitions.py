"""The `@flow` decorator, and the flow of one node that a function is read into."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from functools import cached_property, partial, update_wrapper
from types import CodeType, FunctionType, ModuleType
from typing import Any, Generic, ParamSpec, TypeVar, get_type_hints, overload

from pydantic import PydanticUserError, ValidationError

from sealflow.activities.errors import NodeError
from sealflow.activities.functions.children import child_step
from sealflow.activities.functions.steps import by_name, current_steps, in_flow
from sealflow.activities.registry import DEFAULT, Registry
from sealflow.activities.registry.declarations import declared_by
from sealflow.activities.registry.origins import Origin
from sealflow.activities.registry.parameters import Parameters
from sealflow.activities.registry.recorded_types import RecordedType, causes_of
from sealflow.activities.registry.registries import PythonFlow
from sealflow.activities.registry.tools import Tool, code_digest
from sealflow.flows.errors import InvalidFlow, Problem, RegistrationError, SealflowError, did_you_mean
from sealflow.flows.model import ENTRY, Edge, Flow, Graph, Input, Node
from sealflow.flows.rules import Rules, read_rules
from sealflow.flows.scheduler.state import Activation

P = ParamSpec("P")
T = TypeVar("T")
NODE_TYPE = "function"


class FlowFunction(Generic[P, T]):
    """What `@flow` makes of a function. Called in another flow, it runs there as a child."""

    def __init__(self, function: Callable[P, Awaitable[T]], name: str | None, rules: Mapping[str, Any]) -> None:
        if not inspect.iscoroutinefunction(function):
            raise RegistrationError(f"@flow needs an async function, and got {function!r}. Fix: write `async def`")
        update_wrapper(self, function, updated=())
        self.function, self.name = function, name or function.__name__
        self.description = inspect.getdoc(function) or ""
        self.origin = Origin.of_function(function)
        self.rules = _read_rules(rules)

    async def __call__(self, *arguments: P.args, **named: P.kwargs) -> T:
        if not in_flow():
            fix = f"start it with `await app.run({self.name}, {{...}})`, or call it in another @flow"
            raise SealflowError(f"the flow '{self.name}' runs only in a run: {fix}")
        steps = current_steps(self.name)
        given = by_name(inspect.signature(self.function), arguments, named)
        child = child_step(self.name, self.flow(steps.registry), given, steps.values, self._result)
        result: T = await steps.perform(child)
        return result

    @property
    def entry_node(self) -> str:
        return self.name

    @property
    def nodes(self) -> list[str]:
        return [self.name]

    @property
    def code_name(self) -> str:
        return code_name(self.name)

    @cached_property
    def _parameters(self) -> Parameters:
        try:
            parameters = Parameters(self.name, self.function)
            parameters.schema  # noqa: B018
        except (NameError, PydanticUserError) as error:
            cause = f"the parameters of the flow '{self.name}' cannot be read from JSON: {str(error).splitlines()[0]}"
            raise InvalidFlow(Problem("INVALID_INPUT", cause, "annotate them with types that pydantic knows")) from None
        return parameters

    @cached_property
    def _result(self) -> RecordedType:
        return RecordedType(get_type_hints(self.function, include_extras=True).get("return", Any))

    def arguments_in(self, given: Any) -> Mapping[str, Any]:
        """The members of a node's input that the function has parameters for, or else that input as the first."""
        parameters = self._parameters
        return parameters.known(given) if isinstance(given, dict) else dict.fromkeys([*parameters.fields][:1], given)

    def bound(self, arguments: Mapping[str, Any]) -> Callable[[], Coroutine[Any, Any, Any]]:
        """The function with these JSON arguments, giving its result as it is to be recorded."""

        async def main() -> Any:
            try:
                checked = self._parameters.checked(arguments)
            except ValidationError as error:
                raise NodeError(f"the input of '{self.name}' is wrong: {causes_of(error)}", permanent=True) from None
            return self._result.dump(await self._parameters.by_name(**checked))

        return main

    def refusal_of(self, activation: Activation) -> str | None:
        """Why a node may not begin it. A document's own settings apply there, and may lack its sign-off or budget."""
        flow = activation.scope.flow
        stated = {*flow.rules, *(["onFailure"] if activation.node.policy.on_failure else [])}
        lacking = ", ".join(f"`{name}`" for name in self.rules if name not in stated)
        if activation.units or not lacking or (is_function(flow) and flow.name == self.name):
            return None
        return (
            f"the @flow '{self.name}' sets {lacking}, but here '{flow.name}' decides: add {lacking} to its `settings`"
        )

    def register(self, registry: Registry, *, may_repeat: bool = True) -> None:
        entry = PythonFlow(self, {self.code_name: code_digest(self.function)})
        registry.add_flow(self.name, entry, self.origin, may_repeat=may_repeat)

    def flow(self, registry: Registry) -> Flow:
        """The flow that runs it. That only names it: a worker finds the code in its own registry."""
        known = registry.flows.get(self.name)
        if not (known and known.definition is self):
            self.register(registry)
            known = registry.flows[self.name]
        known.compiled = known.compiled or self._read(registry)
        return known.compiled

    def _read(self, registry: Registry) -> Flow:
        schema = self._parameters.schema
        shared = {"$defs": schema["$defs"]} if "$defs" in schema else {}
        inputs = tuple(
            Input(name, self.name, shared | declared, required=name in schema.get("required", ()))
            for name, declared in schema.get("properties", {}).items()
        )
        tools = [name for name in dict.fromkeys(_tools_named_by(self.function, set())) if name in registry.tools]
        node = Node(self.name, NODE_TYPE, {"function": self.name}, tools=(self.code_name, *tools))
        graph = Graph((node,), (Edge(ENTRY, node.id),), (node.id,))
        closed = schema.get("additionalProperties") is False
        flow = Flow(self.name, graph, inputs, closed=closed, takes_object=True, rules=self.rules)
        flow.prepared["registry"] = registry
        return flow


@overload
def flow(function: Callable[P, Awaitable[T]], /) -> FlowFunction[P, T]: ...
@overload
def flow(
    *, name: str | None = None, register: bool = True, **rules: Any
) -> Callable[[Callable[P, Awaitable[T]]], FlowFunction[P, T]]: ...
def flow(function: Any = None, /, *, name: str | None = None, register: bool = True, **rules: Any) -> Any:
    """Make an async function a flow, in which each call of a tool is a durable step.

    `rules` are a flow's settings, such as `deadline_seconds`, `budget`, `sign_off`, `concurrency` and `labels`.
    Without `register`, it is only for a `Sealflow(flows=...)` that is given it.
    """
    if function is None:
        return partial(flow, name=name, register=register, **rules)
    declared = FlowFunction(function, name, rules)
    if register:
        declared.register(DEFAULT)
    return declared


def code_name(name: str) -> str:
    """The name under which a registry has the digest of a function's code."""
    return f"@flow {name}"


def is_function(flow: Flow) -> bool:
    """Whether a flow is a function itself, and no document that calls one."""
    return [node.type for node in flow.graph.nodes] == [NODE_TYPE]


def find_function(name: str, registry: Registry) -> FlowFunction[..., Any] | None:
    known = registry.flows.get(name)
    return known.definition if known and isinstance(known.definition, FlowFunction) else None


def _read_rules(rules: Mapping[str, Any]) -> dict[str, Any]:
    for option in rules.keys() - Rules.model_fields.keys():
        known = ["name", "register", *Rules.model_fields]
        raise TypeError(f"@flow has no option '{option}': {did_you_mean(option, known, 'leave it out')}")
    problems: list[Problem] = []
    read = read_rules({"settings": dict(rules)}, problems)
    if problems:
        raise InvalidFlow(*problems)
    return read


def _tools_named_by(function: Callable[..., Any], seen: set[object]) -> Iterator[str]:
    """The tools that a function spells out. A run records their code's digests."""
    return (tools[-1].name for named in functions_named_by(function, seen) if (tools := declared_by(named, Tool)))


def functions_named_by(function: Callable[..., Any], seen: set[object]) -> Iterator[FunctionType]:
    """The tools, and the functions of other modules, that a function or the helpers in its module spell out."""
    function = inspect.unwrap(function)
    if function in seen or not isinstance(function, FunctionType):
        return
    seen.add(function)
    names = list(dict.fromkeys(_names_in(function.__code__)))
    found = [function.__globals__.get(name) for name in names]
    found += (_member(module, name) for module in found[:] if isinstance(module, ModuleType) for name in names)
    found += (cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell))
    for value in found:
        if isinstance(value, FunctionType):
            if declared_by(value, Tool) or value.__module__ != function.__module__:
                yield value
            else:
                yield from functions_named_by(value, seen)


def _member(module: ModuleType, name: str) -> Any:
    """sealflow imports its own names on first use. Another module's `__getattr__` might do anything."""
    return getattr(module, name, None) if module.__name__ == "sealflow" else vars(module).get(name)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_filled(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
