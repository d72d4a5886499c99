from typing import Any

from pydantic import AliasChoices, Field

from sealflow.activities.agents.loop import Agent, run_agent
from sealflow.activities.agents.toolkits import Tools, actions_for, registered
from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.documents.reading import whole_text
from sealflow.activities.knowledge.for_nodes import sections_in
from sealflow.activities.model_messages import Said, total_usage
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.files import data_url, file_for, files_named, flattened
from sealflow.activities.node_api.required_values import require_values
from sealflow.activities.nodes.models.common import (
    HAS_CONTENT,
    ChoosesModel,
    HistoryTurns,
    MaxTokens,
    SystemPrompt,
    Temperature,
    history,
    model_node,
    model_ref,
    needed,
    text_in,
)
from sealflow.flows.templates.rendering import parse


class Model(ChoosesModel):
    """Answers the user, with tools, files, images and the conversation so far."""

    system_prompt: SystemPrompt = None
    prompt: str = Field(
        "", validation_alias=AliasChoices("prompt", "userMessage"), description="By default the input's `message`."
    )
    images: list[str] = Field([], description="Files, URLs or data URLs. One template may give a list of them.")
    files: list[str] | str = Field([], description="Such as `{{input.USER_FILE}}`. Their text is added to the prompt.")
    history_turns: HistoryTurns = 0
    tools: Tools = []
    mcp: list[str] = Field([], description="Registered MCP servers, each for all its tools, or `server.tool`.")
    max_turns: int = Field(10, ge=1, le=50)
    temperature: Temperature = None
    max_tokens: MaxTokens = None


async def _image(context: NodeContext, image: Any) -> str:
    if isinstance(image, dict):
        return await data_url(context, await file_for(context, image))
    if not (isinstance(image, str) and image.startswith(("data:", "http://", "https://"))):
        raise NodeError("each of its images must be a URL or a data URL, or else a file", permanent=True)
    return image


async def _message(settings: Model, context: NodeContext) -> Said:
    # An image that is one template may be absent, but a URL may not have a gap.
    require_values(context, images=[image for image in settings.images if len(parse(image)) > 1])
    text = needed(context.render(settings.prompt) or text_in(context.input, "message"), "prompt")
    images = [await _image(context, image) for image in flattened(context.templates.fill(settings.images))]
    for file in await files_named(context, settings.files):
        if file.mime_type.startswith("image/"):
            images.append(await data_url(context, file))
        else:
            sections = await sections_in(context, file)
            text += f"\n\n# {file.name}\n\n{whole_text(sections)}"
    return Said("user", text, images)


@model_node("model", primary="content", assertions=HAS_CONTENT, tools=lambda settings: registered(settings.tools))
async def model(settings: Model, context: NodeContext) -> dict[str, Any]:
    agent = Agent(
        model_ref(context, settings.model),
        context.render(settings.system_prompt or ""),
        await actions_for(context, [*settings.tools, *(f"mcp:{server}" for server in settings.mcp)]),
        {"temperature": settings.temperature, "max_tokens": settings.max_tokens},
        settings.max_turns,
    )
    conversation = [*history(context, settings.history_turns), await _message(settings, context)]
    content, replies = await run_agent(context, "model", agent, conversation)
    return {"content": content, "model": replies[-1].model, "usage": total_usage(replies)}
