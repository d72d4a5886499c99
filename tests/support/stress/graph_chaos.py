"""The kill harness of functions, for a LangGraph graph."""

from functools import partial
from pathlib import Path

from tests.support.stress.function_chaos import check_calls, kill_functions

NODES = ["a0", "a1", "approved", "asked", "b0", "b1", "last"]


def check_nodes_and_calls(events, effects, call_in):
    """Each node finished once, and began in no later attempt than the one that recorded that."""
    finished, attempt = {}, None
    for event in events:
        attempt = event["attempt"] if event["type"] == "call_start" else attempt
        record = event.get("result") if event["type"] == "call_complete" else None
        if isinstance(record, dict) and any("done" in write for write in record.get("writes", ())):
            finished.setdefault(record["task"][1].rpartition(" ")[2], []).append(attempt)
    for node in NODES:
        assert finished[node] == [max(int(effect[3]) for effect in effects if effect[1] == f"node-{node}")], node
    return check_calls(events, [effect for effect in effects if not effect[1].startswith("node-")], call_in)


kill_graphs = partial(
    kill_functions,
    app=Path(__file__).with_name("graph_app.py"),
    name="graph_survivor",
    expected={"done": sorted([*NODES, "first", "second"])},
    check=check_nodes_and_calls,
)
