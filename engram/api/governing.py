"""Proposing, promoting and settling conflicts, as actors of the policy."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

from engram.api.approving import Approving
from engram.approval.consent import Consent, Grant, carry_out
from engram.changes import lifecycle
from engram.errors import Refused
from engram.gates.content import check_text
from engram.language.classify import classify
from engram.plans import inbox
from engram.plans.drafting import Drafter
from engram.plans.neighbours import Neighbours
from engram.plans.plan import Item, Plan, Proposal
from engram.plans.planner import plan_proposals
from engram.recall import conflicts
from engram.recall.view import Library, pick_id
from engram.records.candidate import Candidate
from engram.records.policy import TEAM_SOURCE, VISIBILITIES
from engram.store.files import write_files
from engram.text import content_hash
from engram.trust import access

_CLASS_TYPES = {"procedure": "skill", "team_policy": "rule", "stable_fact": "knowledge"}
_CLASS_SOURCES = {"procedure": "procedure-library", "team_policy": "governance", "stable_fact": TEAM_SOURCE}


class Promotion(NamedTuple):
    decision: str
    dry_run: bool
    id: str | None
    supersedes: str | None
    conflict_id: str | None
    candidate_id: str
    plan: Plan


class Governing(Approving):
    @staticmethod
    def classify(text: str) -> dict[str, Any]:
        """The class of a text, the rule that fired, and the source where such text belongs."""
        kind = classify(text)
        return {
            "class": kind.name,
            "rule": kind.rule,
            "is_memory": kind.is_memory,
            "type": kind.memory_type or None,
            "writeback_target": _CLASS_SOURCES.get(kind.name),
            "dry_run": True,
        }

    def propose(
        self,
        key: str,
        content: str,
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
    ) -> dict[str, Any]:
        """Checks a candidate and, with `apply`, writes it to the inbox. It never writes memory."""
        if class_name is not None and class_name not in _CLASS_TYPES:
            raise Refused(f"The class must be one of {', '.join(_CLASS_TYPES)}: the others are not memory.")
        if scope not in (None, *VISIBILITIES):
            raise Refused("The scope must be private, team or public.")
        actor = actor or ("agent" if share else "assistant")
        visibility = scope or (None if source else "team" if share else "private")
        if not self._workspace and (visibility == "private" or everywhere):
            self._ensure_personal_store()
        class_name = class_name or classify(content).name
        candidate = Candidate(
            type=_CLASS_TYPES.get(class_name, "knowledge"),
            text=content,
            key=key.strip(),
            source=source or "",
            scope="global" if everywhere else "",
            update=update or "",
            supersedes=supersedes or "",
            metadata={k: v for k, v in (("visibility", visibility), ("confidence", confidence)) if v is not None},
        )

        def read(library: Library) -> dict[str, Any]:
            [item] = plan_proposals(library, [Proposal(candidate, actor)]).candidates
            if item.blocked and not item.conflict:
                raise Refused(item.blocked)
            target = item.proposal.candidate.source if item.proposal else ""
            if owner is not None and owner != library.source(target).owner:
                raise Refused(
                    f"policy: {target} is owned by {library.source(target).owner}, not {owner}. Correct --owner."
                )
            identity = json.dumps([candidate.to_json(), actor, library.project_ids[0]], sort_keys=True)
            identifier = f"cand-{content_hash(identity)[:12]}"
            if apply:
                inbox.enqueue(library, item, identifier=identifier, share=share)
            return {
                "candidate_id": identifier,
                "dry_run": not apply,
                "class": class_name,
                "writeback_target": target,
                "source": target,
                "owner": library.source(target).owner,
                "visibility": library.source(target).visibility,
                "actor": actor,
                "verdict": "CONFLICT" if item.conflict else item.verdict,
                "target": item.target,
                "warnings": item.warnings,
            }

        return self._read(read, actor)

    def promote(
        self,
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
        viewer = reviewer if via == "mcp" else None

        def build(library: Library, _: frozenset[int]) -> Plan:
            queue = inbox.read_queue(library)
            if viewer:
                queue = inbox.Queue([entry for entry in queue.waiting if inbox.is_readable(library, entry)], [])
            waiting = queue.require(candidate_id)
            proposal = waiting.proposal
            access.check_promotion(library.policy, reviewer, proposal.proposer)
            # Whoever owns the personal store may take any reviewer's role for it.
            if not waiting.store.personal and not inbox.is_readable(library.seen_by(reviewer), waiting):
                raise Refused(f"`{reviewer}` may not read what {waiting.id} is for. Ask another reviewer.")
            # Overruling a verdict is for the person at the prompt, not for a file.
            plan = plan_proposals(library, [proposal._replace(candidate=replace(proposal.candidate, verdict=""))])
            if plan.candidates[0].blocked and not plan.candidates[0].conflict:
                raise Refused(f"{proposal.waiting_id} is blocked by {plan.candidates[0].blocked}")
            return plan

        if apply:
            grant = Grant(via, expect)
            plan = self._mending(lambda: carry_out(lambda: self._library(viewer), self._workspace, build, grant))
        else:
            plan = self._settle(build, viewer, dry_run=True, expect=expect)
        item = plan.candidates[0]
        assert item.proposal
        return Promotion(
            decision="conflict" if item.conflict else "accepted",
            dry_run=not apply,
            id=None if item.conflict else item.id,
            supersedes=item.target if item.verdict == "SUPERSEDE" else None,
            conflict_id=item.conflict.id if item.conflict else None,
            candidate_id=item.proposal.waiting_id,
            plan=plan,
        )

    def resolve(self, conflict_id: str, reason: str, *, keep: str | None = None, **consent: Unpack[Consent]) -> Plan:
        """Closes a conflict. Where both sides are memory, the one not kept is superseded, which takes consent."""
        check_text(reason)
        library = self._library()
        found = {conflict.id: conflict for conflict in conflicts.open_conflicts(library)}
        conflict = found[pick_id(conflict_id, list(found), "open conflict", "engram conflicts")]
        sides = [conflict.existing.id, conflict.challenger.id]
        if conflict.kind == "candidate":
            if keep and pick_id(keep, sides, "side", "engram conflicts") != sides[0]:
                raise Refused(
                    f"To let the candidate win, propose it to {conflict.existing.source}, or archive {sides[0]}."
                )
            if consent.get("dry_run"):
                return Plan(message=f"This would close {conflict.id}, and {sides[0]} would stand.")
            plan = Plan(outcome="written", message=f"Closed {conflict.id}. {sides[0]} stands.")
            self._close(library, conflict, reason)
        else:
            if keep and pick_id(keep, sides, "side", "engram conflicts") != sides[0]:
                if conflict.challenger.priority < conflict.existing.priority:
                    raise Refused(f"{sides[0]} has the higher priority. To drop it, run `engram archive {sides[0]}`.")
                sides.reverse()

            def build(library: Library, _: frozenset[int]) -> Plan:
                winner, loser = map(library.require, sides)
                item = lifecycle.merge(Drafter(library), Neighbours(library), 1, winner, loser, reason)
                # Naming the side to keep is the decision that --force otherwise leaves to a person.
                item.verdict, item.action = "UPDATE", "resolve"
                return Plan([item], today=library.today)

            plan = self._settle(build, **consent)
        if plan.outcome == "written":
            side = min(conflict.existing, conflict.challenger, key=lambda side: VISIBILITIES.index(side.visibility))
            place = Item(0, "", "", source=side.source, visibility=side.visibility)
            inbox.log(library, "resolved", conflict.id, place, reason=reason)
        return plan

    def _close(self, library: Library, conflict: conflicts.Conflict, reason: str) -> None:
        for store, recorded in list(conflicts.recorded_conflicts(library)):
            if recorded.id == conflict.id:
                write_files(store, {f"{conflicts.FOLDER}/{conflict.id}.json": None})
        for waiting in inbox.read_queue(library).waiting:
            candidate = waiting.proposal.candidate
            if (candidate.source, candidate.text.split()) == (
                conflict.challenger.source,
                conflict.challenger.text.split(),
            ):
                inbox.drop(library, waiting, "rejected", reason, None)
