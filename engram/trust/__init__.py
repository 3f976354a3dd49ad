"""Every rule on what counts, what is served, who may read it and what a merge may do.

These modules are handed bytes and records, and touch no disk, process, database or clock. Signatures are checked
before a receipt gets here. docs/format.md states the same rules, and docs/architecture.md gives an order to read in.
"""
