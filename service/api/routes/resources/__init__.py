"""Routes for what flows use: connections, models, secrets and knowledge."""
