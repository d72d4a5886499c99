"""The one agent loop.

Each model turn and each tool call is a unit of the node, under a key that depends only on its place in the
conversation. After a crash or a wait the loop starts from the top, and the journal answers for all that was done.
Only what is new is recorded, so the journal grows with the conversation and not with its square.
"""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple

from sealflow.activities.agents.tool_images import without_images
from sealflow.activities.errors import NodeError
from sealflow.activities.model_messages import Message, Part, Prompt, Reply, Said, ToolOffer, ToolResult, opening
from sealflow.activities.models.costs.consumption import spent
from sealflow.activities.models.references import ModelRef
from sealflow.activities.models.structured import (
    InvalidReply,
    NoJson,
    Shape,
    invalid_reply_error,
    repair_request,
    with_instruction,
)
from sealflow.activities.models.turns import ask_model
from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_support.bookkeeping import has_begun
from sealflow.activities.tools.calling import BoundTool, ToolCallFailed, call_tool
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.values import as_text, decode

_REPAIRS = 2


class ActionFailed(Exception):
    """An action failed. The model gets the message as the tool's result, and continues."""


class Action(NamedTuple):
    """Something that a model may call. `run` gets a key for its units and the arguments, and must be durable."""

    offer: ToolOffer
    run: Callable[[str, dict[str, Any]], Awaitable[Any]]


class Handoff(NamedTuple):
    """The result of an action that passes the conversation on."""

    to: Callable[[], Awaitable["Agent"]]


class Budget(NamedTuple):
    dollars: float
    prefix: str = ""
    """The budget covers the node's model calls whose keys begin with this."""


@dataclass(frozen=True)
class Agent:
    """A model with its instructions, its actions and its limits."""

    model: ModelRef
    instructions: str = ""
    actions: Sequence[Action] = ()
    parameters: Mapping[str, Any] = field(default_factory=dict)
    max_turns: int = 10
    budgets: Sequence[Budget] = ()
    shape: Shape | None = None
    """The schema of the final answer, if that is not text."""
    ask_user: Callable[[str, str], Awaitable[str]] | None = None
    """Given a key and what the agent said in place of an answer of that shape, gives the user's reply."""
    rewrite: Callable[[str, list[Message]], Awaitable[list[Message]]] | None = None
    """Given a key and the conversation, gives the one that the model is to see from now on."""


class Answer(NamedTuple):
    value: Any
    """The final text, or the JSON in it for an agent with a shape."""
    replies: list[Reply]


class OutOfTurns(NodeError):
    def __init__(self, turns: int) -> None:
        message = f"the agent had no answer after {turns} turns: raise its limit of turns"
        super().__init__(message, permanent=True, reason=Reason.AGENT_TURN_LIMIT)


def tool_actions(context: NodeContext, tools: Sequence[BoundTool]) -> list[Action]:
    async def run(tool: BoundTool, key: str, arguments: dict[str, Any]) -> Any:
        try:
            return await call_tool(context, tool, arguments, key=key)
        except ToolCallFailed as failure:
            raise ActionFailed(str(failure)) from None

    return [Action(ToolOffer(tool.name, tool.description, tool.schema), partial(run, tool)) for tool in tools]


def delegation(name: str, description: str, run: Callable[[str, str], Awaitable[Any]]) -> Action:
    """Another agent as a tool. `run` gets a key and the task."""

    async def delegate(key: str, arguments: dict[str, Any]) -> Any:
        if not (task := arguments.get("task")):
            raise ActionFailed("give it a `task`")
        return await run(key, as_text(task))

    about = f"Give the agent {name} a task, and get its answer. It sees nothing but the task. {description}"
    schema = {"type": "object", "properties": {"task": {"type": "string"}}, "required": ["task"]}
    return Action(ToolOffer(f"ask_{name}", about.strip(), schema), delegate)


def _by_name(actions: Sequence[Action]) -> dict[str, Action]:
    """The actions by name, with each name made unique and acceptable to every provider."""
    named: dict[str, Action] = {}
    for action in actions:
        stem = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", action.offer.name)
        spellings = (f"{stem[:56]}_{number}" for number in count(len(named)))
        name = next(name for name in chain([stem[:64]], spellings) if name not in named)
        named[name] = action
    return named


