"""An earlier name of `engram.hosts.link`."""

from engram.hosts.link import Confirm, Linked, link, unlink

__all__ = ["Confirm", "Linked", "link", "unlink"]
