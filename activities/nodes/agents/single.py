"""The nodes that run one agent."""

from functools import partial
from typing import Any, Literal, Self

from pydantic import AliasChoices, Field, model_validator

from sealflow.activities.agents.toolkits import registered
from sealflow.activities.models.costs.consumption import cost_meta
from sealflow.activities.models.refusals import is_substantive
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.nodes.agents.members import Member, agent_node, agent_output, run_member
from sealflow.activities.nodes.models.common import needed, text_in
from sealflow.flows.durations import Milliseconds

_single_agent_node = partial(
    agent_node,
    tools=lambda settings: registered(settings.tools),
    assertions={
        "agent_returned_content": lambda output: bool(output["content"].strip()),
        "agent_substantive_output": is_substantive,
    },
)


class Single(Member):
    """Runs one agent: a model that calls tools until it has an answer."""

    total_budget: float = Field(200, gt=0, description="US cents.")
    aggregation: Literal["merge", "first", "vote"] = Field("merge", description="With one agent, these are all alike.")

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not (self.task.strip() or self.agent_id):
            raise ValueError("it needs a 'task' or an 'agentId'")
        return self


class Spawn(Member):
    """Gives a task to an agent, and waits for its answer."""

    task: str = Field(pattern=r"\S", validation_alias=AliasChoices("task", "taskDescription"))
    agent_type: str = "general"
    max_turns: int = Field(10, ge=1, le=50)
    cost_budget: float = Field(200, gt=0, description="US cents. Once they are spent, no further turn begins.")
    timeout: Milliseconds = Field(120_000, gt=0, description="The time for its work. It starts again after each wait.")


class AgentToAgent(Spawn):
    """Gives a prompt to an agent in this run. Remote agents are Agent Spec's `A2AAgent`."""

    task: str = Field(pattern=r"\S", alias="prompt", validation_alias=AliasChoices("prompt", "task"))


def _task(settings: Member, context: NodeContext) -> str:
    return needed(context.render(settings.task) or text_in(context.input, "message"), "task")


@_single_agent_node("agent_single")
async def agent_single(settings: Single, context: NodeContext) -> dict[str, Any]:
    report = await run_member(context, "agent", settings, _task(settings, context), settings.total_budget)
    about = {"status": "completed", "agents": [report], "orchestration": "single"}
    return agent_output(context, report["content"], **about, _costMeta=cost_meta(context))


@_single_agent_node("agent_spawn")
async def agent_spawn(settings: Spawn, context: NodeContext) -> dict[str, Any]:
    report = await run_member(context, "agent", settings, _task(settings, context), settings.cost_budget)
    about = {"agentId": report["agentId"], "agentType": settings.agent_type, "executionId": context.run_id}
    return agent_output(context, report["content"], **about, status="completed", tokenUsage=report["metrics"]["usage"])


@_single_agent_node("a2a")
async def agent_to_agent(settings: AgentToAgent, context: NodeContext) -> dict[str, Any]:
    return await agent_spawn(settings, context)
