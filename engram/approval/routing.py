"""Which store, source and audience a candidate is for."""

from __future__ import annotations

from typing import NamedTuple

from engram.errors import Refused
from engram.formats.candidate_candidate import Candidate
from engram.formats.policy import PRIVATE_SOURCE, PUBLIC_SOURCE, TEAM_SOURCE, VISIBILITIES
from engram.git.location import Store, personal_store
from engram.index.open_store import VerifiedMemory
from engram.recall.view import View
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


def route(view: View, candidate: Candidate, proposer: str = "") -> Route:
    """Decides where a candidate goes, and refuses if its proposer may not propose there."""
    scope = candidate.scope.lower()
    if scope not in ("", "workspace", "global", *VISIBILITIES):
        raise Refused("schema: SCOPE must be workspace, global, private, team or public.")
    wanted = scope if scope in VISIBILITIES else str(candidate.metadata.get("visibility") or "").strip().lower()
    if wanted and wanted not in VISIBILITIES:
        raise Refused("schema: `visibility` must be private, team or public.")
    name = candidate.source or _default_source(view, wanted or "team", proposer)
    source = view.source(name)
    if wanted and source.owner and wanted != source.visibility:
        raise Refused(f"policy: {name} holds {source.visibility} memory, not {wanted}. Change the scope or source.")
    if view.workspace is None and scope != "global" and source.visibility != "private":
        raise Refused("There is no workspace store here. Run `engram init`, or save it with --scope global.")
    everywhere = scope == "global" or view.workspace is None
    personal = everywhere or source.visibility == "private"
    store = personal_store() if personal else view.open_stores[0].store
    opened = view.opened(store)
    policy = view.policy if name in view.policy.sources or not opened else opened.index.authority.policy
    access.check_proposal(policy, proposer or source.owner, name)
    project = view.project_ids[0] if personal and not everywhere else None
    scope = "global" if everywhere else "workspace"
    return Route(store, scope, name, source.visibility, proposer or source.owner, project)


def route_of(entry: VerifiedMemory) -> Route:
    scope = entry.fields.get("scope", "workspace")
    return Route(entry.store, scope, entry.source, entry.visibility, "", entry.fields.get("project"))


def is_for_personal_store(view: View, candidate: Candidate) -> bool:
    try:
        return route(view, candidate).store.personal
    except Refused:
        # It may have been meant to be.
        return True


def _default_source(view: View, visibility: str, proposer: str) -> str:
    """Names the usual source for an audience. An agent with a private source of its own uses that."""
    own = [n for n, s in view.policy.sources.items() if s.exclusive and s.owner == proposer]
    return own[0] if own and visibility == "private" else _DEFAULT_SOURCES[visibility]
