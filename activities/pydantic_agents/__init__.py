"""Runs the agents of Pydantic AI inside a `@flow`, as one of its durable execution engines."""
