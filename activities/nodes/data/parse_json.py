from typing import Any, Literal

import msgspec
from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.nodes.data.operands import Operand, kind_of, operand
from sealflow.flows.catalog import Settings
from sealflow.flows.values import decode


class ParseJson(Settings):
    """Reads text as JSON. An object or a list counts as already read."""

    input: Operand = None
    on_error: Literal["fail", "null", "empty_object"] = Field("fail", description="What to do with anything else.")


@node("parse_json", kind="pure", group="Data", primary="parsed")
async def parse_json(settings: ParseJson, context: NodeContext) -> dict[str, Any]:
    value = operand(context, settings.input)
    if isinstance(value, dict | list):
        return {"parsed": value, "parseError": None}
    error = f"its input is {kind_of(value)}, not JSON text"
    if isinstance(value, str):
        try:
            return {"parsed": decode(value.removeprefix("\ufeff")), "parseError": None}
        except msgspec.DecodeError as refusal:
            error = f"its input is not valid JSON: {refusal}"
        except RecursionError:
            error = "its input is nested too deeply"
    if settings.on_error == "fail":
        raise NodeError(error)
    return {"parsed": {} if settings.on_error == "empty_object" else None, "parseError": error}
