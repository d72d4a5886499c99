"""Commands that write, check and run flows."""
