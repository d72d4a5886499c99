"""The nodes that run several agents: side by side, one after another, or under a supervisor."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from pydantic import AliasChoices, Field

from sealflow.activities.agents.loop import ActionFailed, delegation
from sealflow.activities.agents.toolkits import registered
from sealflow.activities.errors import NodeError
from sealflow.activities.models.references import AUTO, ModelRef
from sealflow.activities.models.refusals import is_substantive
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_support.pacing import in_parallel, within
from sealflow.activities.nodes.agents.members import Member, Report, agent_node, agent_output, run_member
from sealflow.activities.nodes.models.common import needed, text_in
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Milliseconds
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.values import as_text

Aggregation = Literal["merge", "first", "vote"]
_SUPERVISING = "You lead a team of agents. Give them what tasks the goal still needs, and then write the final answer."
_SHORTEST_DISCUSSION = 100


class Teammate(Member):
    contract: Any = Field(None, description="What its answer must be like. It is added to the task.")


class Team(Settings):
    agents: list[Teammate] = Field(min_length=1, validation_alias=AliasChoices("agents", "workers"))
    concurrency: int = Field(5, ge=1, le=50, validation_alias=AliasChoices("concurrency", "maxConcurrency"))
    total_budget: float = Field(200, gt=0, description="US cents, for all the agents together.")
    timeout: Milliseconds = Field(
        120_000,
        gt=0,
        validation_alias=AliasChoices("timeout", "timeoutMs"),
        description="The time for the whole team's work. It starts again after each wait.",
    )


class Pool(Team):
    """Runs agents side by side, and combines their answers."""

    aggregation: Aggregation = Field("merge", description="All the answers, the first in order, or the commonest.")


class Supervisor(Team):
    """Runs the workers that have a task. A supervisor then hands out further tasks, and writes the answer."""

    supervisor_prompt: str = Field(
        "", validation_alias=AliasChoices("supervisorPrompt", "goal"), description="By default the input's `message`."
    )
    supervisor_model: str | ModelRef = AUTO
    max_turns: int = Field(10, ge=1, le=50)


class MultiAgent(Team):
    """Runs agents on a topic: side by side, each after reading the earlier ones, or under a supervisor."""

    pattern: Literal["parallel", "sequential", "supervisor", "debate"] = "parallel"
    topic: str = ""
    aggregation_strategy: Aggregation = "merge"
    shared_context: bool = Field(True, description="Add the node's input to each task.")


def _succeeded(reports: list[Report]) -> list[Report]:
    return [report for report in reports if report["status"] == "completed"]


def _merged(reports: list[Report]) -> str:
    return "\n\n".join(f"## {report['agentId']}\n\n{report['content']}" for report in _succeeded(reports))


def _combine(reports: list[Report], aggregation: Aggregation) -> str:
    answers: list[str] = [report["content"] for report in _succeeded(reports)]
    if len(answers) > 1 and aggregation == "merge":
        return _merged(reports)
    if aggregation == "vote":
        ballots = [" ".join(answer.lower().split()).strip(".!") for answer in answers]
        return answers[ballots.index(Counter(ballots).most_common(1)[0][0])]
    return answers[0]


@dataclass
class _TeamRun:
    context: NodeContext
    settings: Team
    topic: str = ""
    shared: str = ""

    def _name(self, index: int) -> str:
        member = self.settings.agents[index]
        return member.agent_id or f"{'agent' if member.role == 'custom' else member.role}_{index + 1}"

    async def _run(self, index: int, key: str, task: str, final: bool) -> Report:
        member = self.settings.agents[index].model_copy(update={"agent_id": self._name(index)})
        contract = member.contract and f"Your answer must meet this contract: {as_text(member.contract)}"
        brief = "\n\n".join(filter(None, (task, contract, self.shared and f"Context: {self.shared}")))
        return await run_member(
            self.context, key, member, brief, self.settings.total_budget, may_fail=True, final=final
        )

    async def _own_task(self, index: int, earlier: str = "", final: bool = False) -> Report:
        own = self.context.render(self.settings.agents[index].task)
        task = "\n\n".join(filter(None, (self.topic, own))) or text_in(self.context.input, "message")
        task = needed(task, "task") + (earlier and f"\n\nThe agents before you said:\n\n{earlier}")
        return await self._run(index, f"agent {index + 1}", task, final)

    async def concurrently(self, indexes: list[int] | None = None, final: bool = False) -> list[Report]:
        chosen = range(len(self.settings.agents)) if indexes is None else indexes
        works = [partial(self._own_task, index, final=final) for index in chosen]
        return await in_parallel(self.context, works, self.settings.concurrency)

    async def sequentially(self) -> list[Report]:
        reports: list[Report] = []
        for index in range(len(self.settings.agents)):
            reports.append(await self._own_task(index, _merged(reports)))
        return reports

    async def supervised(self, goal: str, model: str | ModelRef, max_turns: int) -> tuple[str, list[Report]]:
        settings, slots = self.settings, asyncio.Semaphore(self.settings.concurrency)
        reports = await self.concurrently([index for index, one in enumerate(settings.agents) if one.task], final=True)
        delegated: dict[str, Report] = {}

        async def delegate(index: int, key: str, task: str) -> Any:
            async with slots:
                report = delegated[key] = await self._run(index, key, task, final=True)
            if "error" in report:
                raise ActionFailed(report["error"])
            return report["content"]

        workers = [
            delegation(self._name(index), member.instructions(self.context)[:500], partial(delegate, index))
            for index, member in enumerate(settings.agents)
        ]
        limits: dict[str, Any] = {
            "max_turns": max_turns,
            "cost_budget": settings.total_budget,
            "timeout": settings.timeout,
        }
        leader = Member(agent_id="supervisor", system_prompt=_SUPERVISING, model=model, **limits)
        done = _merged(reports)
        task = needed(goal or text_in(self.context.input, "message") or done, "goal") + (
            done and f"\n\nSo far:\n\n{done}"
        )
        answer = await run_member(self.context, "supervisor", leader, task, settings.total_budget, more=workers)
        return answer["content"], reports + [delegated[key] for key in sorted(delegated)]


def _check_majority(reports: list[Report]) -> None:
    """An assertion, made here so that its message can say why the agents failed."""
    if 2 * len(_succeeded(reports)) < len(reports):
        causes = "; ".join(f"{report['agentId']}: {report['error']}" for report in reports if "error" in report)
        name = "multi_agent_majority_succeeded"
        message = f"its output failed the assertion '{name}' ({causes})"
        raise NodeError(message, reason=Reason.OUTPUT_FAILED_ASSERTION, failedAssertion=name)


def _output(team: _TeamRun, reports: list[Report], answer: str | None, aggregation: Aggregation, **more: Any) -> Report:
    _check_majority(reports)
    content = _combine(reports, aggregation) if answer is None else answer
    status = "completed" if _succeeded(reports) == reports else "partial"
    return agent_output(
        team.context, content, agents=reports, agentCount=len(team.settings.agents), status=status, **more
    )


def _team_node(name: str, shortest: int = 0) -> node:
    def tools(settings: Team) -> list[str]:
        return [tool for member in settings.agents for tool in registered(member.tools)]

    def substantive(output: dict[str, Any]) -> bool:
        return is_substantive(output) and len(output["content"]) > shortest

    return agent_node(name, tools=tools, assertions={"multi_agent_substantive_output": substantive})


@_team_node("agent_pool")
async def agent_pool(settings: Pool, context: NodeContext) -> dict[str, Any]:
    team = _TeamRun(context, settings)
    async with within(settings.timeout, "the agents"):
        reports = await team.concurrently()
    return _output(team, reports, None, settings.aggregation, orchestration="parallel", strategy=settings.aggregation)


@_team_node("agent_supervisor")
async def agent_supervisor(settings: Supervisor, context: NodeContext) -> dict[str, Any]:
    team, goal = _TeamRun(context, settings), context.render(settings.supervisor_prompt)
    async with within(settings.timeout, "the agents"):
        answer, reports = await team.supervised(goal, settings.supervisor_model, settings.max_turns)
    return _output(team, reports, answer, "merge", orchestration="supervisor")


@_team_node("multi_agent", _SHORTEST_DISCUSSION)
async def multi_agent(settings: MultiAgent, context: NodeContext) -> dict[str, Any]:
    team = _TeamRun(
        context, settings, context.render(settings.topic), text_in(context.input) if settings.shared_context else ""
    )
    answer = None
    async with within(settings.timeout, "the agents"):
        if settings.pattern == "supervisor":
            answer, reports = await team.supervised(team.topic, settings.agents[0].model, 10)
        else:
            reports = await (team.concurrently() if settings.pattern == "parallel" else team.sequentially())
    strategy = settings.aggregation_strategy
    return _output(team, reports, answer, strategy, orchestration=settings.pattern, strategy=strategy)
