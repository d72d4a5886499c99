"""Compiled LangGraph graphs as flows."""

try:
    from sealflow.activities.langgraph.running import graph_flow, run_graph
except ModuleNotFoundError as error:
    if not (error.name or "").startswith(("langgraph", "langchain", "ormsgpack")):
        raise
    raise ModuleNotFoundError("sealflow.langgraph needs an extra: pip install 'sealflow[langgraph]'") from error

__all__ = ["graph_flow", "run_graph"]
