"""A plan, with its parts, and what else approval returns."""

from __future__ import annotations

import json
import re
from dataclasses import astuple, dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any

from engram.errors import Paused, Refused
from engram.formats.candidate import Candidate, HintKind, PassedLine, Proof, Quote, Verdict
from engram.formats.trace import Basis, Trace
from engram.text import content_hash

if TYPE_CHECKING:
    from engram.git.location import Store
    from engram.recall.common_results import Conflict
    from engram.recall.results import Replay


class Via(StrEnum):
    """How consent was given, as a receipt records it."""

    PROMPT = "prompt"
    PIPED = "piped"
    WEB = "web"
    CHAT = "chat"
    FORCE = "force"
    PROMOTE = "promote"
    MCP = "mcp"
    AUTOSAVE = "autosave"
    INIT = "init"


class Fate(StrEnum):
    """What has become of a candidate."""

    WAITING = "waiting"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"
    CONFLICT = "conflict"
    # It was settled on another machine.
    GONE = "gone"


@dataclass(frozen=True)
class Pending:
    id: str
    outcome: Fate
    reason: str
    proposer: str
    source: str
    time: str
    # Only while it waits.
    text: str | None
    memory: str | None


Files = dict[tuple["Store", str], str | None]


class Outcome(StrEnum):
    """How a plan ended."""

    PREVIEW = "preview"
    WRITTEN = "written"
    NOTHING = "nothing"
    CANCELLED = "cancelled"
    PAUSED = "paused"
    REFUSED = "refused"
    SHARED = "shared"


class Action(StrEnum):
    """What a change does to a memory, or what a life-cycle command does in place of a verdict."""

    ADD = "add"
    UPDATE = "update"
    SUPERSEDE = "supersede"
    ARCHIVE = "archive"
    REVERT = "revert"
    REMOVE = "remove"
    CONFIRM = "confirm"
    FORGET = "forget"
    RESTORE = "restore"
    ENDORSE = "endorse"
    WITHDRAW = "withdraw"
    RESOLVE = "resolve"
    MEND = "mend"
    # A stale or contested memory, for which the person has yet to choose.
    STALE = "stale"
    CONTESTED = "contested"


@dataclass(frozen=True)
class Proposal:
    """A candidate, with its proposer and its evidence."""

    candidate: Candidate
    # Empty means the owner of the source that it goes to.
    proposer: str = ""
    # The note that it is from, if that is on this machine, and the note's id.
    note: Trace | None = None
    excerpt_of: str = ""
    trust: str = Basis.STATEMENT
    # Further traces to cite, such as those of an imported memory.
    attached: tuple[Trace, ...] = ()
    # Its file, if it came from an inbox.
    waiting_at: tuple[Store, str] | None = None
    # The candidate's quotes, once they have been looked for. None if there was nowhere to look.
    quotes: tuple[Quote, ...] | None = None
    # When it was queued on this machine. Empty for a shared one, whose quotes are never looked for in chats.
    queued_at: str = ""
    # Whom the receipt names, if not `proposer`, who then only decides where it may go. Empty for the approver.
    credit: str | None = None
    # The person asked for the whole note as evidence, in place of the supporting sentences.
    whole_note: bool = False
    # Some of the note is for the personal store, so no copy of it goes into the project's inbox.
    partly_private: bool = False
    # One trace for many lines of a large import. It is used only if all of them are approved as they stand.
    batch_trace: Trace | None = None
    # Its text before a person edited it.
    first_wording: str = ""
    # For what `learn` found: the number of chats in which a person typed one of its quotes.
    said_in: int | None = None

    @property
    def credited(self) -> str:
        return self.proposer if self.credit is None else self.credit

    @property
    def waiting_id(self) -> str:
        return self.waiting_at[1].rpartition("/")[2].removesuffix(".json") if self.waiting_at else ""


@dataclass(frozen=True)
class Change:
    store: Store
    id: str
    action: str
    source: str
    path: str
    # None removes the memory.
    content: str | None
    evidence: tuple[str, ...] = ()
    # Other paths where this memory is now.
    vacated: tuple[str, ...] = ()


@dataclass(frozen=True)
class Hint:
    id: str
    kind: HintKind
    title: str


@dataclass(frozen=True)
class Nearby:
    """A memory whose words are close to a candidate's."""

    id: str
    title: str
    text: str


@dataclass(frozen=True)
class Choice:
    """One thing that a person can do about a stale or contested memory."""

    word: str
    meaning: str


