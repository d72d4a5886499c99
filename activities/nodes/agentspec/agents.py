"""AgentNode: one agent, a manager with its workers, or a swarm."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sealflow.activities.agents.a2a import Remote, ask_remote
from sealflow.activities.agents.loop import (
    Action,
    ActionFailed,
    Agent,
    Handoff,
    OutOfTurns,
    delegation,
    run_agent,
    tool_actions,
)
from sealflow.activities.agents.oci import OciAgent, ask_oci_agent
from sealflow.activities.agents.summaries import Summariser, Summary
from sealflow.activities.errors import NodeError
from sealflow.activities.model_messages import Message, Said, ToolOffer, transcript
from sealflow.activities.models.structured import InvalidReply, invalid_reply_error
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_support.secret_objects import secret_members
from sealflow.activities.node_support.surroundings import conversation_of
from sealflow.activities.nodes.agentspec.llms import LlmConfig, shape_of
from sealflow.activities.nodes.agentspec.messages import ask_for
from sealflow.activities.nodes.agentspec.ports import Ports, conform, give_outputs, spec_node, take_inputs
from sealflow.activities.nodes.models.common import history, said
from sealflow.activities.tools.calling import ToolRef, bind_tools
from sealflow.flows.agentspec.placeholders import render
from sealflow.flows.agentspec.properties import TEXT, Properties, as_object
from sealflow.flows.checks.casts import to_text
from sealflow.flows.model import MESSAGES


class SpecSummary(Summary):
    model: LlmConfig


class SpecRemote(Remote):
    secret_headers: list[str] = []


class Member(Ports):
    """An agent with a `model`, one that is `remote` or on `oci`, or a flow that is a `body` of the node."""

    name: str
    description: str
    model: LlmConfig | None = None
    instructions: str = ""
    tools: list[ToolRef] = []
    asks_user: bool = False
    summaries: list[SpecSummary] = []
    calls: list[int] = []
    hands_to: list[int] = []
    remote: SpecRemote | None = None
    oci: OciAgent | None = None
    body: int | None = None


class RunAgent(Ports):
    """Runs an agent on the conversation, until it has filled its outputs."""

    members: list[Member]
    lead: int
    spoken: list[str]
    """The inputs that no prompt has a placeholder for. They are sent as the user's message."""


@spec_node("agentspec_agent", version=2, slow=True, acts_on=lambda execution: execution.conversation())
async def agent_node(settings: RunAgent, context: NodeContext) -> dict[str, Any]:
    team = _Team(context, settings, take_inputs(settings, context))
    lead = settings.members[settings.lead]
    if lead.body is not None:
        return give_outputs(settings, await team.run_flow(lead, "flow", team.inputs))
    spoken = {title: team.inputs[title] for title in settings.spoken}
    if spoken and (request := to_text(spoken[settings.spoken[0]] if len(spoken) == 1 else spoken)):
        team.say("user", request)
    conversation = history(context) + said(conversation_of(context) + team.added)
    try:
        value = await team.run(settings.lead, "agent", conversation, settings.outputs, ())
    except OutOfTurns as error:
        if not settings.outputs or any("default" not in schema for schema in settings.outputs.values()):
            raise
        context.warn(f"{error}; its outputs are their defaults")
        return give_outputs(settings, {}) | {MESSAGES: team.added}
    team.say("assistant", to_text(value))
    values = value if shape_of(settings.outputs) else dict.fromkeys(settings.outputs, value)
    return give_outputs(settings, values) | {MESSAGES: team.added}


