"""Routes that start, watch, decide and audit runs."""
