"""Each run's events, and the compiled flows that they name."""
