"""`learn`: one proposer reads what people typed in many chats, and Engram counts where they said each thing."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from engram import home, limits
from engram.agent_shell import in_agent_shell
from engram.approval import inbox
from engram.approval.consent import ConsentOptions, Intent, read_consent
from engram.approval.from_guidance import as_proposal
from engram.approval.plan import Batch, Revisions, is_for_personal_store, with_audience, with_confidence
from engram.approval.planner import plan_proposals
from engram.approval.results import Mention, Outcome, Plan, Proposal
from engram.capture.digest import Digest, read_digest
from engram.capture.proposers import Proposer, ProposerSession, nearest_memories, read_proposer
from engram.errors import Paused, Refused
from engram.formats.candidate import GUARD_LISTS, Candidate, Quote, Speaker, Verdict
from engram.formats.memory import MemoryType
from engram.formats.memory_keys import GuardAction, read_lines
from engram.formats.trace import Basis
from engram.git.location import Store
from engram.guards.guard import Guard
from engram.index.database import VerifiedMemory
from engram.index.queries import ACTIVE
from engram.memory.save import save_batches
from engram.recall.view import Stores, View
from engram.text import content_hash, count, one_line, path_key, write_atomically

MOST_CANDIDATES = 20
_MEMORIES_SHOWN = 40
_QUOTES_SHOWN = 10
# What the instruction lets a proposer say about a candidate, beyond its fields.
_REMARKS = ("repeats_guidance", "repeats_memory", "guard_action")
_ASKS_FOR_A_BLOCK = re.compile(r"(?i)\b(?:block|forbid|prohibit|prevent|refuse|hard stop|no circumstances)")
_HOST_NAMES = {"claude": "Claude Code", "codex": "Codex", "copilot": "Copilot CLI", "gemini": "Gemini CLI"}
_NO_PROPOSER = (
    "`engram learn` needs a model to read your chats. With Claude Code, Codex or Gemini CLI installed, run "
    "`engram learn --with claude` (or codex, or gemini). Any program that answers on stdout will do, such as "
    '--with "ollama run qwen3". To set a default: git config engram.proposer claude'
)


def learn(
    stores: Stores,
    *,
    proposer: str | None = None,
    query_level: int = limits.RECENT_CHATS,
    offered: Sequence[str] = (),
    confirm: Callable[[str], bool] | None = None,
    announce: Callable[[str], None] | None = None,
    **consent: Unpack[ConsentOptions],
) -> Plan:
    """Has a proposer find what people keep saying in the last `query_level` chats, and saves what is consented to.

    A named `proposer` is run, after `announce` has been told what goes to it. With none, the first of `offered` is run
    that the person has allowed in this clone, or now allows through `confirm`.
    """
    checked = read_consent(consent)
    if not isinstance(query_level, int) or query_level < 0:
        raise Refused(f"`query_level` is a number of chats, not {query_level!r}.")
    store = _project_store(stores)
    choices = [named for named in map(read_proposer, offered if proposer is None else [proposer]) if named]
    if not choices:
        raise Refused(_NO_PROPOSER)
    digest = read_digest(Path(store.project), query_level)
    if not (digest.chats or digest.guidance):
        message = "There is nothing to learn from yet: this project has no chats on this machine, and no guidance file."
        return Plan(notices=digest.notices, outcome=Outcome.NOTHING, message=message)

    prompt = _prompt(stores, digest)
    chosen = choices[0] if proposer is not None else _allowed_before(store, digest, choices)
    if not chosen:
        chosen = _ask_to_send(store, digest, prompt, choices, confirm)
        # The question has said it all.
        announce = None
    if not chosen:
        return Plan(outcome=Outcome.CANCELLED, message="Nothing was sent. To use another model, name it with --with.")

    def prompts() -> list[str]:
        if announce:
            announce(_sentence(digest, prompt, chosen))
        return [prompt]

    asker = ProposerSession(chosen, store.project, None)
    asker.may_ask = not checked.expect
    asker.is_private = bool(digest.chats) and in_agent_shell()
    answer = asker.answer("learn", "these chats", digest.words, prompts, _REMARKS)
    batch, mentioned = stores.read(lambda view: _sort_out(view, digest, answer, chosen.name))
    notices = [*digest.notices, *asker.notices.get("learn", ()), *batch.notices]
    if not digest.chats:
        notices.insert(0, "This project has no chats on this machine, so only its guidance was read, for guards.")
    elif in_agent_shell():
        notices.append("Words from chats are not shown in an agent's shell. A person sees them in their own terminal.")
    # With nobody to ask, what has been paid for waits for a review.
    queues = checked.intent == Intent.PREVIEW and not checked.dry_run
    proposals = stores.read(lambda view: _with_inbox(view, batch.proposals, queues))

    def plan_with_mentions(view: View, proposals: Sequence[Proposal], revisions: Revisions) -> Plan:
        edits = dict(revisions.edits)
        for n, edit in revisions.edits.items():
            # The team's memory cannot follow a file that only one person has.
            if is_for_personal_store(view, proposals[n - 1].candidate) and not is_for_personal_store(view, edit):
                edits[n] = replace(edit, follows="")
        return replace(plan_proposals(view, proposals, revisions._replace(edits=edits)), mentioned=mentioned)

    batch = batch._replace(proposals=proposals, notices=notices)
    plan = save_batches(stores, lambda _: [batch], planner=plan_with_mentions, consent=checked)
    if not plan.candidates and plan.dropped == len(answer) and (answer or asker.notices):
        message = "None of the answer could be used, and nothing was written. Try another model with --with."
        return replace(plan, message=message)
    if not plan.candidates:
        return replace(plan, message="Nothing new was found. Nothing was written.")
    if queues and plan.writes:
        deferred = [proposal.waiting_id for proposal in proposals if proposal.waiting_at]
        message = f"{plan.message}\nMeanwhile, the candidates wait for `engram review`."
        return replace(plan, deferred=deferred, message=message)
    return plan


def _project_store(stores: Stores) -> Store:
    if not stores.workspace or stores.workspace.personal:
        raise Refused(stores.absence or f"There is no Engram store at or above {stores.folder}. Run `engram init`.")
    return stores.workspace


def _prompt(stores: Stores, digest: Digest) -> str:
    return digest.prompt(stores.read(lambda view: nearest_memories(view, digest.words, _MEMORIES_SHOWN)))


# Saying what goes where, and asking once for each destination.


def describe_sending(stores: Stores, proposer: str, query_level: int = limits.RECENT_CHATS) -> str:
    """Says in a sentence how much of whose chats `learn` would give a proposer. It is empty if nothing would go."""
    named = read_proposer(proposer)
    digest = read_digest(Path(_project_store(stores).project), query_level)
    return _sentence(digest, _prompt(stores, digest), named) if named and (digest.chats or digest.guidance) else ""


def _sentence(digest: Digest, prompt: str, proposer: Proposer) -> str:
    parts = []
    if digest.chats:
        hosts = Counter(_HOST_NAMES.get(chat.host, chat.host) for chat in digest.chats)
        chats = " and ".join(count(number, f"{host} chat") for host, number in hosts.most_common())
        parts += [f"what you typed in {chats}", "the names of the commands that agents ran there"]
    if digest.guidance:
        private = sum(bool(file.guidance.file.scope) for file in digest.guidance)
        parts.append(count(len(digest.guidance), "guidance file") + (f" ({private} private)" if private else ""))
    place = f"the program `{one_line(proposer.words[0])}`, and wherever that sends it"
    if proposer.host:
        place = f"{_HOST_NAMES[proposer.host]}, and so to the model that it uses here"
    size = round(len(prompt.encode()) / 1000)
    return f"This sends {size} KB to {place}: {', '.join(parts)} and the nearest team memory."


def _allowed_before(store: Store, digest: Digest, choices: Sequence[Proposer]) -> Proposer | None:
    for proposer in choices:
        # A yes to sending guidance alone does not cover chats.
        if any(os.path.exists(_permission(store, proposer, chats)) for chats in (True, bool(digest.chats))):
            return proposer
    return None


def _ask_to_send(
    store: Store, digest: Digest, prompt: str, choices: Sequence[Proposer], confirm: Callable[[str], bool] | None
) -> Proposer | None:
    if not confirm or in_agent_shell():
        raise Paused(
            f"{_sentence(digest, prompt, choices[0])}\nNothing was sent, since a person has to allow that first. "
            "Run `engram learn` in a terminal of your own, or name the proposer with --with."
        )
    for proposer in choices:
        if confirm(_sentence(digest, prompt, proposer)):
            os.makedirs(permissions_folder(store), mode=0o700, exist_ok=True)
            write_atomically(_permission(store, proposer, bool(digest.chats)), b"")
            return proposer
    return None


def permissions_folder(store: Store) -> str:
    """Names the folder with a file for each yes. All of a clone's worktrees share it."""
    return home.data_path("destinations", path_key(store.common_dir or store.path))


