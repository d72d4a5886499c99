"""The nodes that speak to the user."""

from typing import Any, cast

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.required_values import require_unmasked
from sealflow.activities.node_support.surroundings import node_of
from sealflow.activities.nodes.agentspec.ports import Ports, give_outputs, spec_node, take_inputs
from sealflow.flows.agentspec.placeholders import render
from sealflow.flows.agentspec.properties import Properties, as_object
from sealflow.flows.checks.casts import to_text
from sealflow.flows.model import MESSAGES
from sealflow.flows.scheduler.events.people import NeedsInput


async def ask_for(context: NodeContext, key: str, title: str, text: str, wanted: Properties, **more: Any) -> Any:
    """Park until a person or the caller has given these values."""
    request: NeedsInput = {"type": "needs_input", "title": title, "description": text, "schema": as_object(wanted)}
    request |= cast(NeedsInput, more)
    require_unmasked(context, request)
    return context.resolved((await context.ask(key, request)).values)


class OutputMessage(Ports):
    """Says something to the user, and goes on."""

    message: str


@spec_node("agentspec_output_message", kind="pure")
async def output_message(settings: OutputMessage, context: NodeContext) -> dict[str, Any]:
    return {MESSAGES: [{"role": "assistant", "content": render(settings.message, take_inputs(settings, context))}]}


class InputMessage(Ports):
    """Waits for the user's next message."""

    message: str | None = None


@spec_node("agentspec_input_message", kind="wait", asks=True)
async def input_message(settings: InputMessage, context: NodeContext) -> dict[str, Any]:
    node = node_of(context)
    question = render(settings.message or "", take_inputs(settings, context))
    outputs = give_outputs(settings, await ask_for(context, "reply", node.label or node.id, question, settings.outputs))
    said = [{"role": "assistant", "content": question}] if question else []
    return outputs | {MESSAGES: said + [{"role": "user", "content": to_text(reply)} for reply in outputs.values()]}
