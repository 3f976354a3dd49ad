"""From proposals to a plan: gates, verdict, evidence and the exact files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache, lru_cache
from pathlib import Path

from engram import limits
from engram.agent_shell import in_agent_shell
from engram.approval import evidence, inbox
from engram.approval.drafting import Drafter, MemoryBuilder, TrackedFiles, change_to, described, id_for
from engram.approval.evidence import without_sentences, words_in
from engram.approval.inbox import read_trace
from engram.approval.plan import UNREVISED, Revisions, Route, Verdict, is_for_personal_store, route
from engram.approval.results import Action, Item, Plan, Proposal
from engram.approval.verdicts import (
    Decision,
    Neighbours,
    against_upstreams,
    decide,
    in_conflict,
    rivals_for_key,
    with_dependencies_checked,
)
from engram.capture.quotes import QuoteSource, SourceLine, best
from engram.capture.sanitise import sanitise
from engram.errors import Refused
from engram.formats.candidate import LIST_KEYS, Candidate, Quote, Speaker, proof_of
from engram.formats.layout import trace_path
from engram.formats.memory import Lifecycle, MemoryType, Scope
from engram.formats.memory_keys import GuardAction, Load, parse_anchor, read_anchors, read_follows, read_lines
from engram.formats.trace import Basis, Trace, is_trace_id, trace_id
from engram.formats.writing import tidy_markdown
from engram.gates.content import check_size, check_text, strings_in
from engram.gates.paths import is_inside
from engram.git.location import personal_store
from engram.git.tree import DiskTree
from engram.guards.guard import Guard
from engram.index.database import VerifiedMemory
from engram.language.classify import TextClass, classify
from engram.language.verdict import compare
from engram.progress import tracked
from engram.recall.project_files import CheckedOutFiles
from engram.recall.view import View
from engram.text import count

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
    return Plan(with_dependencies_checked(items, planner.known), today=view.today)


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
        self._composer = MemoryBuilder(self._drafter, known)
        self._rejections = rejections

    def plan(self, n: int, proposal: Proposal, revisions: Revisions) -> Item:
        candidate = proposal.candidate
        item = Item(n, candidate.type, candidate.text, proposal=proposal, rejected=n in revisions.rejected)
        plain_add = n in revisions.plain_adds or candidate.verdict.lower() == "add"
        # A step that refuses leaves `item` as the steps before it made it, and the blocked item shows that much.
        try:
            screen(proposal, plain_add)
            candidate = self._tidied(proposal)
            place = route(self.view, candidate, proposal.proposer)
            item = self._routed(item, proposal, candidate, place)
            if item.rejected:
                return _with_place(item, place)

            candidate = self._with_sound_anchors(item, proposal, candidate)
            decision = self._decide(proposal, candidate, place, plain_add)
            if decision.verdict != Verdict.NOOP and (held := self._held_if_rejected(item, proposal, place, plain_add)):
                return held
            if decision.verdict == Verdict.CONFLICT:
                return in_conflict(self.view, item, candidate, place, decision)
            item = self._with_decision(item, decision)
            if decision.verdict == Verdict.NOOP:
                return replace(described(item, decision.targets[0]), text=candidate.text, details={})
            if decision.verdict == Verdict.ADD and decision.targets:
                item.warnings.append(f"It is saved without its key, which {decision.targets[0].id} holds.")
                candidate = replace(candidate, key="")

            # An import stays as it was, and memory for every project cannot rest on this one's files.
            if proposal.trust != Basis.IMPORT and place.scope != Scope.GLOBAL:
                candidate = self._with_named_paths(candidate)
            item, cited = self._with_evidence(item, place, decision)
            drafts = self._draft(item, candidate, place, decision, cited)
        except Refused as error:
            text = proposal.candidate.text[: limits.MEMORY_BYTES].encode(errors="replace").decode()
            shown = sanitise(text).text[:_SHOWN_OF_A_BLOCKED_TEXT]
            return replace(item, blocked=str(error), text=shown, changes=[], files={})

        # What `learn` found stands side by side: "run the tests first" does not replace "run the linter first".
        comparable = proposal.trust != Basis.IMPORT and proposal.said_in is None
        for draft in drafts:
            self.known.put(draft, n, comparable)
        if decision.verdict != Verdict.ADD:
            item = replace(item, old_text=decision.targets[0].body.text)
        return described(item, drafts[0])

    def _routed(self, item: Item, proposal: Proposal, candidate: Candidate, place: Route) -> Item:
        """Returns the item with its store, its quotes and what they prove."""
        # Pinned down, so that it goes to the same place if it has to wait.
        routed = replace(proposal.candidate, source=place.source, scope=place.scope)
        quotes = list(proposal.quotes or map(Quote, candidate.quotes))
        # What `learn` took from guidance alone rests on the passage that it follows.
        follows_guidance = proposal.said_in == 0 and bool(candidate.follows)
        wants_proof = quotes or (not follows_guidance and (proposal.quotes is not None or proposal.waiting_at))
        return replace(
            item,
            store=place.store,
            proposal=replace(proposal, candidate=routed, proposer=place.proposer),
            quotes=[] if self._hides_words(proposal) else quotes,
            proof=proof_of(quotes) if wants_proof else None,
        )

    def _decide(self, proposal: Proposal, candidate: Candidate, place: Route, plain_add: bool) -> Decision:
        if proposal.trust == Basis.IMPORT:
            return self._decide_import(candidate, place)
        decision = decide(self.view, self.known, candidate, place, plain_add)
        decision = against_upstreams(self.view, candidate, place, decision, plain_add)
        if plain_add:
            return decision
        return self._kept_private(proposal, candidate, place) or decision

    def _hides_words(self, proposal: Proposal) -> bool:
        """Says whether a proposal quotes chats that its reader, an agent, had no part in."""
        return bool(proposal.said_in) and (self.view.actor is not None or in_agent_shell())

    def _held_if_rejected(self, item: Item, proposal: Proposal, place: Route, plain_add: bool) -> Item | None:
        """Returns the item as a NOOP if the person rejected its text, and does not ask for it now. Otherwise None."""
        reason = self._rejections and self._rejections.reason_for(proposal.candidate.text)
        if not reason:
            return None
        # What waits already, such as a colleague's shared candidate, is for the person to settle.
        is_typed = proposal.trust == Basis.STATEMENT and proposal.credit == ""
        if plain_add or is_typed or proposal.first_wording or proposal.waiting_at:
            item.warnings.append(f"This text was rejected before: {reason}")
            return None
        held = replace(item, verdict=Verdict.NOOP, reason=f"you declined it before: {reason}", rejected_before=True)
        return _with_place(held, place)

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

    def _with_decision(self, item: Item, decision: Decision) -> Item:
        targets = () if decision.verdict == Verdict.ADD else decision.targets
        drafted_by = self.known.drafted_by
        return replace(
            item,
            verdict=decision.verdict,
            reason=decision.reason,
            identical=decision.identical,
            hints=list(decision.hints),
            nearest=list(decision.nearest),
            warnings=[*item.warnings, *decision.warnings],
            target=targets[0].id if targets else None,
            needs={drafted_by[target.id] for target in targets if target.id in drafted_by},
        )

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
            warn_of_lifted_guard(item, old, new)
            warn_of_guidance(item, self.view, old)
        return drafts

    def _with_evidence(self, item: Item, place: Route, decision: Decision) -> tuple[Item, list[str]]:
        """Returns the item with its traces, and the ids that the memory cites."""
        assert item.proposal
        proposal, candidate = item.proposal, item.proposal.candidate
        if proposal.whole_note and not self._may_be_whole(proposal, place):
            proposal = replace(proposal, whole_note=False)
            item = replace(item, proposal=proposal)
        traces: list[Trace] = []
        if proposal.attached or proposal.batch_trace:
            traces = [proposal.batch_trace] if proposal.batch_trace else list(proposal.attached)
        elif proposal.trust in (Basis.IMPORT, Basis.GUIDANCE):
            if candidate.support:
                traces = [evidence.excerpt(candidate.support, candidate.origin, place.scope, proposal.trust)]
        elif proposal.whole_note and proposal.note:
            traces = [proposal.note]
            quoted = [(quote.line, quote.text) for quote in item.quotes if quote.line and candidate.quotes]
            item = replace(item, support=quoted or evidence.note_in(proposal.note).supporting(candidate.text))
        elif not self._hides_words(proposal):
            item = self._with_excerpt(item, proposal, place, decision)
            traces = [evidence.quoted_excerpt(proposal, item.excerpt, place.scope)] if item.excerpt else []
        traces = traces or [evidence.excerpt([candidate.text], "statement", place.scope, Basis.STATEMENT)]
        item.files.update({(place.store, trace_path(trace.id)): trace.content for trace in traces})

        tree = DiskTree(place.store.path)
        cited = []
        for identifier in candidate.metadata.get("evidence_refs") or ():
            if is_trace_id(identifier) and trace_id(tree.read(trace_path(identifier)) or b"") == identifier:
                cited.append(identifier)
        return item, list(dict.fromkeys([*cited, *(trace.id for trace in traces)]))

    def _with_excerpt(self, item: Item, proposal: Proposal, place: Route, decision: Decision) -> Item:
        """Returns the item with the sentences that are committed with its memory."""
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
            support = [(quote.line or number, quote.text) for number, quote in enumerate(supporting, 1)]
            item = replace(item, support=support)
        # What the rules took from a note is quoted by its lines, which may hold other sentences too.
        is_by_rules = item.quotes and not candidate.quotes and proposal.trust == Basis.NOTE
        if is_by_rules and item.excerpt and not evidence.is_committed(item, item.quotes[0]):
            return replace(item, quotes=list(item.excerpt))
        return item

    def _gives_away(self, sentence: str, candidate: Candidate) -> bool:
        """Says whether a sentence holds something private or rejected that the candidate itself does not."""
        if not evidence.adds_words(sentence, candidate.text, candidate.context):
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


def _with_place(item: Item, place: Route) -> Item:
    return replace(item, scope=place.scope, visibility=place.visibility, source=place.source)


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


# The proposals of a plan, with what a person changed in them while reviewing it.


def revised(view: View, proposals: Sequence[Proposal], revisions: Revisions, first: int) -> list[Proposal]:
    """Returns the proposals with their edits, and the evidence that was chosen. `first` is the first one's number."""
    edited = []
    partly_private, cut = set(), set()
    for n, proposal in enumerate(proposals, first):
        edit = revisions.edits.get(n)
        if edit is not None:
            if _words_taken_out(proposal.candidate, edit):
                cut.add(proposal.excerpt_of)
            proposal = replace(_edited(proposal, edit), first_wording=proposal.candidate.text)
        if proposal.excerpt_of and is_for_personal_store(view, proposal.candidate):
            partly_private.add(proposal.excerpt_of)
        edited.append(proposal)

    takes_all = not (revisions.edits or revisions.rejected or revisions.partial)
    result = []
    for proposal in edited:
        is_private = proposal.partly_private or proposal.excerpt_of in partly_private
        whole = proposal.whole_note or (revisions.whole_notes and bool(proposal.queued_at))
        whole = whole and proposal.trust == Basis.NOTE and not revisions.excerpt and proposal.excerpt_of not in cut
        # A note is published whole only if no part of it is meant to stay with the person.
        if whole and is_private:
            whole = is_for_personal_store(view, proposal.candidate)
        batch_trace = proposal.batch_trace if takes_all else None
        result.append(replace(proposal, whole_note=whole, partly_private=is_private, batch_trace=batch_trace))
    return result


