"""The MCP server, hooks and set-up for agent hosts."""
