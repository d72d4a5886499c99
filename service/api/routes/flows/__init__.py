"""Routes that save, check and draw flows."""
