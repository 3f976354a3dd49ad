"""The report."""

from engram.api.base import Base


class Reporting(Base):
    pass
