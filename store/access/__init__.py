"""Tenants, their users, and what each user may see."""
