"""What a tool call does, what a rule's guards match, and when they stop an agent. It reads no file and runs nothing.

Every tool call of an agent comes through here, so these modules import no `typing` and no `dataclasses`.
"""
