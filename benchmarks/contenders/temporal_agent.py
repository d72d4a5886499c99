"""The workflow that runs the agent on plain Temporal."""

from pydantic_ai.durable_exec.temporal import TemporalDurability
from temporalio import workflow

from benchmarks.contenders.agent import counting_agent, turns_of

agent = counting_agent(TemporalDurability())


@workflow.defn(sandboxed=False)
class Counting:
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, turns: int) -> int:
        return await turns_of(agent, turns)