@dataclass
class _Team:
    context: NodeContext
    settings: RunAgent
    inputs: dict[str, Any]
    added: list[dict[str, str]] = field(default_factory=list)
    """What the node adds to the flow's conversation."""

    def say(self, role: str, content: str) -> None:
        self.added.append({"role": role, "content": content})

    async def run(
        self, position: int, key: str, conversation: list[Message], outputs: Properties, callers: tuple[int, ...]
    ) -> Any:
        """Run a member, and return its answer. `callers` wait for it, so it can neither call them nor ask the user."""
        member = self.settings.members[position]
        if remote := member.remote or member.oci:
            return await self._run_remote(remote, key, conversation, outputs)
        agent = await self._agent(position, outputs, callers)
        return (await run_agent(self.context, key, agent, conversation)).value

    async def _agent(self, position: int, outputs: Properties, callers: tuple[int, ...]) -> Agent:
        context, member = self.context, self.settings.members[position]
        if member.model is None:
            raise NodeError(f"'{member.name}' has no model", permanent=True)
        actions = tool_actions(context, await bind_tools(context, member.tools))
        chain = (*callers, position)
        actions += [self._call(other, chain) for other in member.calls if other not in chain]
        actions += [self._handoff(other, outputs, callers) for other in member.hands_to if other not in chain]
        asks = member.asks_user and not callers and any("default" not in schema for schema in outputs.values())
        summaries = [one.model_copy(update={"model": one.model.usable()}) for one in member.summaries]
        return Agent(
            member.model.usable(),
            render(member.instructions, self.inputs),
            actions,
            max_turns=context.limits.agent_turns,
            shape=shape_of(outputs),
            ask_user=partial(self._ask_user, member) if asks else None,
            rewrite=Summariser(context, summaries).rewrite if summaries else None,
        )

    def _call(self, position: int, callers: tuple[int, ...]) -> Action:
        member = self.settings.members[position]

        async def run_task(key: str, task: str) -> Any:
            try:
                return await self.run(position, key, [Said("user", task)], member.outputs, callers)
            except OutOfTurns as error:
                raise ActionFailed(str(error)) from None

        async def run_flow(key: str, arguments: dict[str, Any]) -> Any:
            try:
                return await self.run_flow(member, key, conform(arguments, member.inputs, "argument"))
            except NodeError as error:
                raise ActionFailed(str(error)) from None

        if member.body is None:
            return delegation(member.name, member.description, run_task)
        return Action(ToolOffer(member.name, member.description, as_object(member.inputs)), run_flow)

    def _handoff(self, position: int, outputs: Properties, callers: tuple[int, ...]) -> Action:
        member = self.settings.members[position]

        async def hand_over(key: str, arguments: dict[str, Any]) -> Handoff:
            return Handoff(partial(self._agent, position, outputs, callers))

        about = f"Pass the whole conversation on to {member.name}, who answers from then on. {member.description}"
        return Action(ToolOffer(f"handoff_to_{member.name}", about.strip(), as_object({})), hand_over)

    async def _ask_user(self, member: Member, key: str, question: str) -> str:
        reply = to_text((await ask_for(self.context, key, member.name, question, {"message": TEXT}))["message"])
        self.say("assistant", question)
        self.say("user", reply)
        return reply

    async def run_flow(self, member: Member, key: str, inputs: dict[str, Any]) -> Any:
        nested = await self.context.run_scopes(key, [inputs], bodies=[member.body or 0])
        nested.raise_for_failure()
        return nested.scopes[0].end.output

    async def _run_remote(
        self, remote: SpecRemote | OciAgent, key: str, conversation: list[Message], outputs: Properties
    ) -> Any:
        requests = [message.content for message in conversation if isinstance(message, Said) and message.role == "user"]
        if not requests:
            raise NodeError("there is no message for the remote agent: give the node an input", permanent=True)
        if isinstance(remote, OciAgent):
            # The agent's session is new, so it is sent the whole conversation.
            told = transcript(conversation) if len(conversation) > 1 else requests[0]
            text = await ask_oci_agent(self.context, key, remote, told)
        else:
            lead = self.settings.members[self.settings.lead]
            ask_user = partial(self._ask_user, lead) if lead.remote is remote else None
            headers = remote.headers | await secret_members(self.context, remote.secret_headers)
            text = await ask_remote(
                self.context, key, remote.model_copy(update={"headers": headers}), requests[-1], ask_user
            )
        try:
            return shape.read(text) if (shape := shape_of(outputs)) else text
        except InvalidReply as problem:
            raise invalid_reply_error(problem, 1, text) from None