@dataclass(frozen=True)
class Item:
    """One numbered entry of the preview."""

    n: int
    type: str
    text: str
    id: str | None = None
    verdict: Verdict = Verdict.ADD
    target: str | None = None
    reason: str = ""
    hints: list[Hint] = field(default_factory=list)
    blocked: str | None = None
    # The Action of a life-cycle command, which is shown in place of a verdict.
    action: str = ""
    scope: str = ""
    visibility: str = ""
    source: str = ""
    path: str = ""
    # Other frontmatter that the person should see.
    details: dict[str, Any] = field(default_factory=dict)
    old_text: str | None = None
    # A unified diff of the whole file, for edits by hand.
    diff: str = ""
    # The evidence's lines that support it, by number. None if it has no evidence of its own to show.
    support: list[tuple[int, str]] | None = None
    warnings: list[str] = field(default_factory=list)
    # The first is the one that a typed note is added to.
    changes: list[Change] = field(default_factory=list)
    # Traces and the like, committed with the changes.
    files: Files = field(default_factory=dict)
    inbox_files: Files = field(default_factory=dict)
    # The numbers of the items that it builds on.
    needs: set[int] = field(default_factory=set)
    proposal: Proposal | None = None
    conflict: Conflict | None = None
    # Where it waits if it is not approved now.
    store: Store | None = None
    quotes: list[Quote] = field(default_factory=list)
    # None where no proof is wanted: a person's own statement, an import, or a change to a memory.
    proof: Proof | None = None
    # Other memories that are most like it, the closest first.
    nearest: list[Nearby] = field(default_factory=list)
    # For a NOOP: its target says the very same, so there is no judgement for a person to overrule.
    identical: bool = False
    # The person turned it down while reviewing this plan.
    rejected: bool = False
    # It is held back, because the person rejected the same text earlier.
    rejected_before: bool = False
    # In plain words: what its guard will stop, and how many of today's files hold its text.
    guard: list[str] = field(default_factory=list)
    # What its guard would have stopped. None with no guard, and where nobody will read it.
    replay: Replay | None = None
    choices: list[Choice] = field(default_factory=list)
    # The word of the choice that its changes carry out.
    chosen: str = ""
    # The sentences of a note or chat that are committed with it, as its evidence.
    excerpt: list[Quote] = field(default_factory=list)

    @property
    def said_in(self) -> int | None:
        """Returns the number of chats in which `learn` found that a person said it. None if it is from elsewhere."""
        return self.proposal.said_in if self.proposal else None

    @property
    def is_personal(self) -> bool:
        store = self.changes[0].store if self.changes else self.store
        return store.personal if store else self.scope == "global" or self.visibility == "private"

    @property
    def audience(self) -> str:
        """Says who can read it once it is approved. It is empty for an item that goes nowhere."""
        if self.is_personal:
            return "only you, in every project" if self.scope == "global" else "only you"
        return {"team": "the team", "public": "the public"}.get(self.visibility, "")

    @property
    def published(self) -> list[str]:
        """Lists the sentences that others can read once it is approved, besides the memory itself."""
        if self.is_personal or not self.writes:
            return []
        if self.proposal and self.proposal.whole_note and self.proposal.note:
            return [line for line in self.proposal.note.record["text"].split("\n") if line.strip()]
        return [quote.text for quote in self.excerpt]

    @property
    def can_be_added(self) -> bool:
        """Says whether this is a NOOP that a person may overrule with a plain ADD."""
        return self.verdict == Verdict.NOOP and not self.identical

    @property
    def writes(self) -> bool:
        return not self.blocked and bool(self.changes or self.files)

    def to_json(self) -> dict[str, Any]:
        keys = "n id type text verdict target blocked reason action scope visibility source path details warnings"
        return {
            **{key: getattr(self, key) for key in keys.split()},
            "hints": [vars(hint) for hint in self.hints],
            "support": [{"line": number, "text": text} for number, text in self.support or ()],
            "quotes": [quote.to_json() for quote in self.quotes],
            "audience": self.audience,
            "published": self.published,
            "proof": self.proof,
            "said_in": self.said_in,
            "guard": self.guard,
            "replay": self.replay and self.replay.to_json(),
            "nearest": [vars(nearby) for nearby in self.nearest],
            "choices": [vars(choice) for choice in self.choices],
            "chosen": self.chosen or None,
            "candidate_id": (self.proposal and self.proposal.waiting_id) or None,
            "conflict_id": self.conflict.id if self.conflict else None,
        }


