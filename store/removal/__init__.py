"""Erasure and retention: how a run's data leaves the store."""
