"""Saved flows, their versions and their webhooks."""
