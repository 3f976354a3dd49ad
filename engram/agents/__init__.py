"""What agents talk to: the MCP server and the hooks."""
