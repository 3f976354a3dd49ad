"""Agent hosts."""

from engram.api.base import Base


class Linking(Base):
    pass
