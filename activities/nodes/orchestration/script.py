from typing import Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.nodes.calls.code import Code, code
from sealflow.activities.nodes.data.operands import kind_of
from sealflow.flows.checks.inputs import schema_errors
from sealflow.flows.openagentic.typed import Typed


class Script(Code):
    """Runs code in a sandbox over its `inputVariables`. The code returns an object, with the declared outputs."""

    code: str = Field(min_length=1, description="The body of a function, or in Python one whole function.")
    language: Literal["javascript", "python"] = "python"
    outputs: list[Typed] = Field([], description="If given, these members are checked, and are the node's output.")


@node("script", kind="pure", group="Orchestration", literal=("code", "outputs"), check_limits=Script.check_limits)
async def script(settings: Script, context: NodeContext) -> dict[str, Any]:
    returned = await code(settings, context)
    if not isinstance(returned, dict):
        raise NodeError(f"the script returned {kind_of(returned)}: return an object, even for one value")
    outputs, faults = {}, []
    for declared in settings.outputs:
        name = declared.name
        outputs[name] = declared.default if returned.get(name) is None else returned[name]
        errors = ["it is missing"] if outputs[name] is None else schema_errors(declared.to_schema(), outputs[name])
        faults += [f"the output '{name}' is wrong: {error}" for error in errors[:1]]
    if faults:
        raise NodeError("; ".join(faults))
    return outputs or returned
