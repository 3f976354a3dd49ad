"""Memory between people and machines: pull requests, the pre-push hook and remotes."""
