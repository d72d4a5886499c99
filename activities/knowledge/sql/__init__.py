"""Read-only queries on outside databases."""
