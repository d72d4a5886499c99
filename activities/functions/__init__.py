"""Flows that are async Python functions. `execution.py` says how they work."""