def _words_taken_out(old: Candidate, new: Candidate) -> set[str]:
    def words(candidate: Candidate) -> set[str]:
        return words_in(candidate.text, candidate.context, candidate.key, *candidate.tags, *candidate.triggers)

    return words(old) - words(new)


def _edited(proposal: Proposal, edit: Candidate) -> Proposal:
    """Puts the edit in the candidate's place, without the evidence that the person dropped or took words out of."""
    old = proposal.candidate
    taken_out = _words_taken_out(old, edit)
    checked = dict(zip(old.quotes, proposal.quotes or map(Quote, old.quotes), strict=False))
    dropped = [quote.text for words, quote in checked.items() if words not in edit.quotes]

    def is_withheld(sentence: str) -> bool:
        words = words_in(sentence)
        # A shortened quote would be widened to its sentence again.
        return bool(words & taken_out) or any(words <= words_in(other) for other in dropped)

    quotes = tuple(checked.get(words, Quote(words)) for words in edit.quotes)
    edit = without_sentences(replace(edit, support=old.support), quotes, is_withheld)
    if old.quotes and proposal.quotes is not None:
        proposal = replace(proposal, quotes=quotes)
    if proposal.trust == Basis.IMPORT or taken_out:
        proposal = replace(proposal, attached=())
    if proposal.trust in (Basis.IMPORT, Basis.GUIDANCE) and edit.support != old.support:
        edit = replace(edit, support=())
    # An imported id is often made of the text.
    if words_in(edit.id) & taken_out:
        edit = replace(edit, id="")
    return replace(proposal, candidate=edit)


