"""The earlier home of this function."""

from engram.changes.resolve import resolve

__all__ = ["resolve"]
