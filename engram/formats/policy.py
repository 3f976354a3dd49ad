"""A policy that has passed validation: who approves, which sources exist, who reads and proposes.

This file decides what a policy's entries mean, and what an absent key defaults to. It checks nothing itself: it relies
on `policy_text.parse_policy` for valid data, and on `trust/policy_chain.py` to say which policy is in force.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

EVERYTHING = "*"
# From the narrowest audience to the widest.
VISIBILITIES = ("private", "team", "public")
FORCE_SETTINGS = ("forbid", "digest", "allow")
TEAM_SOURCE = "project-memory"
PRIVATE_SOURCE = "profile-memory"
PUBLIC_SOURCE = "public-knowledge"


class Approver(NamedTuple):
    """One key's entry in a policy. By default it has no rights."""

    name: str
    key: str
    admin: bool = False
    sources: tuple[str, ...] = ()
    add_only: bool = False

    @property
    def is_unlimited(self) -> bool:
        """Says whether it may make any change to any source."""
        return EVERYTHING in self.sources and not self.add_only

    def may_write(self, source: str) -> bool:
        """Says whether its `sources` cover this one. `add_only` is for the caller to check."""
        return EVERYTHING in self.sources or source in self.sources


class Source(NamedTuple):
    """A named group of memories, with one owner and audience."""

    priority: int
    owner: str
    visibility: str
    folder: str | None = None
    # Readable only by actors that name it: `reads: [private]` does not reach it.
    exclusive: bool = False
    # How many people must sign a change.
    approvals: int = 1


class Upstream(NamedTuple):
    """Another store, whose memory is served beside this one's from a committed copy."""

    url: str
    root: str
    # The ids that are left out. The policy's key is `except`.
    excepted: tuple[str, ...] = ()


class Actor(NamedTuple):
    """An agent's identity, with what it may read and propose. It never signs."""

    reads: tuple[str, ...] = ()
    proposes: tuple[str, ...] = ()
    promotes: bool = False


class Policy:
    """A policy's validated `data`, with the approvers by key, and the sources, actors and upstreams by name."""

    def __init__(self, data: dict[str, Any], vetoes: Sequence["Policy"] = ()) -> None:
        self.data = data
        # While the history has a gap, these must each allow a read or a proposal too.
        self.vetoes = vetoes
        self.format: int = data.get("format", 1)
        approvers = [Approver(**{**entry, "key": bare_key(entry["key"])}) for entry in data["approvers"]]
        self.approvers = {approver.key: approver for approver in approvers}
        self.sources = {name: Source(**entry) for name, entry in data["sources"].items()}
        self.actors = {name: Actor(**entry) for name, entry in data["actors"].items()}
        self.force: str = data.get("force", "allow")
        self.autosave: dict[str, Any] = data.get("autosave", {"enabled": False})
        self.upstreams = {
            name: Upstream(entry["url"], entry["root"], tuple(entry.get("except", ())))
            for name, entry in data.get("upstreams", {}).items()
        }

    def is_admin(self, key: str) -> bool:
        """Says whether this public key, given without a comment, may sign the next policy."""
        return key in self.approvers and self.approvers[key].admin

    def approvals_of(self, source: str) -> int:
        """Returns how many people must sign a change to a source. For an unknown source it is 1."""
        return self.sources[source].approvals if source in self.sources else 1

    def folder_of(self, source: str) -> str | None:
        """Returns the source's own folder under memory/, or None if it has none."""
        return self.sources[source].folder if source in self.sources else None


def bare_key(public_key: str) -> str:
    """Returns a public key without its comment."""
    return " ".join(public_key.split()[:2])


def narrower(first: str, second: str) -> str:
    """Returns whichever of two `VISIBILITIES` has the smaller audience."""
    return min(first, second, key=VISIBILITIES.index)