# The gates on what a candidate says, before it is compared with anything.


def screen(proposal: Proposal, plain_add: bool) -> None:
    """Refuses what may not be memory. `plain_add` means that a person has overruled the classifier."""
    candidate = proposal.candidate
    check_size(candidate.text)
    if not candidate.text.strip():
        raise Refused("schema: the text is empty.")
    line = candidate.line or 1
    mark = re.search(r"\[(REDACTED|REMOVED):([\w-]+)\]", f"{candidate.text} {candidate.context}")
    if mark:
        gate = "secret" if mark[1] == "REDACTED" else "prompt injection"
        raise Refused(f"{gate} ({mark[2]}), line {line}: it was taken out of the note. Reword the candidate.")
    check_text(candidate.text, line)
    labels = [candidate.context, candidate.title, candidate.key, candidate.id, candidate.scope, candidate.source]
    names = [candidate.update, candidate.supersedes, candidate.level, candidate.depends_on, candidate.unrelated]
    lists = [candidate.tags, candidate.applies_to, candidate.quotes, list(candidate.optional_keys().values())]
    for text in strings_in([labels, names, lists, candidate.metadata]):
        check_text(text, line)
    if proposal.trust != Basis.IMPORT:
        _check_optional_keys(candidate)
    Guard(candidate.metadata | candidate.optional_keys()).check(is_whole=not candidate.update)
    if candidate.verdict.lower() not in ("", "add"):
        raise Refused("schema: VERDICT can only be `add`.")
    # A corpus or a guidance file is already someone's idea of what lasts.
    if proposal.trust not in (Basis.IMPORT, Basis.GUIDANCE):
        kind = classify(candidate.text)
        if kind.name == TextClass.FORBIDDEN or not (kind.is_memory or plain_add):
            remedy = (
                "Keep the lasting part." if kind.name == TextClass.FORBIDDEN else "If it lasts, add `| VERDICT: add`."
            )
            raise Refused(f"{kind.name} ({kind.rule}), line {line}: this is not lasting memory. {remedy}")


