"""The commands. Each module has `register(commands)`, and imports what is heavy only when it runs."""
