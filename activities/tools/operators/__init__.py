"""Operators: REST methods with a contract, which nodes and agents call."""
