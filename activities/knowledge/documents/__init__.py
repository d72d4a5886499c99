"""Reads users' documents and tables, in a process that may be lost."""
