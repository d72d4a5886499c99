from typing import Any

from pydantic import Field, field_validator

from sealflow.activities.model_messages import Prompt, Said, opening, total_usage
from sealflow.activities.models.structured import Shape, ask_for
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.nodes.models.common import (
    ChoosesModel,
    MaxTokens,
    SystemPrompt,
    Temperature,
    model_node,
    model_ref,
    needed,
    text_in,
)
from sealflow.flows.values import decode


class StructuredOutput(ChoosesModel):
    """Asks a model for JSON that fits a schema. An answer that does not is sent back to be repaired."""

    wanted: dict[str, Any] | str = Field(alias="schema", description="A JSON Schema, as an object or as text.")
    prompt: str = Field("", description="By default a text input, or the input's `content` or `prompt`.")
    system_prompt: SystemPrompt = None
    temperature: Temperature = None
    max_tokens: MaxTokens = None
    max_retries: int = Field(2, ge=0, le=5, description="How many repairs are asked for.")

    @field_validator("wanted")
    @classmethod
    def _is_a_schema(cls, written: dict[str, Any] | str) -> dict[str, Any]:
        try:
            schema = decode(written) if isinstance(written, str) else written
            if not isinstance(schema, dict):
                raise ValueError("it must be an object")
            Shape(schema).validator()
        except ValueError as error:
            raise ValueError(f"it is not a JSON Schema: {str(error).splitlines()[0]}") from None
        return schema


@model_node("structured_output", primary="output", literal=("schema",))
async def structured_output(settings: StructuredOutput, context: NodeContext) -> dict[str, Any]:
    assert isinstance(settings.wanted, dict)
    text = needed(context.render(settings.prompt) or text_in(context.input, "content", "prompt"), "prompt")
    messages = [*opening(context.render(settings.system_prompt or "")), Said("user", text)]
    prompt = Prompt(messages, parameters={"temperature": settings.temperature, "max_tokens": settings.max_tokens})
    model = model_ref(context, settings.model)
    value, replies = await ask_for(context, model, prompt, Shape(settings.wanted), settings.max_retries)
    last = replies[-1]
    return {
        "output": value,
        "model": last.model,
        "attempts": len(replies),
        "raw": last.content,
        "usage": total_usage(replies),
    }
