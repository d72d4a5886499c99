"""Outbound connections, each behind the guard on addresses."""