def _permission(store: Store, proposer: Proposer, with_chats: bool) -> str:
    return os.path.join(permissions_folder(store), content_hash(json.dumps([proposer.label, with_chats]))[:32])


# From the proposer's answer to what is offered, what is only mentioned, and what stays away.


def _sort_out(view: View, digest: Digest, answer: Sequence[Candidate], credit: str) -> tuple[Batch, list[Mention]]:
    rejections = inbox.Rejections(view)
    proposals, mentioned = [], []
    dropped = rejected = 0
    updated = set()
    for given in answer:
        said, said_in = _find_in_chats(digest, given.quotes)
        passage = _find_in_guidance(digest, [words for words in given.quotes if _may_be_guidance(words, said)])
        if not (said or passage):
            dropped += 1
            continue
        proposal = replace(_proposal(given, said, passage), said_in=said_in, credit=credit)
        candidate = proposal.candidate
        if rejections.covers(candidate, beside=[other.text for other in answer]):
            rejected += 1
            continue
        memory = _memory_saying(view, candidate, str(given.metadata.get("repeats_memory", "")))
        if memory and not _adds_a_guard(candidate, memory):
            mentioned.append(Mention(candidate.text, said_in, memory.id))
        elif not candidate.has_guard and (passage or given.metadata.get("repeats_guidance") in (True, "true")):
            mentioned.append(Mention(candidate.text, said_in, passage.origin if passage else "the guidance"))
        elif memory and memory.id not in updated and _can_carry(memory, candidate):
            # Only one guard goes on it, since two lists of commands to run first would become alternatives.
            updated.add(memory.id)
            update = replace(candidate, text=memory.body.text, update=memory.id, source=memory.source, follows="")
            proposals.append(replace(proposal, candidate=update))
        else:
            proposals.append(proposal)

    # The planner knows of more that memory says. The sort keeps the proposer's order among equals.
    proposals.sort(key=lambda proposal: -(proposal.said_in or 0))
    new = []
    for proposal, item in zip(proposals, plan_proposals(view, proposals).candidates, strict=True):
        if item.verdict != Verdict.NOOP:
            new.append(_beside_other_guards(view, proposal, item.target))
        elif item.target:
            mentioned.append(Mention(item.text, proposal.said_in or 0, item.target))
    notices = []
    if rejected:
        notices.append(f"Left out {count(rejected, 'candidate')} that you rejected before.")
    if len(new) > MOST_CANDIDATES:
        more = count(len(new) - MOST_CANDIDATES, "more candidate")
        notices.append(f"{more} will be offered by `engram learn`, once these are approved or rejected.")
    mentioned = sorted((mention for mention in mentioned if mention.said_in), key=lambda mention: -mention.said_in)
    return Batch(new[:MOST_CANDIDATES], notices=notices, dropped=dropped), mentioned


