"""The changes of memory: saving, proposing, learning, editing, reviewing, importing and retiring it."""
