"""Proposing and promoting, as actors of the policy."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from engram.agent_shell import in_agent_shell
from engram.approval import inbox
from engram.approval.consent import Consent, Intent, read_via
from engram.approval.flow import seek_approval
from engram.approval.plan import Revisions, Verdict
from engram.approval.planner import plan_proposals
from engram.approval.results import Outcome, Plan, Proposal
from engram.approval.signing import ensure_personal_store
from engram.approval.verdicts import nearest
from engram.errors import Refused
from engram.formats.candidate import Candidate, memory_type
from engram.formats.policy import TEAM_SOURCE, VISIBILITIES
from engram.formats.schema import split_list
from engram.language.classify import MEMORY_TYPES, TextClass, classify
from engram.memory.chat_approval import offer_waiting
from engram.memory.results import Classified, Promotion, Proposed
from engram.memory.save import StoresWithEmptyPersonal
from engram.recall.view import Stores, View
from engram.text import content_hash
from engram.trust import access

_TYPE_CLASSES = {type: name for name, type in MEMORY_TYPES.items()}
_CLASS_SOURCES: dict[str, str] = {
    TextClass.PROCEDURE: "procedure-library",
    TextClass.TEAM_POLICY: "governance",
    TextClass.STABLE_FACT: TEAM_SOURCE,
}

Texts = str | Sequence[str]


def classify_text(text: str) -> Classified:
    """Returns the class of a text, the rule that fired, and the source where such text belongs."""
    kind = classify(text)
    return Classified(
        class_=kind.name,
        rule=kind.rule,
        is_memory=kind.is_memory,
        type=kind.memory_type or None,
        writeback_target=_CLASS_SOURCES.get(kind.name),
        dry_run=True,
    )


def propose(
    stores: Stores,
    key: str | None = None,
    content: str = "",
    *,
    source: str | None = None,
    owner: str | None = None,
    scope: str | None = None,
    confidence: str | float | None = None,
    class_name: str | None = None,
    actor: str | None = None,
    update: str | None = None,
    supersedes: str | None = None,
    everywhere: bool = False,
    share: bool = False,
    apply: bool = False,
    type: str | None = None,
    context: str = "",
    quotes: Texts = (),
    tags: Texts = (),
    triggers: Texts = (),
    applies_to: Texts = (),
    anchors: Texts = (),
    guard_commands: Texts = (),
    guard_paths: Texts = (),
    guard_text: Texts = (),
    guard_patterns: Texts = (),
    guard_run: Texts = (),
    guard_before: Texts = (),
) -> Proposed:
    """Checks a candidate and, with `apply`, writes it to the inbox. It never writes memory.

    Its quotes are looked for only when a person reviews it, or a proposer could probe other chats with them.
    """
    if class_name is not None and class_name not in MEMORY_TYPES:
        raise Refused(f"The class must be one of {', '.join(MEMORY_TYPES)}: the others are not memory.")
    if scope not in (None, *VISIBILITIES):
        raise Refused("The scope must be private, team or public.")
    actor = actor or ("agent" if share else "assistant")
    visibility = scope or (None if source else "team" if share else "private")
    if not stores.workspace and (visibility == "private" or everywhere):
        stores = StoresWithEmptyPersonal(stores)
        if apply:
            ensure_personal_store(None)
    if type:
        class_name = _TYPE_CLASSES[memory_type(type)]
    elif not class_name and (guard_commands or guard_paths or guard_text or guard_patterns or guard_run):
        class_name = _TYPE_CLASSES["rule"]
    class_name = class_name or classify(content).name
    candidate = Candidate(
        type=MEMORY_TYPES.get(class_name, "knowledge"),
        text=content,
        key=(key or "").strip(),
        context=context or "",
        source=source or "",
        scope="global" if everywhere else "",
        update=update or "",
        supersedes=supersedes or "",
        metadata={k: v for k, v in (("visibility", visibility), ("confidence", confidence)) if v is not None},
        quotes=tuple(" ".join(quote.split()) for quote in _entries("quotes", quotes)),
        tags=_entries("tags", tags, commas=True),
        triggers=_entries("triggers", triggers, commas=True),
        applies_to=_entries("applies_to", applies_to, commas=True),
        anchors=_entries("anchors", anchors),
        guard_commands=_entries("guard_commands", guard_commands),
        guard_paths=_entries("guard_paths", guard_paths, commas=True),
        guard_text=_entries("guard_text", guard_text),
        guard_patterns=_entries("guard_patterns", guard_patterns, strip=False),
        guard_run=_entries("guard_run", guard_run),
        guard_before=_entries("guard_before", guard_before),
    )

    def read(view: View) -> Proposed:
        [item] = plan_proposals(view, [Proposal(candidate, actor)]).candidates
        if item.blocked and not item.conflict:
            raise Refused(item.blocked)
        target = item.proposal.candidate.source if item.proposal else ""
        if owner is not None and owner != view.source(target).owner:
            raise Refused(f"policy: {target} is owned by {view.source(target).owner}, not {owner}. Correct --owner.")
        identity = json.dumps([candidate.to_json(), actor, view.project_ids[0]], sort_keys=True)
        identifier = f"cand-{content_hash(identity)[:12]}"
        if item.rejected_before:
            item.warnings.append(f"This text was rejected before: {inbox.Rejections(view).reason_for(content)}")
        elif apply:
            inbox.enqueue(view, item, identifier=identifier, share=share)
            if in_agent_shell():
                offer_waiting(stores, identifier)
        return Proposed(
            candidate_id=identifier,
            dry_run=not apply,
            class_=class_name,
            writeback_target=target,
            source=target,
            owner=view.source(target).owner,
            visibility=view.source(target).visibility,
            actor=actor,
            verdict=Verdict.CONFLICT if item.conflict else item.verdict,
            target=item.target,
            warnings=item.warnings,
            rejected_before=item.rejected_before,
            nearest=list(nearest(view, content)),
        )

    return stores.read(read, actor)


def _entries(name: str, given: Texts | None, commas: bool = False, strip: bool = True) -> tuple[str, ...]:
    """Reads a list of texts. One text is a list of one or, with `commas`, a list as a candidate's line has it."""
    if isinstance(given, str):
        given = split_list(given) if commas else [given]
    given = given or ()
    if not isinstance(given, list | tuple) or not all(isinstance(entry, str) for entry in given):
        raise Refused(f"`{name}` must be a list of texts.")
    return tuple(entry.strip() if strip else entry for entry in given if entry.strip())