def _find_in_chats(digest: Digest, quotes: Sequence[str]) -> tuple[dict[str, Quote], int]:
    """Returns the newest place of each quote that a person typed, and the number of chats that hold any."""
    said: dict[str, Quote] = {}
    chats = set()
    for words in filter(_is_distinctive, quotes):
        for number, chat in enumerate(digest.chats):
            quote = chat.typed.find(words)
            if quote.found:
                chats.add(number)
                if quote not in said.values():
                    said.setdefault(words, quote)
    return said, len(chats)


def _is_distinctive(words: str) -> bool:
    """Returns False for a short word, such as "yes", which is found in any chat and proves nothing."""
    return len(words) >= 8 or (len(words) >= 6 and " " in words) or (len(words) >= 3 and not words.isascii())


def _may_be_guidance(words: str, said: dict[str, Quote]) -> bool:
    """Returns False for a short phrase that a person typed, which any guidance file may hold by chance."""
    return _is_distinctive(words) and (words not in said or len(words.split()) > 4)


def _find_in_guidance(digest: Digest, quotes: Sequence[str]) -> Candidate | None:
    """Returns the passage that a quote is from, with the quote. If any is only in a private file, it is that one."""
    found = []
    for words in quotes:
        for file in digest.guidance:
            quote = file.lines.find(words)
            if not quote.line:
                continue
            guidance = file.guidance
            passages = zip(guidance.candidates, guidance.line_numbers, strict=True)
            # A heading is quoted for what stands under it.
            passage = next((each for each, lines in passages if lines[-1] >= quote.line - 1), guidance.candidates[-1])
            found.append(replace(passage, quotes=(quote.text,), line=quote.line))
            break
    return max(found, key=lambda passage: bool(passage.scope), default=None)


