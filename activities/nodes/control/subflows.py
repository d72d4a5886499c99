"""Three ways to call a saved flow. It runs inside the caller's run, and in its trace."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.required_values import render_required
from sealflow.activities.node_support.saved_flows import call_saved_flow
from sealflow.activities.nodes.data.operands import path_of
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Milliseconds
from sealflow.flows.templates.rendering import MISSING, dig, references


def _without_secrets(mapping: dict[str, Any]) -> dict[str, Any]:
    if any(reference.secret is not None for reference in references(mapping)):
        raise ValueError("a secret cannot be passed to another flow: name it in the node that sends it")
    return mapping


_InputMapping = Annotated[dict[str, Any], AfterValidator(_without_secrets)]
_FlowName = Annotated[str, Field(min_length=1, description="The id or slug of a saved flow.")]


class _Call(Settings):
    max_depth: int | None = Field(
        None, ge=1, le=10, description="How deep calls may nest, this one included. By default, 3."
    )


class SubWorkflow(_Call):
    """Runs a saved flow on its input, and outputs what that flow does."""

    workflow_id: _FlowName
    pass_input: bool = Field(True, description="False sends `{}`. Text or a number is sent as `{data}`.")
    timeout: Milliseconds = Field(120_000, gt=0, description="Waiting for a person counts.")


class FlowTool(_Call):
    """Runs a saved flow on mapped text, and picks one value out of its output."""

    flow_id: _FlowName
    input_mapping: _InputMapping = Field({}, description="Templates give text. If it is empty, the input is sent.")
    output_extract: str = Field("", description="The path of the value in the flow's output.")
    tool_name: str | None = None
    tool_description: str | None = None


class SavedFlowCall(_Call):
    """Runs a saved flow, with its inputs and outputs mapped by name."""

    workflow_id: _FlowName
    input_mapping: _InputMapping | None = Field(
        None, description="A value that is one template keeps its type. By default, the input is sent."
    )
    output_mapping: dict[str, str] | None = Field(
        None, description="Names, each with a path in the flow's output. By default, that whole output."
    )


@node(
    "sub_workflow",
    version=2,
    earlier_versions=(1,),
    group="Control",
    calls="workflowId",
    assertions={"subworkflow_completed_successfully": lambda output: output is not None},
)
async def sub_workflow(settings: SubWorkflow, context: NodeContext) -> Any:
    given = context.input if settings.pass_input and context.input is not None else {}
    given = given if isinstance(given, dict | list) else {"data": given}
    return await call_saved_flow(
        context,
        render_required(context, "workflowId", settings.workflow_id),
        given,
        max_depth=settings.max_depth,
        timeout_ms=settings.timeout,
    )


@node(
    "flow_tool",
    version=2,
    earlier_versions=(1,),
    group="Control",
    calls="flowId",
    primary="value",
    literal=("toolDescription",),
)
async def flow_tool(settings: FlowTool, context: NodeContext) -> dict[str, Any]:
    name = render_required(context, "flowId", settings.flow_id)
    raw = await call_saved_flow(
        context,
        name,
        context.templates.render_within(settings.input_mapping) or context.input,
        max_depth=settings.max_depth,
    )
    value = dig(raw, path_of(settings.output_extract))
    return {
        "value": None if value is MISSING else value,
        "extracted": settings.output_extract,
        "flowId": name,
        "toolName": settings.tool_name,
        "raw": raw,
    }


@node("workflow", version=2, earlier_versions=(1,), group="Control", calls="workflowId", literal=("outputMapping",))
async def workflow(settings: SavedFlowCall, context: NodeContext) -> Any:
    given = context.input if settings.input_mapping is None else context.templates.fill(settings.input_mapping)
    raw = await call_saved_flow(
        context, render_required(context, "workflowId", settings.workflow_id), given, max_depth=settings.max_depth
    )
    if settings.output_mapping is None:
        return raw
    mapped = {name: dig(raw, path_of(path)) for name, path in settings.output_mapping.items()}
    for name, value in mapped.items():
        if value is MISSING:
            raise NodeError(f"the flow's output has no '{settings.output_mapping[name]}' for '{name}'", permanent=True)
    return mapped
