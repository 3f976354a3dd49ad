"""A policy that has passed validation: who approves, which sources exist, who reads and proposes."""

from typing import Any, NamedTuple

POLICY_PATH = "policies/policy.yaml"
EVERYTHING = "*"
# From the narrowest audience to the widest.
VISIBILITIES = ("private", "team", "public")
FORCE_SETTINGS = ("forbid", "digest", "allow")
TEAM_SOURCE = "project-memory"
PRIVATE_SOURCE = "profile-memory"
PUBLIC_SOURCE = "public-knowledge"


class Approver(NamedTuple):
    name: str
    key: str
    admin: bool = False
    sources: tuple[str, ...] = ()
    add_only: bool = False

    @property
    def is_unlimited(self) -> bool:
        return EVERYTHING in self.sources and not self.add_only

    def may_write(self, source: str) -> bool:
        return EVERYTHING in self.sources or source in self.sources


class Source(NamedTuple):
    priority: int
    owner: str
    visibility: str
    folder: str | None = None
    # Readable only by actors that name it: `reads: [private]` does not reach it.
    exclusive: bool = False


class Actor(NamedTuple):
    reads: tuple[str, ...] = ()
    proposes: tuple[str, ...] = ()
    promotes: bool = False


class Policy:
    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        approvers = [Approver(**{**entry, "key": bare_key(entry["key"])}) for entry in data["approvers"]]
        self.approvers = {approver.key: approver for approver in approvers}
        self.sources = {name: Source(**entry) for name, entry in data["sources"].items()}
        self.actors = {name: Actor(**entry) for name, entry in data["actors"].items()}
        self.force: str = data.get("force", "allow")
        self.autosave: dict[str, Any] = data.get("autosave", {"enabled": False})

    def is_admin(self, key: str) -> bool:
        return key in self.approvers and self.approvers[key].admin

    def folder_of(self, source: str) -> str | None:
        return self.sources[source].folder if source in self.sources else None


def bare_key(public_key: str) -> str:
    """A public key without its comment."""
    return " ".join(public_key.split()[:2])


def narrower(first: str, second: str) -> str:
    return min(first, second, key=VISIBILITIES.index)


def common_ground(first: Policy, second: Policy) -> Policy:
    """What two concurrent policies both grant."""
    approvers = [
        mine._replace(
            admin=mine.admin and theirs.admin,
            sources=_both(mine.sources, theirs.sources),
            add_only=mine.add_only or theirs.add_only,
        )._asdict()
        for key, mine in first.approvers.items()
        if (theirs := second.approvers.get(key))
    ]
    sources = {}
    for name, source in (second.sources | first.sources).items():
        other = second.sources.get(name, source)
        sources[name] = source._replace(
            priority=min(source.priority, other.priority),
            owner=source.owner if source.owner == other.owner else "",
            visibility=narrower(source.visibility, other.visibility),
            exclusive=source.exclusive or other.exclusive,
        )._asdict()
    actors = {
        name: Actor(
            _both(actor.reads, twin.reads),
            _both(actor.proposes, twin.proposes),
            actor.promotes and twin.promotes,
        )._asdict()
        for name, actor in first.actors.items()
        if (twin := second.actors.get(name)) is not None
    }
    return Policy(
        {
            "approvers": approvers,
            "sources": sources,
            "actors": actors,
            "force": min(first.force, second.force, key=FORCE_SETTINGS.index),
            "autosave": first.autosave if first.autosave == second.autosave else {"enabled": False},
        }
    )


def _both(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    if EVERYTHING in first:
        return second
    return tuple(name for name in first if name in second or EVERYTHING in second)
