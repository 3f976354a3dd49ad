"""From proposals to a plan: gates, verdict, evidence and the exact files."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from engram import limits
from engram.approval import evidence, inbox, remarks
from engram.approval.anchors import TrackedFiles
from engram.approval.dependencies import check_dependencies
from engram.approval.drafting import Composer, id_for
from engram.approval.drafting_drafting import Drafter, change_to, describe
from engram.approval.neighbours import Neighbours
from engram.approval.plan import UNREVISED, Action, Item, Plan, Proposal, Revisions, Verdict
from engram.approval.proof import with_checked_quotes
from engram.approval.revising import revised
from engram.approval.routing import Route, is_for_personal_store, route
from engram.approval.screening import screen
from engram.approval.upstream import against_upstreams
from engram.approval.verdicts import Decision, conflict_refusal, decide, rivals_for_key
from engram.capture.sanitise import sanitise
from engram.errors import Refused
from engram.formats.candidate_candidate import Candidate
from engram.formats.frontmatter import Lifecycle, Scope
from engram.formats.layout import trace_path
from engram.formats.memory_keys import read_anchors
from engram.formats.memory_writer import tidy_markdown
from engram.formats.quote import Quote, Speaker, proof_of
from engram.formats.trace import Basis, Trace, is_trace_id, trace_id
from engram.git.location import personal_store
from engram.git.tree_tree import DiskTree
from engram.index.open_store import VerifiedMemory
from engram.language.verdict import compare
from engram.progress import tracked
from engram.recall.view import View

_SHOWN_OF_A_BLOCKED_TEXT = 400
_PRIVATE_NEIGHBOURS = 12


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
    items = list(earlier)
    proposals = revised(view, with_checked_quotes(view, proposals), revisions, len(items) + 1)
    rejections = inbox.Rejections(view) if view.open_stores else None
    kept_back = []
    for n, proposal in enumerate(proposals, len(items) + 1):
        if proposal.trust in (Basis.IMPORT, Basis.GUIDANCE):
            continue
        is_rejected = n in revisions.rejected or (rejections and rejections.reason_for(proposal.candidate.text))
        if is_rejected or is_for_personal_store(view, proposal.candidate):
            kept_back.append(proposal.candidate.text)
    planner = _Planner(view, known or Neighbours(view, within_batch), rejections, kept_back, revisions.unseen)
    for proposal in tracked(proposals, "Checking candidates", long_from=500):
        items.append(planner.plan(len(items) + 1, proposal, revisions))
    check_dependencies(items, planner.known)
    return Plan(items, today=view.today)


class _Planner:
    def __init__(
        self, view: View, known: Neighbours, rejections: inbox.Rejections | None, kept_back: Sequence[str], unseen: bool
    ) -> None:
        """`kept_back` has the texts of the batch that are private or rejected, which no evidence may give away."""
        self.view = view
        self._kept_back = kept_back
        self._unseen = unseen
        self._private_notes: dict[str, bool] = {}
        self.known = known
        self._files = TrackedFiles(view.workspace.store if view.workspace else None)
        self._drafter = Drafter(view)
        self._composer = Composer(self._drafter, known)
        self._rejections = rejections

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
            if not plain_add:
                decision = self._kept_private(proposal, candidate, place) or decision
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
        drafts = self._draft(item, candidate, place, decision, self._evidence(item, place, decision))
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

    def _kept_private(self, proposal: Proposal, candidate: Candidate, place: Route) -> Decision | None:
        """Gives a NOOP for a line of a note or chat that the person keeps private, unless it names a scope."""
        is_shared = proposal.waiting_at and proposal.waiting_at[1].startswith(inbox.SHARED)
        is_found = proposal.trust in (Basis.NOTE, Basis.CHAT) and not is_shared
        if not is_found or place.store.personal or candidate.scope.lower() in ("team", "public"):
            return None
        for entry in self.view.similar(personal_store(), candidate.text, _PRIVATE_NEIGHBOURS):
            if compare(entry.body.text, candidate.text).verdict == Verdict.NOOP:
                return Decision(Verdict.NOOP, "you keep it private", [entry])
        return None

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

    def _evidence(self, item: Item, place: Route, decision: Decision) -> list[str]:
        """Adds the traces to the item, and returns the ids that the memory cites."""
        assert item.proposal
        proposal, candidate = item.proposal, item.proposal.candidate
        if proposal.whole_note and not self._may_be_whole(proposal, place):
            proposal = item.proposal = proposal._replace(whole_note=False)
        traces: list[Trace] = []
        if proposal.attached or proposal.batch_trace:
            traces = [proposal.batch_trace] if proposal.batch_trace else list(proposal.attached)
        elif proposal.trust in (Basis.IMPORT, Basis.GUIDANCE):
            if candidate.support:
                traces = [evidence.excerpt(candidate.support, candidate.origin, place.scope, proposal.trust)]
        elif proposal.whole_note and proposal.note:
            traces = [proposal.note]
            quoted = [(quote.line, quote.text) for quote in item.quotes if quote.line and candidate.quotes]
            item.support = quoted or evidence.note_in(proposal.note).supporting(candidate.text)
        else:
            traces = self._excerpt(item, proposal, place, decision)
        traces = traces or [evidence.excerpt([candidate.text], "statement", place.scope, Basis.STATEMENT)]
        item.files = {(place.store, trace_path(trace.id)): trace.content for trace in traces}

        tree = DiskTree(place.store.path)
        cited = []
        for identifier in candidate.metadata.get("evidence_refs") or ():
            if is_trace_id(identifier) and trace_id(tree.read(trace_path(identifier)) or b"") == identifier:
                cited.append(identifier)
        return list(dict.fromkeys([*cited, *(trace.id for trace in traces)]))

    def _excerpt(self, item: Item, proposal: Proposal, place: Route, decision: Decision) -> list[Trace]:
        """Chooses the sentences that are committed with a memory, and returns their trace if there are any."""
        candidate = proposal.candidate
        supporting = evidence.supporting_quotes(proposal) if candidate.support else []
        room = evidence.MOST_CHAT_QUOTES if place.store.personal or not self._unseen else 0
        if decision.verdict == Verdict.UPDATE:
            room -= _count_chat_quotes(decision.targets[0])
        for quote in supporting:
            if not place.store.personal and self._gives_away(quote.text, candidate):
                continue
            # A note that was not read again may be an exported chat.
            is_unknown = self._unseen and not quote.speaker
            if is_unknown or evidence.is_from_chat(quote, proposal.trust):
                if room <= 0:
                    continue
                room -= 1
            item.excerpt.append(quote)
        if proposal.trust in (Basis.NOTE, Basis.CHAT) or supporting:
            item.support = [(quote.line or number, quote.text) for number, quote in enumerate(supporting, 1)]
        # What the rules took from a note is quoted by its lines, which may hold other sentences too.
        is_by_rules = item.quotes and not candidate.quotes and proposal.trust == Basis.NOTE
        if is_by_rules and item.excerpt and not evidence.is_committed(item, item.quotes[0]):
            item.quotes = list(item.excerpt)
        return [evidence.quoted_excerpt(proposal, item.excerpt, place.scope)] if item.excerpt else []

    def _gives_away(self, sentence: str, candidate: Candidate) -> bool:
        """Says whether a sentence holds something private or rejected that the candidate itself does not."""
        if not evidence.says_more(sentence, candidate.text, candidate.context):
            return False
        in_batch = any(evidence.repeats(sentence, other, candidate) for other in self._kept_back)
        return in_batch or self._is_private(sentence, candidate)

    def _may_be_whole(self, proposal: Proposal, place: Route) -> bool:
        """Says whether a note can be published whole: not to the public, and not if it holds private memory."""
        note = proposal.note
        if not note or place.visibility == "public":
            return False
        if place.store.personal:
            return True
        if self._unseen and evidence.is_exported_chat(note):
            return False
        if note.id not in self._private_notes:
            sentences = evidence.note_in(note).sentences if self.view.opened(personal_store()) else []
            nothing = Candidate(proposal.candidate.type, "")
            self._private_notes[note.id] = any(self._is_private(sentence, nothing) for _, sentence in sentences)
        return not self._private_notes[note.id]

    def _is_private(self, sentence: str, candidate: Candidate) -> bool:
        private = self.view.seen_by(None).similar(personal_store(), sentence, _PRIVATE_NEIGHBOURS)
        return any(evidence.repeats(sentence, entry.body.text, candidate) for entry in private)


def _count_chat_quotes(entry: VerifiedMemory) -> int:
    total = 0
    for identifier in entry.fields.get("evidence_refs", ()):
        with suppress(Refused):
            trace = inbox.read_trace(entry.store, identifier)
            if trace.record.get("trust") == Basis.CHAT:
                total += trace.record["text"].count("\n") + 1
            else:
                total += sum(speaker != Speaker.NOTE for _, speaker in trace.said_by())
    return total