def promote(
    stores: Stores,
    candidate_id: str,
    *,
    reviewer: str = "reviewer",
    apply: bool = False,
    expect: str | None = None,
    via: str = "promote",
) -> Promotion:
    """Decides on a waiting candidate and, with `apply`, signs it or records its conflict.

    With `via="mcp"` the reviewer is an agent, which sees only what the policy lets it read.
    """
    return run_promotion(stores, candidate_id, reviewer, apply, expect, via, set_up_by_person=False)


def run_promotion(
    stores: Stores,
    candidate_id: str,
    reviewer: str,
    apply: bool,
    expect: str | None,
    via: str,
    *,
    set_up_by_person: bool,
) -> Promotion:
    """Does the work of `promote`, with a right that no caller of `Engram` may claim.

    `set_up_by_person` is for the MCP server alone, which offers this only if it was started with --allow-promote.
    """
    viewer = reviewer if via == "mcp" else None

    def build(view: View, _: Revisions) -> Plan:
        queue = inbox.read_queue(view)
        if viewer:
            queue = inbox.Queue([entry for entry in queue.waiting if inbox.is_readable(view, entry)], [])
        waiting = queue.require(candidate_id)
        proposal = waiting.proposal
        access.check_promotion(view.policy, reviewer, proposal.proposer)
        # Whoever owns the personal store may take any reviewer's role for it.
        if not waiting.store.personal and not inbox.is_readable(view.seen_by(reviewer), waiting):
            raise Refused(f"`{reviewer}` may not read what {waiting.id} is for. Ask another reviewer.")
        # Overruling a verdict is for the person at the prompt, not for a file.
        plan = plan_proposals(view, [replace(proposal, candidate=replace(proposal.candidate, verdict=""))])
        if plan.candidates[0].blocked and not plan.candidates[0].conflict:
            raise Refused(f"{proposal.waiting_id} is blocked by {plan.candidates[0].blocked}")
        return plan

    intent = Intent.APPROVE if apply else Intent.PREVIEW
    consent = Consent(intent, not apply, expect, via=read_via(via), set_up_by_person=set_up_by_person)
    plan = seek_approval(stores, build, consent, viewer)
    item = plan.candidates[0]
    assert item.proposal
    return Promotion(
        decision="waiting" if plan.outcome == Outcome.PAUSED else "conflict" if item.conflict else "accepted",
        dry_run=not apply,
        id=None if item.conflict else item.id,
        supersedes=item.target if item.verdict == Verdict.SUPERSEDE else None,
        conflict_id=item.conflict.id if item.conflict else None,
        candidate_id=item.proposal.waiting_id,
        plan=plan,
    )
