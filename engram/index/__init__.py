"""The index: its database and all of its SQL."""
