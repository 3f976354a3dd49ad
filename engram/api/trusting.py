"""Keys and roots."""

from engram.api.base import Base


class Trusting(Base):
    pass
