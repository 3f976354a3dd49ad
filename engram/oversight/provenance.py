"""The former name of `evidence`."""

from engram.oversight.evidence import Evidence, show

__all__ = ["Evidence", "show"]