@dataclass(frozen=True)
class PolicyChange:
    """A new policy, to be signed."""

    store: Store
    subject: str
    old_text: str
    text: str
    keep: tuple[str, ...] = ()
    # A new root follows nothing, and may replace an old one.
    is_root: bool = False
    replaces: str | None = None
    # Committed with it: the store's scaffolding, or memories that move to a source's own folder.
    files: dict[str, str | None] | None = None
    # The policy receipts that it joins past.
    settles: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rewrite:
    """A change to a file of the user's, which follows the approval and is not signed."""

    path: str
    diff: str


@dataclass(frozen=True)
class Mention:
    """Something that people had to say, although it is written down already."""

    text: str
    said_in: int
    # The guidance file, or the id of the memory, that says it.
    written_in: str


@dataclass(frozen=True)
class Plan:
    candidates: list[Item] = field(default_factory=list)
    policy: PolicyChange | None = None
    passed_over: int = 0
    notices: list[str] = field(default_factory=list)
    today: str = ""
    outcome: Outcome = Outcome.PREVIEW
    # What happened, and what to do next.
    message: str = ""
    written: list[str] = field(default_factory=list)
    deferred: list[str] = field(default_factory=list)
    commit: str | None = None
    receipts: list[str] = field(default_factory=list)
    # The lines that `passed_over` counts.
    passed_over_lines: list[PassedLine] = field(default_factory=list)
    # Whether `to_json` gives all of them, or only those that relate to a memory.
    lists_passed_over: bool = False
    # The gates took a secret or an injection out of the note before it was read.
    gates_removed_text: bool = False
    # False for a change that needs no key, such as sharing candidates.
    signs: bool = True
    # Once a person has answered: the items that they rejected, or left out of what they approved.
    left_out: list[Item] = field(default_factory=list)
    # How many of a proposer's candidates were left out, because none of their quotes was found.
    dropped: int = 0
    # The receipts just signed that wait for more people to endorse them.
    unendorsed: list[str] = field(default_factory=list)
    # What `take-control --move` takes out of guidance files, if every item is approved.
    rewrites: list[Rewrite] = field(default_factory=list)
    # What `learn` reports, and does not offer to save.
    mentioned: list[Mention] = field(default_factory=list)
    # Once it is accepted or signed, its digest stays the same, though a note is added or items are left out.
    accepted_digest: str = ""

    @cached_property
    def digest(self) -> str:
        """Hashes everything that the plan would write, except today's date."""
        if self.accepted_digest:
            return self.accepted_digest
        dated = re.compile(rf"(?m)^(created|updated): {self.today}$")

        def undated(content: str | None) -> str | None:
            if content is None:
                return None
            header, closing, body = content.partition("\n---\n")
            return content_hash(dated.sub(r"\1:", header) + closing + body)

        items = [
            (
                item.verdict,
                item.target,
                bool(item.blocked),
                [(c.store.personal, c.id, c.action, c.source, undated(c.content)) for c in item.changes],
                sorted((path, content is None) for (_, path), content in item.files.items()),
            )
            for item in self.candidates
        ]
        change = self.policy
        policy = change and (change.old_text, change.text, change.keep, change.replaces, change.settles)
        files = change and sorted((path, undated(content)) for path, content in (change.files or {}).items())
        return content_hash(json.dumps([items, policy, files, *map(astuple, self.rewrites)]))[:16]

    @property
    def writes(self) -> bool:
        return self.policy is not None or any(item.writes for item in self.candidates)

    @property
    def exit_status(self) -> int:
        statuses = {Outcome.REFUSED: Refused.exit_status, Outcome.PAUSED: Paused.exit_status}
        return statuses.get(self.outcome, 0)

    def ended(self, outcome: Outcome, message: str) -> Plan:
        return replace(self, outcome=outcome, message=message)

    def to_json(self) -> dict[str, Any]:
        keys = "digest outcome message written deferred commit receipts unendorsed passed_over dropped notices"
        return {
            **{key: getattr(self, key) for key in keys.split()},
            "candidates": [item.to_json() for item in self.candidates],
            "passed_over_lines": [
                vars(line) for line in self.passed_over_lines if line.bears_on or self.lists_passed_over
            ],
            "rewrites": [vars(rewrite) for rewrite in self.rewrites],
            "mentioned": [vars(mention) for mention in self.mentioned],
            "policy": self.policy and self.policy.text,
        }


@dataclass(frozen=True)
class Initialised:
    store: str
    store_id: str
    created: bool
    key: str | None
    public_key: str | None
    commit: str | None
    notes: list[str]
    # Whether the store went from beside the code to its own branch.
    moved: bool = False
