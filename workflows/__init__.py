"""The compiler, and the Temporal workflow."""
