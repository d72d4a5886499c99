"""What a model may read: the placeholder of each credential that the run was given, and all other data as it is."""

from dataclasses import replace

from sealflow.activities.model_messages import Message, Prompt, Reply, Said
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.values import as_text


def masked_text(context: NodeContext, text: str, *, from_templates: bool = True) -> str:
    attempt = attempt_of(context)
    if attempt.masker is None:
        return text
    return as_text(attempt.masker.prompt(as_text(attempt.resolved(text, credentials=False)), tiny=from_templates))


def masked_prompt(context: NodeContext, prompt: Prompt) -> Prompt:
    def masked(message: Message) -> Message:
        if isinstance(message, Reply):
            return message  # A provider checks that its own words come back unchanged.
        return message._replace(content=masked_text(context, message.content, from_templates=isinstance(message, Said)))

    return replace(prompt, messages=list(map(masked, prompt.messages)))
