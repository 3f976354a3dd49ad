"""What an agent's identity may do, and may know about the store. Hooks import this, so it starts light."""

from typing import Any, NamedTuple

from engram.api.base import Base
from engram.errors import Refused
from engram.recall.view import ACTIVE, Library, existing_stores, pick_id
from engram.records.policy import TEAM_SOURCE, Source
from engram.store.location import personal_store
from engram.store.tree import DiskTree
from engram.trust import access

_OUTCOMES = ("accepted", "rejected", "withdrawn", "conflict")


class Rights(NamedTuple):
    reads_everything: bool
    promotes: bool
    # The sources that it may propose to, its usual one first.
    proposes: dict[str, Source]


class Health(NamedTuple):
    ok: bool
    memories: int
    withheld: int
    warnings: list[str]


class Pending(NamedTuple):
    id: str
    # waiting, accepted, rejected, withdrawn, conflict, or gone if it was settled on another machine
    outcome: str
    reason: str
    proposer: str
    source: str
    time: str
    # Only while it waits.
    text: str | None
    memory: str | None


class Serving(Base):
    @property
    def project(self) -> str:
        """The folder that this memory is about."""
        return self._workspace.project if self._workspace else self._folder

    def has_store(self) -> bool:
        return bool(existing_stores(self._workspace))

    def may_autosave(self) -> bool:
        """Whether any policy here has autosave on. Much quicker than `autosave_status`."""
        return self._read(lambda library: any(s.index.authority.policy.autosave["enabled"] for s in library.shelves))

    def rights(self, actor: str) -> Rights:
        """Refuses an actor that the policy does not know."""
        return self._read(lambda library: rights_of(library, actor))

    def source(self, name: str, *, actor: str | None = None) -> dict[str, Any]:
        """A source of the policy. One that the actor may not read looks like one that does not exist."""

        def read(library: Library) -> dict[str, Any]:
            readable = {
                known: source
                for shelf in reversed(library.shelves)
                for known, source in shelf.index.authority.policy.sources.items()
                if library.may_read(shelf.store, known, source.visibility)
            }
            found = pick_id(name, list(readable), "source", "engram policy show")
            return {
                "source": found,
                **readable[found]._asdict(),
                "memories": sum(1 for _ in library.rows(f"{ACTIVE} AND source = ?", found)),
                "may_propose": actor is None or access.may_propose(library.policy, actor, found),
            }

        return self._read(read, actor)

    def health(self, *, actor: str | None = None) -> Health:
        """Hashes every file, and counts only those that the actor may read."""
        from engram.changes.hand_edits import bad_files

        def read(library: Library) -> Health:
            withheld = len(bad_files(library))
            return Health(not withheld, library.count(ACTIVE), withheld, library.warnings())

        return self._read(read, actor)

    def count_waiting(self, *, actor: str | None = None) -> int:
        """How many candidates that the actor may read wait for review."""
        trees = [DiskTree(store.path) for store in (self._workspace, personal_store()) if store]
        # Reading a candidate takes the schema validator, which is slow to import.
        names = (name for tree in trees for f in ("candidates", "shared") for name in tree.entries(f"inbox/{f}"))
        if not any(name.endswith(".json") for name in names):
            return 0
        from engram.plans.inbox import is_readable, read_queue

        return self._read(lambda library: sum(is_readable(library, w) for w in read_queue(library).waiting), actor)

    def pending(self, actor: str) -> list[Pending]:
        """The candidates that an actor proposed or may promote: those that wait, then the settled, newest first."""
        return self._read(lambda library: _pending(library, actor), actor)


def rights_of(library: Library, actor: str) -> Rights:
    policy = library.policy
    if actor not in policy.actors:
        raise Refused(
            f"The policy has no actor `{actor}`. Choose one of {', '.join(policy.actors)}, "
            f"or add it: engram actor add {actor} --like agent"
        )
    names = sorted(policy.sources, key=lambda name: name != TEAM_SOURCE)
    proposes = {name: policy.sources[name] for name in names if access.may_propose(policy, actor, name)}
    return Rights(access.reads_everything(policy, actor), access.may_promote(policy, actor), proposes)


def _pending(library: Library, actor: str) -> list[Pending]:
    from engram.plans import inbox
    from engram.store import events

    promotes = access.may_promote(library.policy, actor)
    queue = inbox.read_queue(library).waiting
    found: dict[str, Pending] = {}
    for event in events.read(library.shelves[0].store):
        if event["event"] != "proposed" and event["event"] not in _OUTCOMES:
            continue
        proposer = event.get("actor" if event["event"] == "proposed" else "proposer") or ""
        store = personal_store() if event["personal"] else library.shelves[0].store
        if proposer == actor or (promotes and library.may_read(store, event["source"], event["visibility"])):
            outcome, reason = event["event"], event.get("reason") or ""
            if outcome == "proposed":
                outcome, reason = "gone", "it left the inbox, and this machine has no record of why"
            memory = event["memory"] if event.get("memory") and library.knows(event["memory"]) else None
            found[event["id"]] = Pending(
                event["id"], outcome, reason, proposer, event["source"], event["time"], None, memory
            )
    for entry in queue:
        proposer, candidate = entry.proposal.proposer, entry.proposal.candidate
        earlier = found.pop(entry.id, None)
        if earlier and earlier.outcome == "conflict":
            found[entry.id] = earlier._replace(text=candidate.text)
        elif proposer == actor or (promotes and inbox.is_readable(library, entry)):
            found[entry.id] = Pending(
                entry.id, "waiting", entry.reason, proposer, candidate.source, entry.time, candidate.text, None
            )
    return sorted(found.values(), key=lambda item: (item.outcome == "waiting", item.time), reverse=True)
