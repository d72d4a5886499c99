"""Routes for webhooks, schedules and events."""
