"""Saving candidates: one that was typed, or the batches that other commands gather."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import cache
from typing import Any, Unpack

from engram import limits
from engram.agent_shell import in_agent_shell
from engram.approval import inbox, outcome, preview
from engram.approval.consent import Consent, ConsentOptions, read_consent
from engram.approval.flow import seek_approval
from engram.approval.plan import Batch, Revisions, with_audience
from engram.approval.planner import plan_proposals
from engram.approval.results import Outcome, Plan, Proposal, Via
from engram.errors import Refused
from engram.formats.candidate import Candidate, PassedLine, is_candidate_line, memory_type, parse_candidates
from engram.formats.layout import POLICY_PATH
from engram.formats.policy import VISIBILITIES, Source
from engram.formats.policy_text import default_policy, parse_policy
from engram.formats.trace import Basis
from engram.git.location import Store, personal_store, shown_path
from engram.language.classify import classify
from engram.language.sentences import Signal, without_lead_ins
from engram.recall.view import Stores, View, existing_stores
from engram.text import count, decode

PathLike = str | os.PathLike[str]

_CANNOT_SHARE = "Private and global candidates cannot be shared: the file would be committed. Drop --share."


def save(
    stores: Stores,
    type: str,
    text: str | None = None,
    *,
    scope: str = "",
    source: str = "",
    fields: dict[str, Any] | None = None,
    actor: str | None = None,
    share: bool = False,
    **consent: Unpack[ConsentOptions],
) -> Plan:
    """Plans one candidate. Its text may end in `| KEY: …` and the like; `fields` gives further frontmatter.

    With no `text`, the one argument is the text, and its wording decides its type.
    """
    checked = read_consent(consent)
    store_for_notes(stores, scope)
    if fields is not None and not isinstance(fields, dict):
        raise Refused("`fields` is a dict of frontmatter.")
    candidate = _untyped_candidate(type) if text is None else _one_candidate(memory_type(type), text)
    proposal = Proposal(candidate.with_frontmatter(fields or {}))
    return save_batches(
        stores, lambda _: [Batch([proposal])], scope=scope, source=source, actor=actor, share=share, consent=checked
    )


def save_batches(
    stores: Stores,
    gather: Callable[[View], list[Batch]],
    *,
    scope: str = "",
    source: str = "",
    actor: str | None = None,
    reader: str | None = None,
    share: bool = False,
    planner: Callable[[View, Sequence[Proposal], Revisions], Plan] = plan_proposals,
    consent: Consent,
) -> Plan:
    """Plans the proposals that `gather` finds, and saves or shares those consented to."""
    scope = scope or ("global" if stores.workspace and stores.workspace.personal else "")
    # In a chat, it was the agent that wrote the candidates.
    by_approver = not actor and consent.via != Via.CHAT and not in_agent_shell()

    def prepared(proposal: Proposal) -> Proposal:
        credit = proposal.credit or ("" if by_approver else None)
        candidate = placed(proposal.candidate, scope, source)
        if _was_said_to_an_agent(proposal):
            candidate = with_audience(candidate)
        return replace(proposal, candidate=candidate, proposer=actor or "", credit=credit)

    @cache
    def with_related_memory(lines: tuple[PassedLine, ...]) -> list[PassedLine]:
        return preview.with_related_memory(stores.view(reader or actor), lines)

    def build(view: View, revisions: Revisions) -> Plan:
        found = gather(view)
        # Sharing goes ahead with nobody there to read a preview.
        revisions = revisions._replace(unseen=revisions.unseen or share)
        plan = planner(view, [prepared(p) for batch in found for p in batch.proposals], revisions)
        lines = tuple(line for batch in found for line in batch.passed_over_lines)
        passed_over = with_related_memory(lines) if lines and view.open_stores else list(lines)
        return _summed_up(plan, found, passed_over)

    if not existing_stores(stores.workspace):
        if share:
            raise Refused(_CANNOT_SHARE)
        return seek_approval(StoresWithEmptyPersonal(stores), build, consent, reader or actor)
    if share:
        return seek_approval(stores, build, consent, reader or actor, unsigned=lambda plan: _share(stores.view(), plan))
    return seek_approval(stores, build, consent, reader or actor)


def store_for_notes(stores: Stores, scope: str) -> Store:
    """Returns the store whose inbox keeps a note of this scope. The personal one may not exist yet."""
    if scope not in ("", "workspace", "global", *VISIBILITIES):
        raise Refused(f"`scope` is workspace, global, private, team or public, not {scope!r}.")
    if scope == "global" or (scope == "private" and not stores.workspace):
        return personal_store()
    if not stores.workspace:
        raise Refused(
            f"There is no Engram store at or above {stores.folder}. Run `engram init`, or use --scope global."
        )
    return stores.workspace


def checked_text(text: str, name: str) -> str:
    """Checks a caller's text as a file is checked: it must be UTF-8, and within the size limit."""
    if not isinstance(text, str):
        raise Refused(f"{name} must be text, not {type(text).__name__}.")
    return decode(text.encode(errors="surrogateescape"), name, limits.NOTE_BYTES)


