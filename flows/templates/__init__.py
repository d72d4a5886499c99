"""`{{path}}` in settings, and the values that it can read."""
