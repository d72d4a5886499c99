"""The case of a Pydantic AI agent for `kill_functions`."""

from pathlib import Path

from tests.support.stress.function_chaos import kill_functions, tool_call_in


def call_in(event):
    if event["type"] == "call_complete" and event["unit"].startswith("clerk.model:"):
        return event["result"]["parts"][0]["content"]
    return tool_call_in(event)


async def kill_agents(folder, kills, seed):
    expected = [f"call{turn}{place}" for turn in range(3) for place in range(3)]
    app = Path(__file__).with_name("agent_app.py")
    return await kill_functions(folder, kills, seed, app, "surviving_agent", expected, call_in)
