"""Routes about the server itself, its page and its MCP endpoint."""
