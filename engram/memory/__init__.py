"""The changes of memory: saving, proposing, editing, reviewing, importing and retiring it."""
