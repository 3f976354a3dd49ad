"""A plan: the exact bytes that an approval would write, the proposals behind them and where each goes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from engram.approval.results import (
    Proposal,
)
from engram.errors import Refused
from engram.formats.candidate import Candidate, PassedLine
from engram.formats.candidate import HintKind as HintKind
from engram.formats.candidate import Verdict as Verdict
from engram.formats.policy import PRIVATE_SOURCE, PUBLIC_SOURCE, TEAM_SOURCE, VISIBILITIES
from engram.formats.trace import Basis
from engram.gates.patterns import Pattern
from engram.git.location import Store, personal_store
from engram.index.database import VerifiedMemory
from engram.recall.view import View
from engram.trust import access


class Revisions(NamedTuple):
    """What the person has changed in a plan while reviewing it. The numbers are those of its items."""

    # Items whose verdict they made a plain ADD.
    plain_adds: frozenset[int] = frozenset()
    # The candidate that takes an item's place: with other text or fields, `supersedes`, or another scope.
    edits: Mapping[int, Candidate] = MappingProxyType({})
    # These keep their numbers, and write nothing.
    rejected: frozenset[int] = frozenset()
    # The evidence is the supporting sentences, though the whole note was asked for.
    excerpt: bool = False
    # Why an item was rejected, where they said.
    reasons: Mapping[int, str] = MappingProxyType({})
    # The word of the Choice that they made, for an item that offers several.
    choices: Mapping[int, str] = MappingProxyType({})
    # They asked for the whole notes of the candidates that wait.
    whole_notes: bool = False
    # Nobody sees a preview, so no words of a chat are published.
    unseen: bool = False
    # Their yes leaves some items out, so no item's evidence may hold another's words.
    partial: bool = False


UNREVISED = Revisions()


# A batch: the proposals from one note, chat or set of files, and what their reader has to report.

# "I told you to" and the like only introduce an instruction, which may be about anything.
_INTRODUCTION = Pattern(
    r"(?i)\bI(?:'ve| have)? (?:already |just )?(?:told|asked|said|meant?|think|(?:want|need) you)\b"
)
_THE_PERSONS_OWN = Pattern(
    r"(?i)\b(?:my(?! team)|mine|me|myself|personally|mein\w*|mich|mir|mis?|mon|mes|meu|minha|мо[йяеёи]|мне|меня)\b"
    r"|我(?!们)|私(?!たち)"
)
_THE_PERSON = Pattern(r"\b[Ii]\b(?![./-]\w)|(?i:\b(?:ich|yo|je|я)\b|\bj')")
_HOW_TO_TALK = Pattern(
    r"(?i)\b(?:your (?:answers?|repl(?:y|ies)|responses?|tone)|(?:answer|reply|respond|speak|talk) in)\b"
)
_THE_TEAM = Pattern(
    r"(?i)\b(?:we|our|us|team|everyone|everybody|this (?:repo|repository|project|codebase)|wir|unser\w*|nous|notre"
    r"|nuestr\w+|мы)\b|我们"
)
_FOR_THE_TEAM = Pattern(r"(?i)\b(?:for|across) (?:the|our|my) (?:whole |entire )?team\b|\bfor (?:everyone|all of us)\b")


class Batch(NamedTuple):
    proposals: list[Proposal]
    passed_over: int = 0
    notices: Sequence[str] = ()
    gates_removed_text: bool = False
    passed_over_lines: Sequence[PassedLine] = ()
    dropped: int = 0


def from_chats(paths: Sequence[Path], only_marked: bool = False) -> Batch:
    """Makes proposals of what the rules find in chats. It is for hooks, and leaves the quotes for review."""
    from engram.capture.chats.transcripts import read_chat

    proposals = []
    for path in paths:
        for candidate in read_chat(path, only_marked).candidates:
            proposals.append(Proposal(with_audience(with_confidence(candidate)), trust=Basis.CHAT))
    return Batch(proposals)


def with_audience(candidate: Candidate) -> Candidate:
    """Makes what a person says of themselves private, unless they speak for the team."""
    said = _INTRODUCTION.regex.sub("", " ".join([candidate.text, *candidate.support]).replace("’", "'"))
    if candidate.scope or candidate.source or _FOR_THE_TEAM.regex.search(said):
        return candidate
    is_personal = _THE_PERSON.regex.search(said) or _HOW_TO_TALK.regex.search(said)
    if _THE_PERSONS_OWN.regex.search(said) or (is_personal and not _THE_TEAM.regex.search(said)):
        return candidate.with_scope("private")
    return candidate


def speaks_for_team(candidate: Candidate) -> bool:
    """Tells whether the person said that it holds for others too, as with "we" or "in this repo"."""
    said = " ".join([candidate.text, *candidate.support])
    return bool(_THE_TEAM.regex.search(said) or _FOR_THE_TEAM.regex.search(said))


def with_confidence(candidate: Candidate) -> Candidate:
    """Gives lower confidence to a passing remark than to something that the person asked to have remembered."""
    confidence = "high" if candidate.requested else "medium"
    return replace(candidate, metadata={"confidence": confidence, **candidate.metadata})


# Which store, source and audience a candidate is for.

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
