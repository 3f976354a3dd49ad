"""Pull requests, hooks and remotes."""

from engram.api.base import Base


class Collaborating(Base):
    pass
