"""What the hooks would give a chat, worked out without one."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from engram.formats.memory_keys import Moment
from engram.index.database import VerifiedMemory
from engram.index.queries import ALL, Order, ReviewLevel, Standing, standing_of
from engram.recall.hits import Loaded
from engram.recall.load import CLOSING, LEFT_OUT, OPENING, Packer, Request, load_from, version_of
from engram.recall.relevance import Located
from engram.recall.view import View
from engram.text import count, estimate_tokens, one_line

START_TOKENS = 2000
# A hook's budget also pays for the JSON around its text, and at the start for a line on when to propose.
_JSON_SHARE, _OTHER_TOKENS = 0.02, 80
# The identity that `link` gives the hooks unless it is told another.
_USUAL_ACTOR = "agent"


class LoadStep(NamedTuple):
    moment: Moment
    # The file that was read, at that moment.
    path: str
    loaded: Loaded


class StartupFit(NamedTuple):
    """The standing memories that the start of a chat has room for, and the rest, each in order of importance."""

    fitting: list[str]
    left_out: list[str]
    # What those that fit cost.
    tokens: int


def hook_view(view: View) -> View:
    """Narrows a person's view to that of the hooks' usual identity."""
    return view.seen_by(_USUAL_ACTOR) if view.actor is None and _USUAL_ACTOR in view.policy.actors else view


def simulate_chat(view: View, request: Request) -> list[LoadStep]:
    """Plays a chat: its start, the task as a prompt, and a read of each path. Each hit has its reason."""
    turns = [(Moment.START, "")]
    if request.task.strip():
        turns.append((Moment.PROMPT, ""))
    turns += [(Moment.FILE, path) for path in dict.fromkeys(request.paths)]
    known = list(request.known)
    tasks = {Moment.START: "", Moment.PROMPT: request.task, Moment.FILE: ""}
    steps = []
    for moment, path in turns:
        paths = [path] if path else []
        if moment == Moment.PROMPT:
            paths = [named for named in request.paths if named in request.task]
        standing = request.standing and moment == Moment.START
        budget = _room_for_memory(request.budget)
        loaded = load_from(view, Request(tasks[moment], budget, paths, request.folder, False, known, standing, moment))
        known += map(version_of, loaded.hits)
        if moment == Moment.PROMPT:
            tasks[Moment.FILE] = " ".join(loaded.task_words)
        steps.append(LoadStep(moment, path, loaded))
    return steps


def describe(steps: Sequence[LoadStep], explain: bool) -> Loaded:
    """Joins the steps into one result. Its text is for a person, and its tokens are what the agent would read."""
    titles = {Moment.START: "At the start", Moment.PROMPT: "With the prompt"}
    sections = []
    for step in steps:
        title = titles.get(step.moment) or f"On reading {one_line(step.path)}"
        if not step.loaded.text:
            sections.append(f"{title}: nothing.")
            continue
        lines = [f"{title}: {count(step.loaded.tokens, 'token')}.", step.loaded.text]
        if explain:
            lines += [one_line(f"{hit.id}; why: {hit.retrieval_reason}") for hit in step.loaded.hits]
        sections.append("\n".join(lines))
    hits = [hit for step in steps for hit in step.loaded.hits]
    tokens = sum(step.loaded.tokens for step in steps)
    last = steps[-1].loaded
    return Loaded(hits, last.withheld, tokens, steps[0].loaded.omitted, "\n\n".join(sections), last.warnings)


def crowding(
    view: View,
    added: Sequence[VerifiedMemory] = (),
    retired: Collection[str] = (),
    budget: int = START_TOKENS,
    unloaded: Collection[str] = (),
) -> StartupFit:
    """Says which standing memories fit at the start, once these drafts are added and these ids retired.

    One that follows a guidance file takes no room, since the host loads that file, unless its id is in `unloaded`.
    """
    frame = OPENING + LEFT_OUT.format(10**6) + CLOSING + "\n"
    room = _room_for_memory(budget) - estimate_tokens(frame)
    packer = Packer(view, room, (), Moment.START)
    gone = {*retired, *(entry.id for entry in added)}
    # Drafts come first among their equals, as the newest.
    waiting: list[tuple[tuple[int, int, int], Located | VerifiedMemory]] = []
    for entry in added:
        standing = standing_of(entry.fields, autosaved=False)
        if entry.is_active and standing >= Standing.RULE and "follows" not in entry.fields:
            waiting.append(((standing, ReviewLevel.of(len(added)), view.source_of(entry).priority), entry))
    for opened in view.served_stores:
        if not opened.upstream:
            followers = opened.memories.briefs(view.servable(opened).within(ALL.standing()).with_field("follows"))
            gone |= {brief.id for brief in followers}.difference(unloaded)
        for brief in opened.memories.briefs(view.servable(opened).within(ALL.standing()), Order.IMPORTANCE):
            if opened.served_id(brief.id) not in gone:
                waiting.append(((brief.standing, brief.care, brief.priority), Located(opened, brief)))
    waiting.sort(key=lambda pair: pair[0], reverse=True)
    for _, memory in waiting:
        if isinstance(memory, Located):
            packer.offer(memory, "")
        else:
            packer.offer_entry(memory, "")
    fitting = {hit.id for hit in packer.in_order()}
    ids = [memory.id for _, memory in waiting]
    left_out = [identifier for identifier in ids if not packer.is_settled(identifier)]
    return StartupFit([identifier for identifier in ids if identifier in fitting], left_out, room - packer.room)


def _room_for_memory(budget: int) -> int:
    return max(int(budget * (1 - _JSON_SHARE)) - _OTHER_TOKENS, min(budget, 1))