def _proposal(given: Candidate, said: dict[str, Quote], passage: Candidate | None) -> Proposal:
    """Makes a proposal that rests on what a person typed or, failing that, on a passage of guidance."""
    candidate = replace(given, metadata={}, quotes=(), type=MemoryType.RULE.value if given.has_guard else given.type)
    # A model's word is not enough to stop an agent for good.
    is_asked_for = any(_ASKS_FOR_A_BLOCK.search(quote.text) for quote in said.values())
    if given.metadata.get("guard_action") == GuardAction.BLOCK and given.has_guard and is_asked_for:
        candidate = replace(candidate, guard_action=GuardAction.BLOCK.value)
    if passage:
        scope = "private" if passage.scope else candidate.scope
        applies_to = candidate.applies_to or passage.applies_to
        candidate = replace(candidate, follows=passage.follows, scope=scope, applies_to=applies_to)
    # Among many quotes, one is bound to say "I" or "me". So only the text itself can make it private.
    candidate = with_audience(candidate)
    candidate = replace(candidate, scope=candidate.scope or "workspace")
    if passage and not said:
        candidate = replace(candidate, origin=passage.origin, line=passage.line, support=passage.support)
        quote = Quote(passage.quotes[0], True, passage.line, Speaker.NOTE, passage.origin)
        return replace(as_proposal(candidate, follows=True), quotes=(quote,))
    shown = dict(list(said.items())[:_QUOTES_SHOWN])
    support = tuple(dict.fromkeys(quote.text for quote in shown.values()))
    candidate = with_confidence(replace(candidate, quotes=tuple(shown), support=support))
    return Proposal(candidate, trust=Basis.CHAT, quotes=tuple(shown.values()))


def _memory_saying(view: View, candidate: Candidate, named: str) -> VerifiedMemory | None:
    """Returns the memory that the proposer says this repeats, or else one that follows the same passage."""
    memory = view.get(named) if named else None
    if memory and memory.is_active:
        return None if candidate.supersedes else memory
    for follower in view.entries(ACTIVE.with_field("follows")) if candidate.follows else ():
        if follower.fields.get("follows") == candidate.follows:
            return follower
    return None


def _adds_a_guard(candidate: Candidate, memory: VerifiedMemory) -> bool:
    return any(set(getattr(candidate, key)) - set(read_lines(memory.fields.get(key))) for key in GUARD_LISTS)


def _can_carry(memory: VerifiedMemory, candidate: Candidate) -> bool:
    """Says whether a guard can go on the memory itself: a rule with none yet, for the same files and readers."""
    same_files = set(candidate.applies_to) in (set(), set(memory.fields.get("applies_to", ())))
    same_readers = memory.visibility == "team" and candidate.scope == "workspace"
    return memory.fields["type"] == MemoryType.RULE and not Guard(memory.fields) and same_files and same_readers


def _beside_other_guards(view: View, proposal: Proposal, target: str | None) -> Proposal:
    """Keeps one guard from replacing another only because their rules are worded alike."""
    candidate = proposal.candidate
    memory = view.get(target) if target and not (candidate.supersedes or candidate.update) else None
    if memory and candidate.has_guard and Guard(memory.fields):
        return replace(proposal, candidate=replace(candidate, unrelated=(memory.id,)))
    return proposal


def _with_inbox(view: View, proposals: Sequence[Proposal], queues: bool) -> list[Proposal]:
    """Queues the proposals if asked to. Any that waits is tied to its file, so that an answer here settles it there."""
    for item in plan_proposals(view, proposals).candidates if queues else ():
        if item.writes:
            inbox.enqueue(view, item, "`engram learn` found it")
    waiting = {}
    for entry in inbox.read_queue(view).waiting:
        if entry.proposal.said_in is not None:
            waiting[entry.proposal.candidate.text] = entry.proposal.waiting_at
    return [replace(proposal, waiting_at=waiting.get(proposal.candidate.text)) for proposal in proposals]
