"""Schedules, published events, and the runs that are owed for them."""
