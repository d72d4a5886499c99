from typing import Any, Literal, Self

from pydantic import Field, model_validator

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_support.surroundings import flow_of
from sealflow.flows.catalog import Settings
from sealflow.flows.checks.inputs import schema_errors
from sealflow.flows.model import Variable
from sealflow.flows.values import as_text, is_number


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
    group="Orchestration",
    assigns=lambda settings: [assignment.variable for assignment in settings.assignments],
)
async def variable_assignment(settings: VariableAssignment, context: NodeContext) -> dict[str, Any]:
    assigned: dict[str, Any] = {}
    for assignment in settings.assignments:
        name = assignment.variable
        declared = flow_of(context).chat_variables[name]
        before = assigned.get(name, context.resolved(context.templates.variable(name)))
        assigned[name] = _apply(assignment, declared, before, context.templates.fill(assignment.value))
        if assignment.operation != "clear" and (errors := schema_errors(declared.schema, assigned[name])):
            raise NodeError(f"the variable '{name}' cannot take that value: {errors[0]}", permanent=True)
    return assigned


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
