"""Runs compiled LangGraph graphs as flows. Only `sealflow.langgraph` imports this, as LangGraph is an extra."""
