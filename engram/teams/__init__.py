"""Memory between people and machines: `verify`, the pull-request check, the pre-push hook and `sync`."""