async def run_agent(context: NodeContext, key: str, agent: Agent, conversation: Sequence[Message]) -> Answer:
    """Loop until the model answers without calling a tool. `key` sets this agent apart from the node's others."""
    messages, replies, invalid_replies = list(conversation), list[Reply](), 0
    if not messages or (isinstance(messages[-1], Said) and messages[-1].role != "user"):
        messages.append(Said("user", "Go ahead."))  # Most providers answer only a user.
    turns_left = agent.max_turns
    while turns_left:
        turns_left -= 1
        turn = unit_keys.agent_turn(key, len(replies) + 1)
        if agent.rewrite:
            messages = await agent.rewrite(turn, messages)
        actions = _by_name(agent.actions)
        _check_budgets(context, turn, agent.budgets)
        reply = await ask_model(context, turn, agent.model, _prompt(agent, actions, messages))
        replies.append(reply)
        messages.append(reply)
        if reply.tool_calls:
            if not turns_left:
                break  # No model would read the results, so the effects would be for nothing.
            calls = enumerate(reply.tool_calls, 1)
            done = await context.gather(
                _perform(unit_keys.tool_call(turn, number), call, actions) for number, call in calls
            )
            messages += [result for result, _ in done]
            if handoff := next((handoff for _, handoff in done if handoff), None):
                agent = await handoff.to()
            continue
        try:
            return Answer(agent.shape.read(reply.content) if agent.shape else reply.content, replies)
        except InvalidReply as problem:
            if agent.ask_user and isinstance(problem, NoJson) and reply.content.strip():
                messages.append(Said("user", await agent.ask_user(f"{turn} question", reply.content)))
                turns_left = agent.max_turns
            elif (invalid_replies := invalid_replies + 1) > _REPAIRS:
                raise invalid_reply_error(problem, invalid_replies, reply.content) from None
            else:
                messages.append(repair_request(problem))
    raise OutOfTurns(agent.max_turns)


def announce_agent(context: NodeContext, kind: str, who: dict[str, Any]) -> None:
    """Tell those who watch the run that one of a node's agents has started or ended."""
    attempt_of(context).emit({"type": "node_progress", "event": {"type": kind, **who}})


def _prompt(agent: Agent, actions: dict[str, Action], conversation: list[Message]) -> Prompt:
    messages = opening(agent.instructions) + conversation
    if agent.shape:
        asking = "If you need something from the user first, ask in plain text. When you are done: "
        messages = with_instruction(messages, (asking if agent.ask_user else "") + agent.shape.instruction)
    offers = [action.offer._replace(name=name) for name, action in actions.items()]
    return Prompt(messages, offers, parameters=agent.parameters)


def _check_budgets(context: NodeContext, turn: str, budgets: Sequence[Budget]) -> None:
    if has_begun(context, unit_keys.model_request(turn, 1)):
        return  # This turn has already begun, and was within the budgets then.
    for budget in budgets:
        if (dollars := spent(context, budget.prefix)) >= budget.dollars:
            message = f"the agent has spent ${dollars:.4f} of a budget of ${budget.dollars:.4f}: raise its budget"
            raise NodeError(message, permanent=True, reason=Reason.AGENT_COST_LIMIT)


async def _perform(key: str, call: Part, actions: dict[str, Action]) -> tuple[ToolResult, Handoff | None]:
    try:
        if call.tool not in actions:
            raise ActionFailed(f"there is no tool '{call.tool}'; there are: {', '.join(actions) or 'none'}")
        result = await actions[call.tool].run(key, _arguments(call))
    except ActionFailed as error:
        return ToolResult(call, str(error), failed=True), None
    if isinstance(result, Handoff):
        return ToolResult(call, "The conversation is handed over."), result
    images: list[str] = []
    return ToolResult(call, as_text(without_images(result, images)), images=tuple(images)), None


def _arguments(call: Part) -> dict[str, Any]:
    try:
        arguments = decode(call.text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise ActionFailed(f"the arguments are not JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise ActionFailed("the arguments must be a JSON object")
    return arguments
