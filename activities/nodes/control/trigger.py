from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.flows.catalog import Settings
from sealflow.flows.model import Input
from sealflow.flows.triggers.config import read_rule
from sealflow.flows.validation import describe_invalid


class DeclaredInput(Settings):
    name: str = Field(min_length=1)
    label: str | None = None
    type: str | None = None
    required: bool = Field(False, description="A run is refused if this is absent, null or blank.")
    placeholder: str | None = None


class Trigger(Settings):
    """Starts the flow, and passes on the run's input."""

    trigger_type: Literal["manual", "webhook", "schedule", "event", "workflow_finished"] = "manual"
    trigger_config: dict[str, Any] = Field({}, description="A schedule's times, an event's name, or a source flow.")
    inputs: list[DeclaredInput] = []
    input_schema: dict[str, Any] = Field({}, description="Type names for readers. They are not enforced.")

    @model_validator(mode="after")
    def _config_suits_the_type(self) -> Self:
        try:
            read_rule(self.trigger_type, self.trigger_config)
        except ValidationError as error:
            causes = "; ".join(problem.cause for problem in describe_invalid(None, error))
            raise ValueError(f"in triggerConfig, {causes}") from None
        return self

    def declare(self, node_id: str) -> list[Input]:
        return [Input(declared.name, node_id, required=declared.required, filled=True) for declared in self.inputs]


@node(
    "trigger",
    kind="pure",
    group="Control",
    starts=Trigger.declare,
    literal=("triggerConfig", "inputs", "inputSchema"),
    assertions={"non_empty_content": lambda output: output is not None},
)
async def trigger(settings: Trigger, context: NodeContext) -> Any:
    return context.input
