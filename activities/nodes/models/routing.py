"""The nodes in which a model chooses the branch."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from pydantic import AliasChoices, Field, model_validator

from sealflow.activities.errors import NodeError
from sealflow.activities.model_messages import Message, Prompt, Reply, Said
from sealflow.activities.models.structured import InvalidReply, Shape
from sealflow.activities.models.turns import ask_model
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.required_values import render_required
from sealflow.activities.node_api.results import Routed
from sealflow.activities.nodes.models.common import (
    ChoosesModel,
    HistoryTurns,
    SystemPrompt,
    Temperature,
    history,
    model_node,
    model_ref,
    needed,
    text_in,
)
from sealflow.flows.catalog import Settings, Wire
from sealflow.flows.model import NEVER
from sealflow.flows.scheduler.codes import Reason

_OTHER = "other"


class Option(Settings):
    name: str = Field(pattern=r"\S", description="The `sourceHandle` or `label` of its edges, in any case.")
    description: str = ""


class _Chooses(ChoosesModel):
    system_prompt: SystemPrompt = None
    temperature: Temperature = None

    @property
    def options(self) -> list[Option]:
        raise NotImplementedError

    def named(self, name: str | None) -> str | None:
        wanted = (name or "").strip().lower()
        return next((option.name for option in self.options if option.name.strip().lower() == wanted), None)

    def assign(self, wires: Sequence[Wire]) -> list[str]:
        return [self.named(wire.handle) or self.named(wire.label) or NEVER for wire in wires]

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({option.name.strip().lower() for option in self.options}) < len(self.options):
            raise ValueError("two of its branches have the same name")
        return self


class Router(_Chooses):
    """Lets a model choose one of its routes, and takes the edges of that name."""

    prompt: str = Field(pattern=r"\S")
    routes: list[Option] = Field(min_length=2)
    fallback_route: str | None = Field(None, description="Taken when the model names no route. Else the node fails.")

    @property
    def options(self) -> list[Option]:
        return self.routes

    def named(self, name: str | None) -> str | None:
        is_fallback = self.fallback_route and (name or "").strip().lower() == self.fallback_route.strip().lower()
        return super().named(name) or (self.fallback_route if is_fallback else None)


class IntentRecognition(_Chooses):
    """Matches what the user said to one of its intents, or else to `other`. Its input is passed on."""

    query: str = Field(
        "", validation_alias=AliasChoices("query", "input"), description="By default the input's `message`."
    )
    intents: list[Option] = Field(min_length=1)
    history_turns: HistoryTurns = 0

    @property
    def options(self) -> list[Option]:
        if any(intent.name.lower() == _OTHER for intent in self.intents):
            return self.intents
        return [*self.intents, Option(name=_OTHER, description="None of the above.")]


class _Choice(NamedTuple):
    name: str | None
    reasoning: str
    reply: Reply


async def _choose(settings: _Chooses, context: NodeContext, messages: list[Message]) -> _Choice:
    listed = "\n".join(f"- {option.name}: {context.render(option.description)}" for option in settings.options)
    task = (
        f"Choose the one route that best fits the user's last message:\n{listed}\n"
        'Answer with JSON and nothing else: {"route": "<its name>", "reasoning": "<one sentence>"}'
    )
    system = Said("system", f"{context.render(settings.system_prompt or '')}\n\n{task}".strip())
    prompt = Prompt([system, *messages], wants_json=True, parameters={"temperature": settings.temperature})
    reply = await ask_model(context, "choice", model_ref(context, settings.model), prompt, afresh=True)
    answer: dict[str, Any] = {"route": reply.content.strip().strip("\"'.`")}
    with suppress(InvalidReply):
        answer = Shape({"type": "object", "required": ["route"]}).read(reply.content)
    return _Choice(settings.named(str(answer["route"])), str(answer.get("reasoning") or ""), reply)


@model_node("llm_router", primary="route", ports=(), branches=Router.assign)
async def llm_router(settings: Router, context: NodeContext) -> Routed:
    prompt = render_required(context, "prompt", settings.prompt)
    name, reasoning, reply = await _choose(settings, context, [Said("user", prompt)])
    route = name or settings.named(settings.fallback_route)
    if not route:
        message = "the model named none of its routes: describe them better, or set `fallbackRoute`"
        raise NodeError(message, reason=Reason.MODEL_INVALID_OUTPUT, raw=reply.content)
    chosen = {"route": route, "reasoning": reasoning, "fallbackUsed": name is None}
    return Routed(chosen | {"model": reply.model, "usage": reply.usage, "rawResponse": reply.content}, route)


@model_node(
    "intent_recognition",
    primary="intent",
    ports=(_OTHER,),
    forwards=True,
    branches=IntentRecognition.assign,
)
async def intent_recognition(settings: IntentRecognition, context: NodeContext) -> Routed:
    query = render_required(context, "query", settings.query)
    query = needed(query or text_in(context.input, "message", "query"), "query")
    messages = [*history(context, settings.history_turns), Said("user", query)]
    name, reasoning, reply = await _choose(settings, context, messages)
    if name is None and context.version > 1:
        message = f"the model named none of its intents, nor '{_OTHER}': describe them better, or add an error edge"
        raise NodeError(message, reason=Reason.MODEL_INVALID_OUTPUT, raw=reply.content)
    intent = name or settings.named(_OTHER)
    return Routed({"intent": intent, "reasoning": reasoning, "model": reply.model, "usage": reply.usage}, intent)
