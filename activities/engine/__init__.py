"""The live engine: it starts a run's nodes, and appends their events to the journal."""
