"""One agent of a native node: its settings, its run, and the report of it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pydantic import AliasChoices, Field

from sealflow.activities.agents.loop import Action, Agent, Budget, announce_agent, run_agent
from sealflow.activities.agents.toolkits import Tools, actions_for
from sealflow.activities.errors import NodeError
from sealflow.activities.model_messages import Said
from sealflow.activities.models.costs.consumption import consumption
from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_support.bookkeeping import has_begun, has_ended
from sealflow.activities.node_support.pacing import within
from sealflow.activities.node_support.surroundings import node_of
from sealflow.activities.nodes.models.common import ChoosesModel, SystemPrompt, model_ref
from sealflow.flows.durations import Milliseconds
from sealflow.flows.scheduler.codes import MODEL_REASONS, Reason

agent_node = partial(
    node, group="Agents", slow=True, is_service=True, primary="content", version=2, earlier_versions=(1,)
)
Report = dict[str, Any]
_OWN_FAULTS = MODEL_REASONS | {Reason.AGENT_TURN_LIMIT, Reason.AGENT_COST_LIMIT, Reason.TIMEOUT}
"""The reasons for which one agent fails, and its team may go on."""


class Member(ChoosesModel):
    agent_id: str | None = Field(None, description="Its name in events and in the output.")
    role: str = Field("custom", validation_alias=AliasChoices("role", "agentRole"))
    task: str = Field(
        "",
        validation_alias=AliasChoices("task", "prompt", "taskDescription"),
        description="By default the input's `message`.",
    )
    system_prompt: SystemPrompt = None
    tools: Tools = []
    max_turns: int = Field(5, ge=1, le=50)
    cost_budget: float = Field(50, gt=0, description="US cents. Once they are spent, no further turn begins.")
    timeout: Milliseconds = Field(60_000, gt=0, description="The time for its work. It starts again after each wait.")

    def instructions(self, context: NodeContext) -> str:
        role = "" if self.role == "custom" else f"Your role is: {self.role}."
        return context.render(self.system_prompt or "") or role


async def run_member(
    context: NodeContext,
    key: str,
    member: Member,
    task: str,
    total_cents: float,
    *,
    more: Sequence[Action] = (),
    may_fail: bool = False,
    final: bool = False,
) -> Report:
    """Run one agent, and return its report.

    With `may_fail`, a failure is reported and not raised. A retry of the node tries again, unless the call is `final`.
    """
    who = {"agentId": member.agent_id or key, "role": member.role}
    end = f"{key} end"
    if not (has_begun(context, end) or has_begun(context, unit_keys.model_request(unit_keys.agent_turn(key, 1), 1))):
        announce_agent(context, "agent_start", who)
    try:
        # How it ended is recorded, as a time-out would not happen again in the same place.
        content = "" if has_ended(context, end) else await _converse(context, key, member, task, total_cents, more)
        error = None
    except NodeError as failure:
        if not (may_fail and failure.reason in _OWN_FAULTS):
            raise
        error = failure

    async def conclude() -> str:
        announce_agent(context, "agent_error" if error else "agent_complete", who)
        if error:
            raise error
        return content

    try:
        said = await context.call(end, conclude, name="agent", final=final, for_model=True)
        outcome = {"status": "completed", "content": said}
    except NodeError as failure:
        outcome = {"status": "failed", "error": str(failure), "content": ""}
    return who | outcome | {"metrics": consumption(context, unit_keys.agent_prefix(key))}


async def _converse(
    context: NodeContext, key: str, member: Member, task: str, total_cents: float, more: Sequence[Action]
) -> str:
    budgets = Budget(member.cost_budget / 100, unit_keys.agent_prefix(key)), Budget(total_cents / 100)
    async with within(member.timeout, "the agent"):
        actions = [*await actions_for(context, member.tools), *more]
        model, instructions = model_ref(context, member.model), member.instructions(context)
        agent = Agent(model, instructions, actions, max_turns=member.max_turns, budgets=budgets)
        answer: str = (await run_agent(context, key, agent, [Said("user", task)])).value
    return answer


def agent_output(context: NodeContext, content: str, **more: Any) -> dict[str, Any]:
    source = node_of(context).type
    return {"source": source, "content": content, "output": content, "metrics": consumption(context), **more}
