"""Bulk jobs: one action on many runs."""
