"""The case of a Pydantic AI agent for `kill_functions`."""

from functools import partial
from pathlib import Path

from tests.support.stress.function_chaos import kill_functions, tool_call_in


def call_in(event):
    if event["type"] == "call_complete" and event["unit"].startswith("clerk.model:"):
        return event["result"]["parts"][0]["content"]
    return tool_call_in(event)


kill_agents = partial(
    kill_functions,
    app=Path(__file__).with_name("agent_app.py"),
    name="surviving_agent",
    expected=[f"call{turn}{place}" for turn in range(3) for place in range(3)],
    call_in=call_in,
)
