from typing import Any, Self

from pydantic import Field, model_validator

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.flows.catalog import Settings
from sealflow.flows.openagentic.typed import Name


class End(Settings):
    """Ends the flow. The run's output is its `outputs` and its `reply`, or with neither of them its input."""

    outputs: dict[Name, Any] = Field({}, description="By name. A value that is one template keeps its type.")
    reply: str | None = Field(None, description="The text to answer with. Its templates may name the outputs.")
    stream: bool = Field(True, description="In a conversation, send a model's part of the reply as it is written.")

    @model_validator(mode="after")
    def _one_reply(self) -> Self:
        if self.reply is not None and "reply" in self.outputs:
            raise ValueError("an output named 'reply' would be overwritten by the reply")
        return self


@node("end", kind="pure", group="Orchestration", ends=True, ports=(), primary="reply")
async def end(settings: End, context: NodeContext) -> Any:
    outputs = context.templates.fill(settings.outputs)
    if settings.reply is None:
        return outputs or context.input
    return outputs | {"reply": context.templates.with_names(outputs).render(settings.reply)}