def dropped_notices(dropped: int) -> list[str]:
    return (
        [f"Dropped {count(dropped, 'candidate')} of the proposer's, with no quote that was found."] if dropped else []
    )


def _was_said_to_an_agent(proposal: Proposal) -> bool:
    """Says whether these are a person's words from a chat, or a note's "Remember that …", which may be about them."""
    if proposal.trust != Basis.NOTE:
        return proposal.trust == Basis.CHAT
    candidate = proposal.candidate
    return candidate.requested or any(Signal.REQUEST in without_lead_ins(said).signals for said in candidate.support)


def _summed_up(plan: Plan, found: Sequence[Batch], lines: list[PassedLine]) -> Plan:
    dropped = sum(batch.dropped for batch in found)
    notices = [notice for batch in found for notice in batch.notices]
    plan = replace(
        plan,
        passed_over=sum(batch.passed_over for batch in found),
        passed_over_lines=lines,
        dropped=dropped,
        gates_removed_text=any(batch.gates_removed_text for batch in found),
        notices=[*plan.notices, *notices, *dropped_notices(dropped), *preview.notices_for(lines)],
    )
    if plan.candidates:
        return plan
    if plan.gates_removed_text:
        return plan.ended(Outcome.REFUSED, "The gates left nothing to save. Nothing was written.")
    return replace(plan, message='Nothing lasting was found. To save something anyway: engram save "TEXT"')


def _share(view: View, plan: Plan) -> Plan:
    items = [item for item in plan.candidates if item.writes]
    if not items:
        return outcome.without_writes(plan)
    private = [item for item in items if item.store and item.store.personal]
    shared = [item for item in items if item not in private]
    if not shared:
        raise Refused(_CANNOT_SHARE)
    deferred = [inbox.enqueue(view, item, share=True) for item in shared]
    folder = shown_path(view.open_stores[0].store.file(inbox.SHARED))
    message = f"Put {count(len(shared), 'candidate')} in {folder}. Commit them for review."
    if private:
        deferred += [inbox.enqueue(view, item, "it is private, so it was not shared") for item in private]
        message += f" {count(len(private), 'private one waits', 'private ones wait')} here, for `engram review`."
    return replace(plan, deferred=deferred).ended(Outcome.SHARED, message)


def _one_candidate(type: str, text: str) -> Candidate:
    lines = checked_text(text, "the text").strip().replace("\n", "\n  ")
    candidate, *others = parse_candidates(f"TYPE: {type} | TEXT: {lines}", "the text")
    if others:
        raise Refused(f"the text, line {others[0].line}: a second candidate starts here. Use `engram save-session`.")
    return candidate


def _untyped_candidate(text: str) -> Candidate:
    if len(checked_text(text, "the text").split()) < 2 and text.isascii():
        raise Refused('Give the text to save, as in: engram save "Use pnpm, never npm, to install packages."')
    if is_candidate_line(text.strip().partition("\n")[0]):
        typed = parse_candidates(text, "the text")
        if len(typed) > 1:
            raise Refused(f"the text, line {typed[1].line}: a second candidate starts here. Use `engram save-session`.")
        return typed[0]
    candidate = _one_candidate("knowledge", text)
    return replace(
        candidate, type="rule" if candidate.has_guard else classify(candidate.text).memory_type or "knowledge"
    )


def placed(candidate: Candidate, scope: str, source: str) -> Candidate:
    """Gives a candidate the command's scope and source, where it names none of its own."""
    return replace(candidate, scope=candidate.scope or scope, source=candidate.source or source)


# Planning personal memory before there is any store. Only a yes makes one.

# The policy needs an approver, whom no plan asks about. No key has these bytes.
_NOBODYS_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43


class StoresWithEmptyPersonal(Stores):
    """Reads as an empty personal store until there is a real one."""

    def __init__(self, stores: Stores) -> None:
        vars(self).update(vars(stores))

    def view(self, actor: str | None = None) -> View:
        return super().view(actor) if existing_stores(self.workspace) else _EmptyView(actor, self.folder)


class _EmptyView(View):
    def __init__(self, actor: str | None, folder: str) -> None:
        self.open_stores, self.workspace, self.project_ids = [], None, [""]
        self.past_tree, self.notices, self.folder = None, [], folder
        self.actor, self.today = actor, date.today().isoformat()
        self.policy = parse_policy(default_policy("nobody", _NOBODYS_KEY), POLICY_PATH)

    def source(self, name: str) -> Source:
        return self.policy.sources.get(name) or super().source(name)

    def seen_by(self, actor: str | None) -> View:
        return _EmptyView(actor, self.folder)
