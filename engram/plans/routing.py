"""Which store, source and audience a candidate is for."""

from __future__ import annotations

from typing import NamedTuple

from engram.errors import Refused
from engram.index.open_store import Entry
from engram.recall.view import Library
from engram.records.candidate import Candidate
from engram.records.policy import PRIVATE_SOURCE, PUBLIC_SOURCE, TEAM_SOURCE, VISIBILITIES
from engram.store.location import Store, personal_store
from engram.trust import access

_DEFAULT_SOURCES = {"private": PRIVATE_SOURCE, "team": TEAM_SOURCE, "public": PUBLIC_SOURCE}


class Route(NamedTuple):
    store: Store
    scope: str
    source: str
    visibility: str
    proposer: str
    # The store id of the one project where a personal memory is served.
    project: str | None


def route(library: Library, candidate: Candidate, proposer: str = "") -> Route:
    scope = candidate.scope.lower()
    if scope not in ("", "workspace", "global", *VISIBILITIES):
        raise Refused("schema: SCOPE must be workspace, global, private, team or public.")
    wanted = scope if scope in VISIBILITIES else str(candidate.metadata.get("visibility") or "").strip().lower()
    if wanted and wanted not in VISIBILITIES:
        raise Refused("schema: `visibility` must be private, team or public.")
    name = candidate.source or _default_source(library, wanted or "team", proposer)
    source = library.source(name)
    if wanted and source.owner and wanted != source.visibility:
        raise Refused(f"policy: {name} holds {source.visibility} memory, not {wanted}. Change the scope or source.")
    if library.workspace is None and scope != "global" and source.visibility != "private":
        raise Refused("There is no workspace store here. Run `engram init`, or save it with --scope global.")
    everywhere = scope == "global" or library.workspace is None
    personal = everywhere or source.visibility == "private"
    store = personal_store() if personal else library.shelves[0].store
    shelf = library.shelf_of(store)
    policy = library.policy if name in library.policy.sources or not shelf else shelf.index.authority.policy
    access.check_proposal(policy, proposer or source.owner, name)
    project = library.project_ids[0] if personal and not everywhere else None
    scope = "global" if everywhere else "workspace"
    return Route(store, scope, name, source.visibility, proposer or source.owner, project)


def route_of(entry: Entry) -> Route:
    scope = entry.fields.get("scope", "workspace")
    return Route(entry.store, scope, entry.source, entry.visibility, "", entry.fields.get("project"))


def is_for_personal_store(library: Library, candidate: Candidate) -> bool:
    try:
        return route(library, candidate).store.personal
    except Refused:
        # It may have been meant to be.
        return True


def _default_source(library: Library, visibility: str, proposer: str) -> str:
    """An agent with a private source of its own keeps its private memory there."""
    own = [n for n, s in library.policy.sources.items() if s.exclusive and s.owner == proposer]
    return own[0] if own and visibility == "private" else _DEFAULT_SOURCES[visibility]
