"""Named models, their usage and its budgets."""
