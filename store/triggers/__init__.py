"""Schedules, published events, and the pending firings that start runs for them."""