def _check_optional_keys(candidate: Candidate) -> None:
    """Refuses a value that a reader would ignore, since its proposer would believe that it acts."""
    if candidate.load not in ("", *Load):
        raise Refused("schema: LOAD must be `always` or `matched`.")
    if candidate.guard_action not in ("", *GuardAction):
        raise Refused("schema: GUARD_ACTION must be `remind` or `block`.")
    for name in (*LIST_KEYS, "quotes"):
        if read_lines(getattr(candidate, name)) != tuple(getattr(candidate, name)):
            raise Refused(f"schema: each entry of `{name}` must be one line of text.")
    if not all(map(parse_anchor, candidate.anchors)):
        raise Refused("path safety: an ANCHOR leaves the project. Give its path from the project's top, with no `..`.")
    if candidate.follows and not read_follows({"follows": candidate.follows}):
        raise Refused("schema: `follows` must be PATH#hash, with a path in the project.")
    if not all(map(is_inside, candidate.guard_paths)):
        raise Refused("path safety: a GUARD_PATH leaves the project. Use relative paths with no `..`.")
    if candidate.has_guard and candidate.type != MemoryType.RULE:
        raise Refused("schema: only a rule can guard. Make its TYPE `rule`, or drop the guard.")
    if candidate.guard_action and not (candidate.has_guard or candidate.update):
        raise Refused("schema: GUARD_ACTION needs a GUARD_COMMAND or another guard to act on.")


# Checking the quotes of candidates that have waited, when a person reviews them.

# The newest, of those that the hosts still keep.
_CHATS_SEARCHED = 100


def with_checked_quotes(view: View, proposals: Sequence[Proposal]) -> list[Proposal]:
    """Looks for each waiting candidate's quotes in its note or, if it has none, in the project's earlier chats.

    Only what was queued on this machine is checked, and only for the person. An actor that could learn the result
    could probe other chats, and so could anyone who can push a shared candidate.
    """
    checked = list(proposals)
    waiting = [place for place, proposal in enumerate(proposals) if proposal.queued_at and proposal.quotes is None]
    if not waiting or view.actor is not None:
        return checked
    # The readers of notes and chats are slow to import.
    from engram.approval.from_notes import NoteQuotes
    from engram.capture.chats.turns import read_time

    quotes_in = cache(NoteQuotes)
    from_chats = []
    for place in waiting:
        proposal = proposals[place]
        note = _note_of(view, proposal)
        if note:
            checked[place] = replace(proposal, note=note, quotes=quotes_in(note).of(proposal.candidate))
        else:
            from_chats.append(place)

    turns = _turns_holding(view, frozenset(words for place in from_chats for words in _words_of(proposals[place])))
    for place in from_chats:
        queued = read_time(proposals[place].queued_at)
        earlier = [source for time, source in turns if queued and time <= queued]
        checked[place] = _found_in_chats(proposals[place], earlier)
    return checked


def _words_of(proposal: Proposal) -> tuple[str, ...]:
    """Returns what to look for. What the rules took from a chat rests on the sentences that it was taken from."""
    candidate = proposal.candidate
    return candidate.quotes or (candidate.support if proposal.trust == Basis.CHAT else ())


