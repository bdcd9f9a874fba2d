"""Read-only tools for assistants, over MCP. Only `server` needs the extra, and is imported late."""
