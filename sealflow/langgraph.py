"""Compiled LangGraph graphs as flows."""

from sealflow.settings.extras import naming_missing_extra

with naming_missing_extra():
    from sealflow.activities.langgraph.running import graph_flow, run_graph

__all__ = ["graph_flow", "run_graph"]
