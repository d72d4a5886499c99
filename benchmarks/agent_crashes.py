"""`kill -9` of a server that runs a Pydantic AI agent, 100 times over, with every check of the short test."""

from benchmarks.function_crashes import report
from tests.support.stress.agent_chaos import kill_agents

if __name__ == "__main__":
    report(kill_agents)
