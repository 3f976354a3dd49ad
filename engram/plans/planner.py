"""From proposals to a plan: gates, verdict, evidence and the exact files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import count
from typing import Any

from engram import limits
from engram.errors import Refused
from engram.gates.paths import check_id, collision_key
from engram.index.open_store import VerifiedMemory
from engram.intake.sanitise import sanitise
from engram.language.verdict import compare
from engram.plans import inbox
from engram.plans.decision import Decision, conflict_refusal, decide, rivals_for_key
from engram.plans.dependencies import check_dependencies
from engram.plans.drafting import Drafter, change_to, describe
from engram.plans.evidence import Note, excerpt
from engram.plans.neighbours import Neighbours, split_notes
from engram.plans.plan import UNREVISED, Item, Plan, Proposal, Revisions
from engram.plans.revising import revised
from engram.plans.routing import Route, route
from engram.plans.screening import screen
from engram.progress import tracked
from engram.recall.view import View, describe_bad_file
from engram.records.body import Body, title_for
from engram.records.candidate import LIST_KEYS, WORD_KEYS, Candidate
from engram.records.memory import make_id
from engram.records.memory_keys import read_lines
from engram.records.memory_writer import render_memory, tidy_markdown
from engram.records.policy import TEAM_SOURCE
from engram.records.quote import Quote, proof_of
from engram.records.trace import Trace, is_trace_id, trace_id, trace_path
from engram.store.tree import DiskTree

_SHOWN_OF_A_BLOCKED_TEXT = 400
_UPDATABLE = ("key", "level", "review_after", "valid_until", "source_files", "source_hashes", *WORD_KEYS)


def plan_proposals(
    view: View,
    proposals: Sequence[Proposal],
    revisions: Revisions = UNREVISED,
    known: Neighbours | None = None,
    earlier: Sequence[Item] = (),
) -> Plan:
    """`earlier` are items already planned, whose drafts `known` holds."""
    if len(proposals) > limits.BATCH_CANDIDATES:
        raise Refused(f"A batch holds at most {limits.BATCH_CANDIDATES:,} candidates. Split it.")
    # The entries of one guidance file or corpus are meant to stand side by side.
    within_batch = not any(proposal.trust in ("guidance", "import") for proposal in proposals)
    planner = _Planner(view, known or Neighbours(view, within_batch))
    proposals = revised(view, proposals, revisions, len(earlier) + 1)
    numbered = enumerate(tracked(proposals, "Checking candidates", long_from=500), len(earlier) + 1)
    items = [*earlier, *(planner.plan(n, proposal, revisions) for n, proposal in numbered)]
    check_dependencies(items, planner.known)
    return Plan(items, today=view.today)


class _Planner:
    def __init__(self, view: View, known: Neighbours) -> None:
        self.view = view
        self.known = known
        self._drafter = Drafter(view)
        self._rejections = inbox.Rejections(view)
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
        verbatim = proposal.trust == "import"
        screen(proposal, plain_add)
        candidate = proposal.candidate
        candidate = replace(
            candidate,
            text=candidate.text.replace("\r\n", "\n").strip() if verbatim else tidy_markdown(candidate.text),
            depends_on=candidate.depends_on if verbatim else self._prerequisites(candidate),
        )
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
        if verbatim:
            decision = self._decide_import(candidate, place)
        else:
            decision = decide(self.view, self.known, candidate, place, plain_add)
        if decision.verdict == "CONFLICT":
            raise conflict_refusal(self.view, item, candidate, place, decision)
        item.verdict, item.reason, item.hints = decision.verdict, decision.reason, list(decision.hints)
        item.nearest, item.identical = list(decision.nearest), decision.identical
        if decision.verdict != "ADD":
            item.target = decision.targets[0].id
            item.needs = {self.known.drafted_by[e.id] for e in decision.targets if e.id in self.known.drafted_by}
        elif decision.targets:
            item.warnings.append(f"It is saved without its key, which {decision.targets[0].id} holds.")
            candidate = replace(candidate, key="")
        if decision.verdict == "NOOP":
            describe(item, decision.targets[0]).text = candidate.text
            item.details = {}
            return
        if reason := self._rejections.reason_for(candidate.text):
            item.warnings.append(f"This text was rejected before: {reason}")

        evidence = self._evidence(item, proposal, place)
        if decision.verdict == "UPDATE":
            drafts = [self._update(item, decision.targets[0], candidate, evidence)]
        else:
            retired = decision.targets if decision.verdict == "SUPERSEDE" else ()
            new = self._new(candidate, place, evidence, retired)
            item.changes.append(change_to(new, "add"))
            drafts = [new, *(self._drafter.supersede(item, old, new) for old in retired)]
        describe(item, drafts[0])
        for draft in drafts:
            self.known.put(draft, item.n, comparable=not verbatim)

    def _prerequisites(self, candidate: Candidate) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.known.require_active(name, "DEPENDS_ON").id for name in candidate.depends_on))

    def _decide_import(self, candidate: Candidate, place: Route) -> Decision:
        identifier = _id_for(candidate, place)
        if (present := self.known.get(identifier)) and present.body.text == candidate.text:
            return Decision("NOOP", "it is already there", [present])
        active = candidate.metadata.get("lifecycle", "active") == "active"
        if holders := rivals_for_key(self.view, self.known, candidate.key * active, place.source):
            return Decision("CONFLICT", f"{holders[0].id} holds the key `{candidate.key}`", holders)
        return Decision("ADD", "it is imported")

    def _evidence(self, item: Item, proposal: Proposal, place: Route) -> list[str]:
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
                trace = excerpt([candidate.text], "statement", place.scope, "statement")
            traces.append(trace)
            if proposal.trust not in ("statement", "import", "guidance"):
                item.support = Note(trace.record["text"]).supporting(candidate.text) if candidate.support else []
        item.files = {(place.store, trace_path(trace.id)): trace.content for trace in traces}
        cited = candidate.metadata.get("evidence_refs") or ()
        tree = DiskTree(place.store.path)
        kept = [t for t in cited if is_trace_id(t) and trace_id(tree.read(trace_path(t)) or b"") == t]
        return list(dict.fromkeys([*kept, *(trace.id for trace in traces)]))

    def _new(
        self, candidate: Candidate, place: Route, evidence: list[str], retired: Sequence[VerifiedMemory]
    ) -> VerifiedMemory:
        body = Body(" ".join(candidate.title.split()) or title_for(candidate.text), candidate.text, candidate.context)
        fixed = {
            "schema_version": 3,
            "id": self._free_id(candidate, place),
            "type": candidate.type,
            "scope": place.scope,
            "visibility": place.visibility,
            "source": place.source,
            "project": place.project,
        }
        today = self.view.today
        fields = {**fixed, "tags": list(candidate.tags), "confidence": "high", "lifecycle": "active", "revision": 1}
        fields |= {"created": today, "updated": today, "evidence_refs": [], "depends_on": list(candidate.depends_on)}
        # A workspace file never names a personal memory.
        linked = [old for old in retired if old.store == place.store]
        inherited = {"key": linked[0].fields.get("key"), "supersedes": [old.id for old in linked]} if linked else {}
        fields |= inherited | self._stated(candidate) | fixed | {"evidence_refs": evidence}
        content = render_memory({key: value for key, value in fields.items() if value is not None}, body)
        entry = self._drafter.entry(place.store, content)
        if entry.body.text != body.text:
            raise Refused("schema: its headings would not read back as written. Reword its first line.")
        return entry

    def _stated(self, candidate: Candidate) -> dict[str, Any]:
        own = {"key": candidate.key, "level": candidate.level.lower(), "applies_to": list(candidate.applies_to)}
        own |= candidate.optional_keys()
        stated = {key: value for key, value in (candidate.metadata | own).items() if value not in (None, "", [])}
        files = stated.get("source_files")
        if isinstance(files, list) and not stated.get("source_hashes"):
            stated["source_hashes"] = self._drafter.source_hashes(files)
        return stated

    def _free_id(self, candidate: Candidate, place: Route) -> str:
        view = self.view
        # A reader who only previews for someone else learns nothing of a source that it cannot read.
        if view.actor not in (None, place.proposer) and not view.may_read(place.store, place.source, place.visibility):
            return _id_for(candidate, place)
        everything = view.seen_by(None)
        for attempt in count():
            identifier = _id_for(candidate, place, attempt)
            check_id(identifier)
            taken = list(everything.rows("folded_id = ?", collision_key(identifier)))
            for opened, row in taken:
                if row["status"] != "ok" and opened.store == place.store:
                    raise Refused(f"hash integrity: {describe_bad_file(opened, row)}. See `engram verify`.")
            destination = self.view.opened(place.store)
            # The same words may be another project's private memory.
            elsewhere = destination and destination.select("folded_id = ?", [collision_key(identifier)])
            if not (taken or elsewhere or self.known.is_drafted(identifier)):
                break
            if candidate.id:
                raise Refused(f"path safety: the id {identifier} is taken, in this or another letter case. Change it.")
        return identifier

    def _update(self, item: Item, old: VerifiedMemory, candidate: Candidate, evidence: list[str]) -> VerifiedMemory:
        if candidate.has_guard and old.fields["type"] != "rule":
            raise Refused(f"schema: only a rule can guard, and {old.id} is not one. Use SUPERSEDES: {old.id}")
        statement, notes = split_notes(old.body.text)
        verdict = compare(statement, candidate.text).verdict
        if compare(old.body.text, candidate.text).verdict == "UPDATE":
            text = candidate.text
        elif verdict in ("NOOP", "UPDATE"):
            text = (statement if verdict == "NOOP" else candidate.text) + notes
        else:
            text = f"{statement}\n\n{candidate.text}{notes}"
            if verdict == "SUPERSEDE":
                item.warnings.append(f"An update keeps the old text. To replace it, use SUPERSEDES: {old.id}")
        stated = {key: value for key, value in self._stated(candidate).items() if key in _UPDATABLE}
        for key, added in (
            ("evidence_refs", evidence),
            ("tags", candidate.tags),
            ("depends_on", candidate.depends_on),
            ("applies_to", candidate.applies_to),
            *((key, getattr(candidate, key)) for key in LIST_KEYS),
        ):
            present = read_lines(old.fields.get(key))
            if set(added) - set(present):
                stated[key] = list(dict.fromkeys([*present, *added]))
        title = title_for(text) if old.body.title == title_for(old.body.text) else old.body.title
        context = " ".join(dict.fromkeys(filter(None, (old.body.context, candidate.context))))
        new = self._drafter.revised(old, stated, Body(title, text, context))
        item.old_text = old.body.text
        item.changes.append(change_to(new, "update", old.path))
        return new


def _id_for(candidate: Candidate, place: Route, attempt: int = 0) -> str:
    # Ids differ between sources, or a collision would tell a reader what a hidden memory says.
    salt = "" if place.source == TEAM_SOURCE else f"\0{place.source}"
    return candidate.id or make_id(candidate.title or title_for(candidate.text), candidate.text + salt + "\n" * attempt)
