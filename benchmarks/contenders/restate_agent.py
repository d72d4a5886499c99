"""The service that Restate calls for an agent."""

import restate
from restate.ext.pydantic import RestateAgent

from benchmarks.contenders.agent import counting_agent, turns_of

work = restate.Service("work")
agent = RestateAgent(counting_agent(), auto_wrap_tools=True)


@work.handler()
async def run(_context: restate.Context, turns: int) -> int:
    return await turns_of(agent, turns)


app = restate.app([work])
