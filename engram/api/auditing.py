"""Checks and exports."""

from engram.api.base import Base


class Auditing(Base):
    pass
