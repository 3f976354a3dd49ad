"""The agent hosts: their settings, which `link` edits, and the guidance that they load."""
