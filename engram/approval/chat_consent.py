"""The record of what a person was shown in a chat, and of what they agreed to.

1. An agent previews or proposes a plan, and `note_shown` keeps its candidates as an offer.
2. At the end of that turn, the hook shows them to the person, and keeps what it showed in the chat's record.
3. The person's next prompt may be a yes. The prompt hook puts that in the record, until the turn ends.
4. When the agent then asks to sign, `allows` finds the yes, and `spend` uses it up.

Each offer and each chat has a file of its own, in the cache folder, so parallel chats never write the same one.
Losing a file loses no candidate, and only means that the person is asked again. Every turn of every chat reads this
module, so at the top it imports nothing that an idle hook lacks.

`allows` decides whether the person's yes covers a plan. It relies on only the hooks writing a yes into the record
(`agents/turns.py`). The files are not signed: `agents/own_protection.py` stops an agent that would touch them.
"""

import json
import os
import time

from engram import home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from engram.approval.results import Item, Plan, Proposal
    from engram.git.location import Store
    from engram.recall.view import View

FOLDER = "consent"
# A chat whose turn began longer ago than this was interrupted, and its yes has lapsed.
_TURN_SECONDS = 12 * 60 * 60
# An agent can schedule a prompt a week ahead.
_KEPT_SECONDS = 8 * 24 * 60 * 60
# Gemini CLI gives its agent's shell no such variable, and an MCP server cannot count on one.
_CHAT_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "COPILOT_AGENT_SESSION_ID")


class ChatOffer:
    """A plan that an agent has previewed or proposed, and that no chat has shown yet."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.project = ""
        self.time = 0.0
        # The ids of the chats that it may come from, if the host told the agent's shell.
        self.chats: list[str] = []
        self.digest = ""
        # The text of each item that it would write, by that item's own digest.
        self.texts: dict[str, str] = {}
        # As `as_json` writes them.
        self.proposals: list[dict[str, Any]] = []
        vars(self).update(_read(path))

    def take(self) -> bool:
        """Removes it, and tells whether this process was the one that did."""
        return _remove(self.path)


class Chat:
    """One chat's record. A chat that is between turns, with no question open, has no file."""

    def __init__(self, identifier: str) -> None:
        self.id = identifier
        self.project = ""
        # When the turn began. It is 0 between turns.
        self.turn_began = 0.0
        # The prompts that the agent has scheduled, which will look like typed ones.
        self.scheduled: list[str] = []
        # The proposals that the person was shown and has not answered, and the digest of their plan.
        self.shown: list[dict[str, Any]] = []
        self.digest = ""
        # The texts of each plan that was shown whole, by its digest.
        self.plans: dict[str, list[str]] = {}
        # The plans whose texts the agent's last message held too, so that a plain yes is about them.
        self.asked: list[str] = []
        # The digests of the plans that the person said a plain yes to in this turn.
        self.agreed: list[str] = []
        # Whether they began this turn with `/engram --force`.
        self.forced = False
        vars(self).update(_read(self._path()))

    def save(self) -> None:
        """Writes the record. Its file is removed if there is nothing to keep, or if it cannot be written."""
        if self.turn_began or self.scheduled or self.shown:
            _write(self._path(), vars(self))
        else:
            _remove(self._path())

    def _path(self) -> str:
        return home.cache_path(FOLDER, "chats", self.id.encode().hex()[:200])


def offers(since: float) -> list[ChatOffer]:
    """Returns every project's offers from this time on, oldest first. It removes those that no chat took."""
    found = []
    for path in _files("offers"):
        # A file's name starts with the time at which it was made.
        seconds = os.path.basename(path).partition("-")[0]
        made = int(seconds) if seconds.isdecimal() else 0
        if time.time() - made > _TURN_SECONDS:
            _remove(path)
        elif made >= int(since):
            found.append(ChatOffer(path))
    return sorted((offer for offer in found if offer.time >= since), key=lambda offer: offer.time)


def chats_in_a_turn(project: str) -> list[Chat]:
    """Returns the chats in which an agent is now at work on this project."""
    chats = [Chat(str(_read(path).get("id", ""))) for path in _files("chats")]
    return [chat for chat in chats if time.time() - chat.turn_began < _TURN_SECONDS and chat.project == project]


def note_shown(view: "View", plan: "Plan") -> None:
    """Keeps the candidates of a plan that an agent has previewed or proposed, for the end of its turn."""
    from engram.formats.trace import Basis

    proposals = [item.proposal for item in plan.candidates if item.proposal]
    # An import or a guidance file is read at a terminal, and so is anything that is no candidate.
    if plan.policy or not plan.signs or not plan.writes or len(proposals) < len(plan.candidates):
        return
    if any(proposal.trust in (Basis.IMPORT, Basis.GUIDANCE) for proposal in proposals):
        return
    stored = [as_json(item.proposal) for item in plan.candidates if item.proposal and item.writes]
    # What has just been queued is to be signed from the inbox, so that it leaves it.
    if len(plan.deferred) == len(stored):
        stored = [data | {"waiting_at": identifier} for data, identifier in zip(stored, plan.deferred, strict=True)]
    offer = {
        "project": project_of(view.workspace.store if view.workspace else None),
        "time": time.time(),
        "chats": _chats_of_this_process(),
        "digest": plan.digest,
        "texts": {digest_of(item, plan): item.text for item in plan.candidates if item.writes},
        "proposals": stored,
    }
    _write(home.cache_path(FOLDER, "offers", f"{int(time.time())}-{os.urandom(8).hex()}"), offer)


