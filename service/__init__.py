"""The runtime, the worker, embedded Temporal, the HTTP API, triggers and operations."""
