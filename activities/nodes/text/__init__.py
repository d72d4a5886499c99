"""Nodes that write, cut, search and rank text."""