def allows(view: "View", plan: "Plan", forced_session: bool) -> bool:
    """Says whether the person has agreed, in this turn of the chat, to what the agent asks to sign.

    Args:
        view: The stores, which tell the project.
        plan: What would be signed. A yes covers it only if its digest is the one that was shown.
        forced_session: This is `save-session --force`, which `/engram --force` allows before there is any plan.
    """
    from engram.approval.plan import Verdict

    chats = _own_chats(view)
    if any(plan.digest in chat.agreed for chat in chats):
        return True
    if not forced_session or plan.policy or not any(chat.forced for chat in chats):
        return False
    # The flow itself leaves a SUPERSEDE for review, and writes the rest.
    return all(fits_a_chat(item) or item.verdict == Verdict.SUPERSEDE for item in plan.candidates if item.writes)


def has_yes(view: "View") -> bool:
    """Tells whether the person has just agreed to any plan."""
    return any(chat.agreed for chat in _own_chats(view))


def spend(view: "View", plan: "Plan", forced_session: bool) -> None:
    """Uses up a yes, once its plan is written. The caller holds the writer lock, so no yes is used twice."""
    for chat in _own_chats(view):
        if plan.digest in chat.agreed:
            chat.agreed.remove(plan.digest)
        elif forced_session and chat.forced:
            chat.forced = False
        else:
            continue
        chat.save()


def project_of(workspace: "Store | None") -> str:
    """Returns the path by which the record knows a project, or "" if there is no project store."""
    return os.path.realpath(workspace.project) if workspace else ""


def fits_a_chat(item: "Item") -> bool:
    """Tells whether a yes in a chat may sign this item. Nothing that could weaken a guard or retire a memory does."""
    from engram.approval.plan import Verdict
    from engram.formats.memory import parse_memory
    from engram.git.tree import DiskTree
    from engram.guards.guard import Guard
    from engram.text import normalise

    if not item.proposal or item.action or item.verdict not in (Verdict.ADD, Verdict.UPDATE):
        return False
    if item.verdict == Verdict.ADD:
        return True
    change = item.changes[0]
    path = change.vacated[0] if change.vacated else change.path
    present = DiskTree(change.store.path).read(path)
    return not present or not Guard(parse_memory(normalise(present).decode(), path).fields)


def digest_of(item: "Item", plan: "Plan") -> str:
    """Returns the digest of one item alone, which is the same in every plan that would write the same for it."""
    from engram.approval.results import Plan

    return Plan([item], today=plan.today).digest


def read_proposal(data: "dict[str, Any]") -> "Proposal":
    """Reads what `as_json` wrote. A candidate that waits in an inbox is to be read from there."""
    from dataclasses import replace

    from engram.approval.results import Proposal
    from engram.formats.candidate import Candidate, Quote, Speaker
    from engram.formats.trace import Trace

    quotes = None
    if data["quotes"] is not None:
        stored = [Quote(*values) for values in data["quotes"]]
        quotes = tuple(replace(quote, speaker=quote.speaker and Speaker(quote.speaker)) for quote in stored)
    rebuilt: dict[str, Any] = {
        "candidate": Candidate.from_json(data["candidate"]),
        "note": data["note"] and Trace(*data["note"]),
        "batch_trace": data.get("batch_trace") and Trace(*data["batch_trace"]),
        "attached": tuple(Trace(*trace) for trace in data["attached"]),
        "quotes": quotes,
        "waiting_at": None,
    }
    return Proposal(**(data | rebuilt))


def as_json(proposal: "Proposal") -> "dict[str, Any]":
    """Writes a proposal for the record. Its `waiting_at` is the id under which it waits, if it does."""
    from dataclasses import astuple, replace

    return vars(proposal) | {
        "candidate": proposal.candidate.to_json(),
        "note": proposal.note and astuple(proposal.note),
        "attached": [astuple(trace) for trace in proposal.attached],
        "batch_trace": proposal.batch_trace and astuple(proposal.batch_trace),
        "quotes": proposal.quotes and [astuple(replace(quote, around=())) for quote in proposal.quotes],
        "waiting_at": proposal.waiting_id,
    }


def _own_chats(view: "View") -> list[Chat]:
    """Returns the chats that this process may be working for."""
    own = _chats_of_this_process()
    chats = chats_in_a_turn(project_of(view.workspace.store if view.workspace else None))
    return [chat for chat in chats if not own or chat.id in own]


def _chats_of_this_process() -> list[str]:
    return [os.environ[name] for name in _CHAT_VARIABLES if os.environ.get(name)]


def _files(kind: str) -> "Iterator[str]":
    folder = home.cache_path(FOLDER, kind)
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if not name.startswith("."):
            yield os.path.join(folder, name)


def _read(path: str) -> "dict[str, Any]":
    """Returns what a file holds. One that is absent, damaged or too old holds nothing."""
    try:
        if time.time() - os.path.getmtime(path) > _KEPT_SECONDS:
            os.unlink(path)
    except OSError:
        return {}
    return home.read_state(path)


def _write(path: str, value: "dict[str, Any]") -> None:
    from engram.text import write_atomically

    try:
        home.make_cache_folder()
        write_atomically(path, json.dumps(value, default=str).encode(), mode=0o600)
    except OSError:
        # A sandbox may forbid it. An older record must not stand in for this one.
        _remove(path)


def _remove(path: str) -> bool:
    try:
        os.unlink(path)
    except OSError:
        return False
    return True
