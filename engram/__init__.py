"""Memory for AI agents: Markdown files in git, approved and signed by people."""
