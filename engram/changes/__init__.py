"""One module for each kind of change to memory or policy."""
