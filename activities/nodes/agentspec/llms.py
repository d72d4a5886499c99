"""LlmNode, and the models of Agent Spec's configs."""

import re
from typing import Any

from sealflow.activities.model_messages import Prompt, Said
from sealflow.activities.models.providers import provider_named
from sealflow.activities.models.references import ModelRef
from sealflow.activities.models.structured import Shape, ask_for
from sealflow.activities.models.turns import ask_model
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.nodes.agentspec.ports import Ports, give_outputs, spec_node, take_inputs
from sealflow.flows.agentspec.placeholders import render
from sealflow.flows.agentspec.properties import Properties, as_object
from sealflow.flows.templates.rendering import MISSING, read_json

_FENCE = re.compile(r"^```(?:json)?|```$", re.IGNORECASE)


class LlmConfig(ModelRef):
    served_by: str | None = None
    """A provider by the document's name for it. One that we do not know is left to the URL or the default."""

    def usable(self) -> ModelRef:
        # A plain config has nothing to sign with, so OCI is to it a compatible server like any other.
        provider = provider_named(self.served_by or "")
        return self if provider in (None, "oci") else self.model_copy(update={"provider": provider})


class _OneOutput(Shape):
    """An object with one member. A model may give just that member's value."""

    def read(self, text: str) -> Any:
        ((title, schema),) = self.schema["properties"].items()
        bare = read_json(_FENCE.sub("", text.strip()))
        is_wrapped = isinstance(bare, dict) and title in bare
        if bare is not MISSING and not is_wrapped and Shape(schema).validator().is_valid(bare):
            return {title: bare}
        return super().read(text)


def shape_of(outputs: Properties) -> Shape | None:
    """The schema that the reply must fit, or None if only its text is wanted."""
    is_text = [schema.get("type", "string") for schema in outputs.values()] in ([], ["string"])
    if is_text and not any("anyOf" in schema for schema in outputs.values()):
        return None
    return (_OneOutput if len(outputs) == 1 else Shape)(as_object(outputs))


class Generate(Ports):
    """Asks a model once, for text or for a value of each output."""

    model: LlmConfig
    prompt: str


@spec_node("agentspec_llm", version=2, slow=True)
async def generate(settings: Generate, context: NodeContext) -> dict[str, Any]:
    model, prompt = (
        settings.model.usable(),
        Prompt([Said("user", render(settings.prompt, take_inputs(settings, context)))]),
    )
    if shape := shape_of(settings.outputs):
        return give_outputs(settings, (await ask_for(context, model, prompt, shape)).value)
    return give_outputs(
        settings, dict.fromkeys(settings.outputs, (await ask_model(context, "reply", model, prompt)).content)
    )
