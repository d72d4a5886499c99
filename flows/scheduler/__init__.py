"""The pure scheduler: events go in, and what may happen next comes out. Start with `run_state.py`."""
