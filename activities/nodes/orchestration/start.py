from typing import Any

from pydantic import Field, field_validator

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_support.surroundings import flow_of, is_nested
from sealflow.flows.catalog import Settings
from sealflow.flows.checks.inputs import accept_input
from sealflow.flows.model import Input
from sealflow.flows.openagentic.typed import Typed


class Parameter(Typed):
    label: str | None = None
    placeholder: str | None = None
    required: bool = Field(False, description="Without a default, a run is refused if this is absent, null or blank.")


class Start(Settings):
    """Starts the flow, and passes on the run's input. An input of the wrong type is refused before the run."""

    inputs: list[Parameter] = []
    support_files: bool = Field(False, description="Adds the input `USER_FILE`, a list of files.")
    support_images: bool = Field(False, description="Adds the input `USER_IMAGE`, a list of images.")

    @field_validator("inputs")
    @classmethod
    def _distinct(cls, inputs: list[Parameter]) -> list[Parameter]:
        if len({one.name for one in inputs}) < len(inputs):
            raise ValueError("two of them have the same name")
        return inputs

    def declare(self, node_id: str) -> list[Input]:
        uploads = {"file": self.support_files, "image": self.support_images}
        implied = [
            Parameter(name=f"USER_{kind.upper()}", type=f"list<{kind}>", default=[])
            for kind in uploads
            if uploads[kind]
        ]
        return [
            Input(one.name, node_id, one.to_schema(), one.required and one.default is None, True, one.default)
            for one in {parameter.name: parameter for parameter in (*implied, *self.inputs)}.values()
        ]


@node("start", kind="pure", group="Orchestration", starts=Start.declare, literal=("inputs",))
async def start(settings: Start, context: NodeContext) -> Any:
    # A run's own input was checked when it was accepted. One that another flow passes in was not.
    return accept_input(flow_of(context), context.input) if is_nested(context) else context.input
