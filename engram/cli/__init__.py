"""The command line: the commands, grouped by subject, with their prompts and output. `main.py` has the table."""
