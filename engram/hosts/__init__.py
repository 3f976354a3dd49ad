"""The agent hosts: their settings, which `link` edits, the guidance that they load, and whether their hooks run."""
