"""From proposals to a plan: gates, verdict, evidence and the exact files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from engram import limits
from engram.errors import Refused
from engram.index.open_store import VerifiedMemory
from engram.intake.sanitise import sanitise
from engram.plans import inbox, remarks
from engram.plans.anchors import TrackedFiles
from engram.plans.composing import Composer, id_for
from engram.plans.decision import Decision, conflict_refusal, decide, rivals_for_key
from engram.plans.dependencies import check_dependencies
from engram.plans.drafting import Drafter, change_to, describe
from engram.plans.evidence import Note, excerpt
from engram.plans.neighbours import Neighbours
from engram.plans.plan import UNREVISED, Action, Item, Plan, Proposal, Revisions, Verdict
from engram.plans.proof import with_checked_quotes
from engram.plans.revising import revised
from engram.plans.routing import Route, route
from engram.plans.screening import screen
from engram.plans.upstream import against_upstreams
from engram.progress import tracked
from engram.recall.view import View
from engram.records.candidate import Candidate
from engram.records.frontmatter import Lifecycle, Scope
from engram.records.layout import trace_path
from engram.records.memory_keys import read_anchors
from engram.records.memory_writer import tidy_markdown
from engram.records.quote import Quote, proof_of
from engram.records.trace import Basis, Trace, is_trace_id, trace_id
from engram.store.tree import DiskTree

_SHOWN_OF_A_BLOCKED_TEXT = 400


def plan_proposals(
    view: View,
    proposals: Sequence[Proposal],
    revisions: Revisions = UNREVISED,
    known: Neighbours | None = None,
    earlier: Sequence[Item] = (),
) -> Plan:
    """Plans each proposal in turn. `earlier` are items already planned, whose drafts `known` holds."""
    if len(proposals) > limits.BATCH_CANDIDATES:
        raise Refused(f"A batch holds at most {limits.BATCH_CANDIDATES:,} candidates. Split it.")
    # The entries of one guidance file or corpus are meant to stand side by side.
    within_batch = not any(proposal.trust in (Basis.GUIDANCE, Basis.IMPORT) for proposal in proposals)
    planner = _Planner(view, known or Neighbours(view, within_batch))
    items = list(earlier)
    proposals = with_checked_quotes(view, revised(view, proposals, revisions, len(items) + 1))
    for proposal in tracked(proposals, "Checking candidates", long_from=500):
        items.append(planner.plan(len(items) + 1, proposal, revisions))
    check_dependencies(items, planner.known)
    return Plan(items, today=view.today)


class _Planner:
    def __init__(self, view: View, known: Neighbours) -> None:
        self.view = view
        self.known = known
        self._files = TrackedFiles(view.workspace.store if view.workspace else None)
        self._drafter = Drafter(view)
        self._composer = Composer(self._drafter, known)
        self._rejections = inbox.Rejections(view) if view.open_stores else None
        self._note = cache(lambda trace: Note(trace.record["text"]))

    def plan(self, n: int, proposal: Proposal, revisions: Revisions) -> Item:
        candidate = proposal.candidate
        item = Item(n, candidate.type, candidate.text, proposal=proposal, rejected=n in revisions.rejected)
        try:
            self._fill(item, proposal, n in revisions.plain_adds or candidate.verdict.lower() == "add")
        except Refused as error:
            item.blocked = str(error)
            item.changes, item.files = [], {}
            if not item.conflict:
                text = candidate.text[: limits.MEMORY_BYTES].encode(errors="replace").decode()
                item.text, item.id, item.details = sanitise(text).text[:_SHOWN_OF_A_BLOCKED_TEXT], None, {}
        return item

    def _fill(self, item: Item, proposal: Proposal, plain_add: bool) -> None:
        screen(proposal, plain_add)
        candidate = self._tidied(proposal)
        place = route(self.view, candidate, proposal.proposer)
        # Pinned down, so that it goes to the same place if it has to wait.
        routed = replace(proposal.candidate, source=place.source, scope=place.scope)
        item.store, item.proposal = place.store, proposal._replace(candidate=routed, proposer=place.proposer)
        item.quotes = list(proposal.quotes or map(Quote, candidate.quotes))
        if item.quotes or proposal.quotes is not None or proposal.waiting_at:
            item.proof = proof_of(item.quotes)
        if item.rejected:
            item.scope, item.visibility, item.source = place.scope, place.visibility, place.source
            return

        candidate = self._with_sound_anchors(item, proposal, candidate)
        if proposal.trust == Basis.IMPORT:
            decision = self._decide_import(candidate, place)
        else:
            decision = decide(self.view, self.known, candidate, place, plain_add)
            decision = against_upstreams(self.view, candidate, place, decision, plain_add)
        if decision.verdict != Verdict.NOOP and self._hold_back_if_rejected(item, proposal, place, plain_add):
            return
        if decision.verdict == Verdict.CONFLICT:
            raise conflict_refusal(self.view, item, candidate, place, decision)
        self._show(item, decision)
        if decision.verdict == Verdict.NOOP:
            describe(item, decision.targets[0])
            item.text, item.details = candidate.text, {}
            return
        if decision.verdict == Verdict.ADD and decision.targets:
            item.warnings.append(f"It is saved without its key, which {decision.targets[0].id} holds.")
            candidate = replace(candidate, key="")

        # An import stays as it was, and memory for every project cannot rest on this one's files.
        if proposal.trust != Basis.IMPORT and place.scope != Scope.GLOBAL:
            candidate = self._with_named_paths(candidate)
        drafts = self._draft(item, candidate, place, decision, self._evidence(item, proposal, place))
        describe(item, drafts[0])
        for draft in drafts:
            self.known.put(draft, item.n, comparable=proposal.trust != Basis.IMPORT)

    def _hold_back_if_rejected(self, item: Item, proposal: Proposal, place: Route, plain_add: bool) -> bool:
        """Makes a NOOP of a text that the person turned down, unless they ask for it. Says whether it did."""
        reason = self._rejections and self._rejections.reason_for(proposal.candidate.text)
        if not reason:
            return False
        # What waits already, such as a colleague's shared candidate, is for the person to settle.
        is_typed = proposal.trust == Basis.STATEMENT and proposal.credit == ""
        if plain_add or is_typed or proposal.first_wording or proposal.waiting_at:
            item.warnings.append(f"This text was rejected before: {reason}")
            return False
        item.verdict, item.reason, item.rejected_before = Verdict.NOOP, f"you declined it before: {reason}", True
        item.scope, item.visibility, item.source = place.scope, place.visibility, place.source
        return True

    def _tidied(self, proposal: Proposal) -> Candidate:
        candidate = proposal.candidate
        if proposal.trust == Basis.IMPORT:
            return replace(candidate, text=candidate.text.replace("\r\n", "\n").strip())
        prerequisites = dict.fromkeys(self.known.require_active(name, "DEPENDS_ON").id for name in candidate.depends_on)
        return replace(candidate, text=tidy_markdown(candidate.text), depends_on=tuple(prerequisites))

    def _with_sound_anchors(self, item: Item, proposal: Proposal, candidate: Candidate) -> Candidate:
        """Leaves out the anchors that cannot be made. Whoever has just typed one is told to correct it."""
        asked = read_anchors({"anchors": candidate.anchors or candidate.metadata.get("anchors")})
        if not asked:
            return candidate
        sound = []
        for anchor in asked:
            fault = self._files.fault_of(anchor)
            if not fault:
                sound.append(str(anchor))
            elif proposal.trust == Basis.STATEMENT and not proposal.waiting_at:
                raise Refused(f"ANCHOR: `{anchor.path}`: {fault}. Correct or drop it.")
            else:
                item.warnings.append(f"It is saved without the anchor on `{anchor.path}`: {fault}.")
        metadata = {key: value for key, value in candidate.metadata.items() if key != "anchors"}
        return replace(candidate, anchors=tuple(sound), metadata=metadata)

    def _with_named_paths(self, candidate: Candidate) -> Candidate:
        anchored = {anchor.path for anchor in read_anchors({"anchors": candidate.anchors})}
        named = [path for path in self._files.named_in(candidate.text) if path not in anchored]
        return replace(candidate, anchors=(*candidate.anchors, *named)) if named else candidate

    def _decide_import(self, candidate: Candidate, place: Route) -> Decision:
        present = self.known.get(id_for(candidate, place))
        if present and present.body.text == candidate.text:
            return Decision(Verdict.NOOP, "it is already there", [present], identical=True)
        if candidate.metadata.get("lifecycle", Lifecycle.ACTIVE) == Lifecycle.ACTIVE:
            holders = rivals_for_key(self.view, self.known, candidate.key, place.source, candidate.applies_to)
            if holders:
                return Decision(Verdict.CONFLICT, f"{holders[0].id} holds the key `{candidate.key}`", holders)
        return Decision(Verdict.ADD, "it is imported")

    def _show(self, item: Item, decision: Decision) -> None:
        item.verdict, item.reason, item.identical = decision.verdict, decision.reason, decision.identical
        item.hints, item.nearest = list(decision.hints), list(decision.nearest)
        item.warnings += decision.warnings
        if decision.verdict != Verdict.ADD:
            item.target = decision.targets[0].id
            drafted_by = self.known.drafted_by
            item.needs = {drafted_by[target.id] for target in decision.targets if target.id in drafted_by}

    def _draft(
        self, item: Item, candidate: Candidate, place: Route, decision: Decision, evidence: list[str]
    ) -> list[VerifiedMemory]:
        """Adds the changes to the item. Returns the memory that the candidate becomes, then those that it retires."""
        if decision.verdict == Verdict.UPDATE:
            return [self._composer.update(item, decision.targets[0], candidate, evidence)]
        retired = decision.targets if decision.verdict == Verdict.SUPERSEDE else ()
        new = self._composer.new(candidate, place, evidence, retired)
        item.changes.append(change_to(new, Action.ADD))
        drafts = [new]
        for old in retired:
            drafts.append(self._drafter.supersede(item, old, new))
            remarks.warn_of_lifted_guard(item, old, new)
            remarks.warn_of_guidance(item, self.view, old)
        return drafts

    def _evidence(self, item: Item, proposal: Proposal, place: Route) -> list[str]:
        """Adds the traces to the item, and returns the ids that the memory cites."""
        candidate = proposal.candidate
        traces: list[Trace] = list(proposal.attached)
        if proposal.note and place.visibility != "public":
            traces.append(proposal.note)
            item.support = self._note(proposal.note).supporting(candidate.text)
        elif not traces:
            original = proposal.excerpt_of or (proposal.note.id if proposal.note else "")
            if candidate.support:
                trace = excerpt(candidate.support, candidate.origin, place.scope, proposal.trust, original)
            else:
                trace = excerpt([candidate.text], "statement", place.scope, Basis.STATEMENT)
            traces.append(trace)
            if proposal.trust in (Basis.NOTE, Basis.CHAT):
                item.support = Note(trace.record["text"]).supporting(candidate.text) if candidate.support else []
        # A proposer's wording need not be the note's, so its quotes are a surer guide than shared words.
        quoted = [(quote.line, quote.text) for quote in item.quotes if quote.line is not None]
        if quoted and (candidate.quotes or not item.support):
            item.support = quoted
        item.files = {(place.store, trace_path(trace.id)): trace.content for trace in traces}

        tree = DiskTree(place.store.path)
        cited = []
        for identifier in candidate.metadata.get("evidence_refs") or ():
            if is_trace_id(identifier) and trace_id(tree.read(trace_path(identifier)) or b"") == identifier:
                cited.append(identifier)
        return list(dict.fromkeys([*cited, *(trace.id for trace in traces)]))
