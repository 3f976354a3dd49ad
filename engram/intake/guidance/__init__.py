"""Reading guidance files, such as AGENTS.md."""
