"""What the commands, the MCP server and scripts call. Each module is one part of `Engram`."""
