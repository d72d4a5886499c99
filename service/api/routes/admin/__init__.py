"""Routes for users, sessions and a tenant's settings."""
