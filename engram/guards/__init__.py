"""What a rule's guards match. It is handed text, reads no file and runs nothing.

Every tool call of an agent comes through here, so these modules import no `typing` and no `dataclasses`.
"""
