"""Commands that manage a tenant."""
