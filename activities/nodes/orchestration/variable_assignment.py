from typing import Any, Literal, Self

from pydantic import Field, model_validator

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_support.surroundings import LongVariable, flow_of, long_variable
from sealflow.flows.catalog import Settings
from sealflow.flows.checks.inputs import schema_errors
from sealflow.flows.model import APPENDED, Variable
from sealflow.flows.values import as_text, encode_checked, is_number


class Assignment(Settings):
    variable: str = Field(min_length=1, description="The name of one of the flow's `chatVariables`.")
    operation: Literal["set", "clear", "add", "append", "extend"] = Field(
        "set", description="`clear` restores the default. `append` takes one item or text, and `extend` a list."
    )
    value: Any = Field(None, description="A value that is one template keeps its type.")

    @model_validator(mode="after")
    def _has_value(self) -> Self:
        if self.value is None and self.operation != "clear":
            raise ValueError(f"'{self.operation}' needs a value")
        return self


class VariableAssignment(Settings):
    """Changes chat variables, all together or not at all, and outputs their new values.

    Its templates see the variables as they were before the node.
    """

    assignments: list[Assignment] = Field(min_length=1)


@node(
    "variable_assignment",
    kind="pure",
    version=2,
    earlier_versions=(1,),
    group="Orchestration",
    assigns=lambda settings: [assignment.variable for assignment in settings.assignments],
)
async def variable_assignment(settings: VariableAssignment, context: NodeContext) -> dict[str, Any]:
    assigned: dict[str, Any] = {}
    appended: dict[str, Any] = {}
    long = _only_appended_to(settings, context)
    for assignment in settings.assignments:
        name = assignment.variable
        declared, value = flow_of(context).chat_variables[name], context.templates.fill(assignment.value)
        if name in long:
            changed, before = appended, type(long[name].value)()
        else:
            changed, before = assigned, context.resolved(context.templates.variable(name))
        changed[name] = _apply(assignment, declared, changed.get(name, before), value)
        if len(settings.assignments) > 1:
            encode_checked([assigned, appended], context.limits, "the output")
        if assignment.operation != "clear" and (errors := schema_errors(declared.schema, changed[name])):
            raise NodeError(f"the variable '{name}' cannot take that value: {errors[0]}", permanent=True)
    for name, added in appended.items():
        context.limits.check("value_bytes", long[name].size_with(added), f"the size in bytes of the variable '{name}'")
        if (most := flow_of(context).chat_variables[name].schema.get("maxLength")) is not None:
            _check_length(name, long[name].value, added, most)
    return assigned | {APPENDED: appended} if appended else assigned


def _only_appended_to(settings: VariableAssignment, context: NodeContext) -> dict[str, LongVariable]:
    """The long variables that the node only adds to. Of those, it checks and records only what it adds."""
    names, declared = {one.variable for one in settings.assignments}, flow_of(context).chat_variables
    if context.version == 1 or APPENDED in names:
        return {}
    names -= {one.variable for one in settings.assignments if one.operation not in ("append", "extend")}
    found = {name: long_variable(context, name) for name in names if "enum" not in declared[name].schema}
    return {name: variable for name, variable in found.items() if variable}


def _check_length(name: str, before: Any, added: Any, most: int) -> None:
    if isinstance(before, str) and len(before) + len(added) > most:
        cause = f"it would be longer than {most} characters"
        raise NodeError(f"the variable '{name}' cannot take that value: {cause}", permanent=True)


def _apply(assignment: Assignment, declared: Variable, before: Any, value: Any) -> Any:
    match assignment.operation, before, value:
        case "set", _, _:
            return value
        case "clear", _, _:
            return declared.initial
        case "add", _, _ if is_number(before) and is_number(value):
            return before + value
        case "append", str(), _:
            return before + as_text(value)
        case "append", list(), _:
            return [*before, value]
        case "extend", list(), list():
            return [*before, *value]
    operands = f"the {declared.schema['type']} '{assignment.variable}' and the value {as_text([value])[1:-1][:100]}"
    raise NodeError(f"'{assignment.operation}' does not work on {operands}", permanent=True)
