"""Reads users' documents and tables in a separate process, which may be killed."""
