"""Requests to providers. Their libraries are slow to import, so import these modules late."""
