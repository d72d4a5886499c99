"""What the model nodes have in common."""

from functools import partial
from typing import Annotated, Any

from pydantic import AliasChoices, Field

from sealflow.activities.errors import NodeError
from sealflow.activities.model_messages import Earlier, Message, Said
from sealflow.activities.models.references import AUTO, ModelRef
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.required_values import require_values
from sealflow.activities.node_support.surroundings import chat_history
from sealflow.flows.catalog import Settings
from sealflow.flows.values import as_text

Temperature = Annotated[float | None, Field(ge=0, le=2, description="By default, the model's own.")]
MaxTokens = Annotated[int | None, Field(ge=1, description="A reply that reaches this limit fails as cut off.")]
SystemPrompt = Annotated[str | None, Field(validation_alias=AliasChoices("systemPrompt", "system", "system_prompt"))]
HistoryTurns = Annotated[int, Field(ge=0, le=20, description="How many earlier turns of the conversation it sees.")]
model_node = partial(node, group="Models", slow=True, is_service=True, version=2, earlier_versions=(1,))
HAS_CONTENT = {"non_empty_content": lambda output: bool(output["content"].strip())}
_ROLES = {"system": "system", "developer": "system", "assistant": "assistant", "agent": "assistant"}


class ChoosesModel(Settings):
    model: str | ModelRef = Field(
        AUTO,
        validation_alias=AliasChoices("model", "modelOverride", "deploymentName"),
        description="`provider:name`, a model configuration, `auto`, or an object with a `url` and a `secret`.",
    )


class Prompted(ChoosesModel):
    prompt: str = Field(pattern=r"\S")
    system_prompt: SystemPrompt = None


def model_ref(context: NodeContext, chosen: str | ModelRef | None, provider: str | None = None) -> ModelRef:
    """A setting that names a model, with its templates filled in."""
    if not isinstance(chosen, ModelRef):
        return ModelRef(model=context.render(chosen or "").strip() or AUTO, provider=provider)
    require_values(context, **{"model.url": chosen.url})
    filled = {name: context.render(value) for name in ("model", "url", "api_key") if (value := getattr(chosen, name))}
    return chosen.model_copy(update=filled | {"provider": chosen.provider or provider})


def said(entries: Any, kind: type[Said] = Said) -> list[Message]:
    """The messages of a list of `{role, content}`. Anything else holds none."""
    if not isinstance(entries, list) or not all(
        isinstance(one, dict) and {"role", "content"} <= one.keys() for one in entries
    ):
        return []
    return [kind(_ROLES.get(str(entry["role"]), "user"), as_text(entry["content"])) for entry in entries]


def history(context: NodeContext, turns: int | None = None) -> list[Message]:
    """The end of the conversation that this run continues. A turn begins with what the user said."""
    entries = chat_history(context)
    starts = [index for index, entry in enumerate(entries) if entry["role"] == "user"]
    if turns == 0:
        return []
    return said(entries[starts[-turns] :] if turns and turns < len(starts) else entries, Earlier)


def text_in(value: Any, *members: str) -> str:
    """The text that a node works on: the first of these members that its input has, or else all of it."""
    if isinstance(value, dict):
        value = next((value[name] for name in members if value.get(name) not in (None, "")), value)
    return "" if value in (None, {}) else as_text(value)


def needed(text: str, setting: str) -> str:
    if not text.strip():
        raise NodeError(f"its {setting} is empty: write one, or give the node an input", permanent=True)
    return text