def _note_of(view: View, proposal: Proposal) -> Trace | None:
    if proposal.note or not proposal.excerpt_of:
        return proposal.note
    for opened in view.open_stores:
        with suppress(Refused):
            return read_trace(opened.store, proposal.excerpt_of)
    return None


def _found_in_chats(proposal: Proposal, turns: Sequence[QuoteSource]) -> Proposal:
    quotes = tuple(best(turn.find(words) for turn in turns) or Quote(words) for words in _words_of(proposal))
    found = [quote for quote in quotes if quote.found]
    if not found or proposal.candidate.support:
        return replace(proposal, quotes=quotes)
    support = tuple(dict.fromkeys(quote.text for quote in found))
    origin = ", ".join(dict.fromkeys(quote.origin for quote in found))
    candidate = replace(proposal.candidate, support=support, origin=origin)
    return replace(proposal, candidate=candidate, quotes=quotes, trust=Basis.CHAT)


def _turns_holding(view: View, quotes: frozenset[str]) -> list[tuple[datetime, QuoteSource]]:
    """Returns the turns in which a quote may be, the latest first."""
    from engram.capture.chats.transcripts import find_chats

    if not quotes or not view.workspace:
        return []
    turns = []
    for path in find_chats(Path(view.workspace.store.project), _CHATS_SEARCHED):
        # A chat that cannot be read proves nothing.
        with suppress(Refused, OSError):
            status = path.stat()
            turns += _turns_of_chat(path, (status.st_mtime_ns, status.st_size), quotes)
    return sorted(turns, key=lambda turn: turn[0], reverse=True)


# A plan is built again after each answer, and the chats are read only once.
@lru_cache(maxsize=_CHATS_SEARCHED)
def _turns_of_chat(path: Path, version: tuple[int, int], quotes: frozenset[str]) -> list[tuple[datetime, QuoteSource]]:
    from engram.capture.quote_sources import turns_that_may_hold

    return list(turns_that_may_hold(path, quotes))


# What a person should know about a plan's effects, beyond the text that they sign.

_NAMED_FILES = 3


def with_guard_described(item: Item, files: TrackedFiles) -> Item:
    """Returns the item with what its guard will stop, and how many of today's files hold the guarded text."""
    guard = Guard(item.details)
    if not guard or item.type != MemoryType.RULE or not item.writes:
        return item
    lines = guard.describe()
    for text in guard.texts:
        paths = list(filter(guard.watches, files.holding(text)))
        named = ", ".join(paths[:_NAMED_FILES]) + (", …" if len(paths) > _NAMED_FILES else "")
        holders = f"{count(len(paths), 'file')} already {'holds' if len(paths) == 1 else 'hold'}"
        lines.append(f"{holders} `{text}`" + (f": {named}" if paths else "."))
    return replace(item, guard=lines)


def warn_of_lifted_guard(item: Item, old: VerifiedMemory, new: VerifiedMemory) -> None:
    """Warns if the memory that is superseded stops something that its successor does not."""
    before, after = Guard(old.fields), Guard(new.fields)
    if before and old.fields["type"] == MemoryType.RULE and before.describe() != after.describe():
        item.warnings.append(f"This lifts the guard of {old.id}: {' '.join(before.describe())}")


def warn_of_guidance(item: Item, view: View, old: VerifiedMemory) -> None:
    """Names the line of a guidance file that would go on saying what a superseded memory said."""
    path = _guidance_behind(old)
    data = CheckedOutFiles(view.workspace.store.project).read_guidance(path) if path and view.workspace else None
    if not data:
        return
    texts = data.decode("utf-8-sig", errors="replace").split("\n")
    guidance = QuoteSource(path, (SourceLine(number, Speaker.NOTE, text) for number, text in enumerate(texts, 1)))
    # A memory may join a lead-in to its item, and a short line may stand in many places.
    longest_line = max(old.body.text.split("\n"), key=len).lstrip("-*+ ")
    for words in (old.body.text, longest_line):
        quote = guidance.find(words)
        if quote.found:
            item.warnings.append(
                f"{path}, line {quote.line} still says what {old.id} said. Change it too, or agents will read both."
            )
            return


def _guidance_behind(memory: VerifiedMemory) -> str:
    """Names the guidance file that a memory was taken from, if any. Without `follows`, its evidence says."""
    follows = read_follows(memory.fields)
    if follows:
        return follows.path
    for trace in memory.fields.get("evidence_refs", ()):
        with suppress(Refused):
            record = read_trace(memory.store, trace).record
            if record.get("trust") == Basis.GUIDANCE:
                return str(record["source"])
    return ""
