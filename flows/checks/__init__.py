"""Checks and conversions of values: inputs, answers, casts and ordering."""
