"""Nodes that call code, a tool or a service."""
