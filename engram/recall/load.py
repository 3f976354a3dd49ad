"""What an agent should know now, within a budget. docs/recall.md says what comes when, and why."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from engram.errors import Refused
from engram.formats.globs import in_project
from engram.formats.memory_keys import Moment
from engram.formats.policy import TEAM_SOURCE
from engram.index.database import OpenStore, VerifiedMemory
from engram.index.queries import ALL, Filter, Order, ReviewLevel, Standing
from engram.recall.explain import Explainer, Served
from engram.recall.relevance import Located, Prompt, Relevance, Score
from engram.recall.view import Stores, View, short_id
from engram.text import estimate_tokens, printable
from engram.trust.serving import Use, is_approved_by_a_person, precedence

if TYPE_CHECKING:
    from engram.recall.hits import Hit, Loaded

# With a file in hand, a poor match for the task may still be the one that is needed.
_MATCHES_WHEN_ASKED, _MATCHES_OF_A_PROMPT, _MATCHES_WITH_A_FILE = 12, 16, 30
# Of the room, what relevant memory may hold back from standing rules, so that neither crowds the other out.
_RELEVANT_SHARE = 0.4
_TASK_WORDS = 24


# The least that a memory must be worth, and the tokens that one call usually stays within.
_LEAST_WORTH = {Moment.PROMPT: 0.3, Moment.FILE: 0.62}
_USUAL_TOKENS = {Moment.PROMPT: 400, Moment.FILE: 350}


class Request(NamedTuple):
    task: str = ""
    budget: int = 2000
    # From the top of the project, as is `folder`, where the agent works. That is empty for the top itself.
    paths: Sequence[str] = ()
    folder: str = ""
    explain: bool = False
    # The `version_of` each hit that the agent has already.
    known: Collection[str] = ()
    standing: bool = True
    moment: Moment | None = None


class Packed(NamedTuple):
    """The result of loading for a hook: a lighter form of `Loaded`, where the fields are explained."""

    hits: list[Served]
    withheld: int
    tokens: int
    omitted: int
    text: str
    warnings: list[str]
    task_words: Sequence[str]
    retired: Sequence[str]


def load(
    stores: Stores,
    task: str = "",
    budget_tokens: int = 2000,
    *,
    paths: Sequence[str] = (),
    explain: bool = False,
    actor: str | None = None,
    known: Collection[str] = (),
    standing: bool = True,
    at: str | None = None,
    moment: str | None = None,
) -> Loaded:
    """Returns what an agent should know for a task, within a budget.

    What the agent has already is left out: hits whose version is in `known` and, without `standing`, the
    rules that do not match the task. With a `moment` of `start`, `prompt` or `file`, it gives only what that
    hook would, and with `chat` what they all would in turn.
    """
    if moment is not None and moment not in tuple(Moment):
        raise Refused(f"`{moment}` is not a moment. Choose one of {', '.join(Moment)}.")

    def read(view: View) -> Loaded:
        # One path may come as plain text, which is not a list of its letters.
        files = [paths] if isinstance(paths, str) else paths
        request = Request(task, budget_tokens, files, "", explain, known, standing, Moment(moment) if moment else None)
        request = _from_the_top(stores, view, request)
        if request.moment != Moment.CHAT:
            return load_from(view, request)
        from engram.recall.rehearsal import describe, hook_view, simulate_chat

        return describe(simulate_chat(hook_view(view), request), explain)

    return stores.read_at(at, read, actor)


def load_for_hook(stores: Stores, request: Request, actor: str) -> Packed:
    """Loads memory for a hook, as `load` does. It takes the request's paths as the agent wrote them."""
    return stores.read(lambda view: _pack(view, _from_the_top(stores, view, request)), actor)


def _from_the_top(stores: Stores, view: View, request: Request) -> Request:
    """Makes the request's paths and the agent's working folder relative to the project's root."""
    project = view.open_stores[0].store.project
    files = [in_project(path, project, stores.folder) for path in request.paths]
    folder = in_project(stores.folder, project, stores.folder)
    return request._replace(paths=files, folder="" if os.path.isabs(folder) else folder)


def load_from(view: View, request: Request) -> Loaded:
    from engram.recall.hits import Loaded

    packed, explainer = _pack(view, request), Explainer(view)
    hits = [explainer.as_hit(served) for served in packed.hits]
    return Loaded(hits, *packed[1:])


def _pack(view: View, request: Request) -> Packed:
    if request.budget < 1:
        raise Refused("The budget must be 1 token or more.")
    while True:
        withheld = view.count_withheld()
        loaded = _Loader(view, request, withheld).run()
        # If files turned out to have changed, saying so takes room.
        if view.count_withheld() <= withheld:
            return loaded


class _Loader:
    def __init__(self, view: View, request: Request, withheld: int) -> None:
        self._view, self._request, self._withheld = view, request, withheld
        self._is_mid_chat = request.moment in (Moment.PROMPT, Moment.FILE)
        self._retired, self._successors = _retired(view, request.known) if request.moment else ([], [])
        self._notes = retired_line([name.rpartition("@")[0] for name in self._retired])
        if withheld and request.moment != Moment.FILE:
            self._notes += UNVERIFIED.format(withheld)
        self._opening = SHORT_OPENING if self._is_mid_chat and request.known else OPENING
        frame = f"{self._opening}{LEFT_OUT.format(10**6)}{self._notes}{CLOSING}\n"
        self._room = request.budget - estimate_tokens(frame)
        self._packer = Packer(view, self._room, request.known, request.moment, explain=request.explain)
        self._relevance = Relevance(view)
        self._prompt = Prompt(request.task)
        self._task_words: list[str] = []

    def run(self) -> Packed:
        packer = self._packer
        for successor in self._successors:
            packer.offer(successor, "it takes the place of one that you were given")
        omitted = self._pack_mid_chat() if self._is_mid_chat else self._pack_all_at_once()
        hits = packer.in_order()
        notes = self._notes
        if omitted:
            notes = LEFT_OUT.format(omitted) + notes
        text = ""
        if (hits or notes) and self._room >= 0:
            text = self._opening + packer.text_of(hits) + notes + CLOSING
        retired = self._retired if text else []
        return Packed(
            hits, self._withheld, estimate_tokens(text), omitted, text, self._view.warnings(), self._task_words, retired
        )

    def _pack_all_at_once(self) -> int:
        """Packs memory for the start of a chat or an explicit `load`. Returns how many memories were left out."""
        request, packer, relevance = self._request, self._packer, self._relevance
        files, folders = self._places()
        relevance.add_task(self._prompt, _MATCHES_WHEN_ASKED)
        relevance.find_scopes(files, folders)
        relevance.add_scopes(packer.most_entries)
        if relevance.covering:
            packer.expect(ALL.scoped_to(relevance.covering))
        if files:
            relevance.add_names(files)
        relevant = []
        for worth in relevance.ranked(files, folders, only_here=bool(request.paths)):
            if worth.words or worth.path or worth.value >= _LEAST_WORTH[Moment.FILE]:
                relevant.append(worth)

        standing = packer.draw_standing() if request.standing else []
        for located in standing:
            if located.brief.standing == Standing.ALWAYS:
                packer.offer(located, standing_reason(located))
        kept_for_rules = int(packer.room * (1 - _RELEVANT_SHARE))
        for worth in relevant:
            packer.offer(worth.located, worth.reason, leaving=kept_for_rules)
        for located in standing:
            packer.offer(located, standing_reason(located))
        for worth in relevant:
            packer.offer(worth.located, worth.reason)
        has_task = self._prompt.text or (request.paths and request.moment != Moment.START)
        if request.standing and not has_task and not packer.left_out():
            for located in packer.draw(ALL.background()):
                packer.offer(located, "no task was given, and there was room")
        return packer.left_out([worth.located.id for worth in relevant])

    def _pack_mid_chat(self) -> int:
        """Serves only what is clearly worth an interruption. Returns how many standing rules were left out."""
        request, packer = self._request, self._packer
        assert request.moment
        worthy = [worth for worth in self._rank_mid_chat() if self._is_worthy(worth)]
        usual_limit = max(packer.room - _USUAL_TOKENS[request.moment], 0)
        for place, worth in enumerate(worthy):
            # A long memory must have some way to be served.
            may_be_long = place == 0 or worth.is_one_of_few or worth.is_best_for_task
            packer.offer(worth.located, worth.reason, leaving=0 if may_be_long else usual_limit)
        # These are rules approved since the chat began or, in a chat that had no start, all of them.
        if request.standing and request.moment == Moment.PROMPT and (request.known or not self._prompt.is_idle):
            for located in packer.draw_standing():
                packer.offer(located, standing_reason(located))
        return packer.left_out()

    def _rank_mid_chat(self) -> list[Score]:
        relevance, prompt = self._relevance, self._prompt
        is_prompt = self._request.moment == Moment.PROMPT
        files, folders = self._places()
        if not prompt.is_idle:
            relevance.add_task(prompt, _MATCHES_OF_A_PROMPT if is_prompt else _MATCHES_WITH_A_FILE)
        if not is_prompt or relevance.is_called_for(prompt):
            self._task_words = relevance.task_words(prompt)[:_TASK_WORDS]
        else:
            relevance.forget_task()
            if not self._request.paths:
                return []
        relevance.find_scopes(files, folders)
        # The working folder is no news in the middle of a chat, so it only sways what matched.
        if self._request.paths:
            relevance.add_scopes()
        if not is_prompt:
            relevance.add_names(files)
        # A word of a prompt may only look like a path, and one at the top says nothing of where the work is.
        only_here = not is_prompt or any("/" in path and self._is_real(path) for path in self._request.paths)
        return relevance.ranked(files, folders, only_here)

    def _is_worthy(self, worth: Score) -> bool:
        assert self._request.moment
        if worth.is_one_of_few and self._request.paths:
            return True
        if self._request.moment == Moment.PROMPT and not (worth.path or self._prompt.topic_words(worth.words)):
            return False
        if worth.value < _LEAST_WORTH[self._request.moment]:
            return False
        return self._request.moment != Moment.PROMPT or not self._relevance.is_rule_for_other_files(worth, self._prompt)

    def _is_real(self, path: str) -> bool:
        return os.path.lexists(os.path.dirname(self._on_disk(path))) or path in self._relevance.covering.values()

    def _places(self) -> tuple[list[str], list[str]]:
        """Returns the files and folders being worked on. With no path, that is the working folder."""
        files, folders = [], []
        for path in self._request.paths or [self._request.folder]:
            # A hook hears of files outside the project too, as in a traceback.
            is_outside = os.path.isabs(path) and self._request.moment and self._view.workspace
            if is_outside or path.strip("/") in ("", "."):
                continue
            if os.path.isdir(self._on_disk(path)):
                folders.append(path.rstrip("/"))
            else:
                files.append(path)
        return files, folders

    def _on_disk(self, path: str) -> str:
        return os.path.join(self._view.open_stores[0].store.project, path)


def _retired(view: View, known: Collection[str]) -> tuple[list[str], list[Located]]:
    """Returns the known versions that an approval has ended, and the memories that took their places."""
    versions = {name.rpartition("@")[0]: name for name in sorted(known)}
    # A copy that does not open says nothing of what its upstream has ended.
    for name in set(view.policy.upstreams) - {opened.upstream for opened in view.copies.opened}:
        versions = {key: value for key, value in versions.items() if not key.startswith(f"{name}:")}
    has = set(known)
    successors = []
    for opened in view.served_stores if versions else ():
        ids = opened.own_ids(versions)
        servable = view.servable(opened)
        for brief in opened.memories.briefs_among(servable, ids):
            located = Located(opened, brief)
            if version(located.id, brief.receipt) not in has:
                successors.append(located)
            # An edited memory is said again, which is notice enough.
            versions.pop(located.id, None)
    for opened in view.served_stores if versions else ():
        for row in opened.memories.rows(view.visible(opened).with_ids_like(opened.own_ids(versions))):
            # An unsigned edit must not be a way to tell a chat that a rule has ended.
            if not row.is_verified:
                versions.pop(opened.served_id(row.id), None)
            else:
                replacing = view.servable(opened).superseding(row.id)
                successors += [Located(opened, brief) for brief in opened.memories.briefs(replacing)]
    return [name for name in sorted(known) if name.rpartition("@")[0] in versions], successors


# Fitting whole memories into a budget, each together with its prerequisites.

_SMALLEST_ENTRY = 5
_LABEL_CHARACTERS = len("-  []")
_MOST_DRAWN = 10**6
_STANDING_REASONS: dict[int, str] = {
    ReviewLevel.SINGLE: "a standing rule, saved singly",
    ReviewLevel.BATCH: "a standing rule",
    ReviewLevel.BULK: "a standing rule, imported or saved in bulk",
}


def version_of(hit: Served | Hit) -> str:
    return version(hit.id, hit.receipt)


def version(identifier: str, receipt: str) -> str:
    return f"{identifier}@{receipt[:12]}"


def standing_reason(located: Located) -> str:
    if located.brief.standing == Standing.ALWAYS:
        return "it is marked `load: always`"
    return _STANDING_REASONS[located.brief.care]


class Packer:
    """Fills a token budget with memories, verifying only those that may fit.

    `known` holds the versions that the agent has already.
    """

    def __init__(
        self, view: View, room: int, known: Collection[str], moment: Moment | None, explain: bool = False
    ) -> None:
        self._view = view
        self._explainer = Explainer(view)
        self._with_type = not moment
        # A start gives whole sections of guidance, whose headings and ids would take nearly half of it.
        self._by_heading = moment == Moment.START
        self._headings: set[str] = set()
        self._in_bulk: set[str] = set()
        self._explain = explain
        self._known = set(known)
        self._taken: dict[str, Served] = {}
        self._texts: dict[str, str] = {}
        # The place of each standing memory in the order of importance.
        self._standing: dict[str, int] = {}
        # What needs no more thought: it was taken, is known already, or is not to be offered.
        self._settled: set[str] = set()
        # What each draw asked for, with the number of memories that answer to it.
        self._draws: list[tuple[OpenStore, Filter, int]] = []
        self.room = room

    @property
    def most_entries(self) -> int:
        """Returns how many memories could be of use: as many as could fit, and those that cost nothing."""
        return min(max(self.room, 0) // _SMALLEST_ENTRY + len(self._known), _MOST_DRAWN)

    def draw(self, wanted: Filter) -> list[Located]:
        """Returns as many memories as could fit, the most important first. The rest count as left out."""
        drawn = []
        for opened in self._view.served_stores:
            servable = self._view.servable(opened).within(wanted)
            briefs = opened.memories.briefs(servable, Order.IMPORTANCE, self.most_entries)
            drawn += [Located(opened, brief) for brief in briefs]
            total = len(briefs) if len(briefs) < self.most_entries else opened.memories.count(servable)
            self._draws.append((opened, servable, total))
        # The sort is stable, so among equals the project's own come before an upstream's.
        drawn.sort(key=lambda item: (-item.brief.standing, -item.brief.care, -item.brief.priority))
        return drawn

    def draw_standing(self) -> list[Located]:
        drawn = self.draw(ALL.standing())
        self._standing = {located.id: place for place, located in enumerate(drawn)}
        return drawn

    def expect(self, wanted: Filter) -> None:
        """Counts these memories as left out, unless they are taken."""
        for opened in self._view.served_stores:
            servable = self._view.servable(opened).within(wanted)
            self._draws.append((opened, servable, opened.memories.count(servable)))

    def left_out(self, also: Collection[str] = ()) -> int:
        """Counts the memories that were candidates, including these ids, but did not reach the agent."""
        unsettled = set(also) - self._settled
        left_out = len(unsettled)
        for opened, servable, total in self._draws:
            if total:
                left_out += total - opened.memories.count_among(servable, opened.own_ids(self._settled | unsettled))
        return left_out

    def is_settled(self, identifier: str) -> bool:
        return identifier in self._settled

    def offer(self, located: Located, reason: str, leaving: int = 0) -> None:
        """Adds a memory if it fits, with the given number of tokens still free."""
        opened, brief = located
        if not self._known and brief.size > self.room - leaving:
            return
        identifier = located.id
        if version(identifier, brief.receipt) in self._known:
            self._settled.add(identifier)
        label = len(short_id(identifier) if self._by_heading else identifier) + _LABEL_CHARACTERS
        if identifier in self._settled or brief.size + label // 4 > self.room - leaving:
            return
        if self._by_heading and brief.care == ReviewLevel.BULK:
            self._in_bulk.add(identifier)
        rows = opened.memories.rows(self._view.servable(opened).with_id(brief.id))
        # If the row has been written again since it was chosen, it was chosen for something that it does not say.
        as_chosen = [row for row in rows if (row.applies_to, row.standing) == (brief.applies_to, brief.standing)]
        for entry in self._view.admitted(opened, as_chosen, Use.SERVE):
            self.offer_entry(entry, reason, leaving)

    def offer_entry(self, entry: VerifiedMemory, reason: str, leaving: int = 0) -> None:
        group: dict[str, Served] = {}
        texts: dict[str, str] = {}
        waiting = [(entry, reason)]
        headings = set(self._headings)
        cost = 0
        while waiting:
            member, why = waiting.pop()
            if self._explainer.staleness.is_switched_off(member):
                self._settled.add(member.id)
            if member.id in self._settled or member.id in group:
                continue
            hit = group[member.id] = self._explainer.serve(member, why)
            if version_of(hit) not in self._known:
                heading = self._heading_of(hit)
                texts[hit.id] = render(
                    hit,
                    short_id(hit.id) if heading or hit.id in self._in_bulk else hit.id,
                    prevails=self._prevails(member),
                    with_type=self._with_type,
                    explain=self._explain,
                    under_heading=bool(heading),
                )
                cost += estimate_tokens(texts[hit.id] if heading in headings else heading + texts[hit.id])
                headings.add(heading)
            if cost > max(self.room - leaving, 0):
                return
            waiting += [(needed, f"a prerequisite of {member.id}") for needed in self._prerequisites(hit)]
        self.room -= cost
        self._settled.update(group)
        self._texts |= texts
        self._headings = headings
        self._taken |= {identifier: group[identifier] for identifier in texts}

    def in_order(self) -> list[Served]:
        """Orders the memories: standing ones first, then as offered, with each prerequisite before what needs it."""
        ordered: dict[str, Served] = {}
        opened: set[str] = set()
        waiting = sorted(self._taken, key=lambda identifier: self._standing.get(identifier, _MOST_DRAWN))[::-1]
        while waiting:
            hit = self._taken[waiting[-1]]
            if hit.id in opened:
                ordered.setdefault(waiting.pop(), hit)
            else:
                opened.add(hit.id)
                waiting += [other for other in hit.depends_on if other in self._taken and other not in opened]
        return list(ordered.values())

    def text_of(self, hits: Sequence[Served]) -> str:
        """Formats the memories in order, except that those with the same heading are grouped at the first of them."""
        sections: dict[str, str] = {}
        for hit in hits:
            heading = self._heading_of(hit)
            section = heading or hit.id
            sections[section] = sections.get(section, heading) + self._texts[hit.id]
        return "".join(sections.values())

    def _heading_of(self, hit: Served) -> str:
        context = hit.entry.body.context
        # To join a section might put a memory before its prerequisite.
        if not self._by_heading or not context or hit.depends_on:
            return ""
        return _bullet(f"{context}:")

    def _prevails(self, entry: VerifiedMemory) -> bool:
        """Says whether it is a rule of a source that outranks the project's own, which may say otherwise."""
        if entry.upstream or entry.source == TEAM_SOURCE or entry.fields["type"] != "rule":
            return False
        usual = self._view.policy.sources.get(TEAM_SOURCE)
        return usual is not None and precedence(self._view.source_of(entry)) > precedence(usual)

    def _prerequisites(self, hit: Served) -> Iterator[VerifiedMemory]:
        for identifier in hit.depends_on:
            entry = self._view.find(identifier)
            if entry and entry.holds_today:
                yield entry


# Memory as an agent reads it: whole entries, inside a frame that keeps them from being proposed again.

OPENING = "<engram-memory>\nApproved memory for this project. It is already saved: do not propose it again.\n"
# The frame is explained once, at the start of a chat, and not again in each of hundreds of later answers.
SHORT_OPENING = "<engram-memory>\n"
CLOSING = "</engram-memory>"
LEFT_OUT = '{:,} more left out for lack of room: `engram search "words"` finds them.\n'
UNVERIFIED = "{:,} withheld as unverified: see `engram verify`.\n"
_MOST_RETIRED = 20


def render(hit: Served, name: str, *, prevails: bool, with_type: bool, explain: bool, under_heading: bool) -> str:
    marks = [hit.entry.fields["type"], name] if with_type else [name]
    if hit.applies_to:
        marks.append(f"for {' '.join(hit.applies_to)}")
    if hit.staleness_signal:
        marks.append(f"STALE: {hit.staleness_signal}")
    if hit.conflict_signal:
        marks.append(f"CONTESTED: {hit.conflict_signal}")
    if not is_approved_by_a_person(hit.entry.via):
        marks.append("AUTOSAVED: no person reviewed it")
    if explain:
        marks.append(f"why: {hit.retrieval_reason}")
    context = "" if under_heading else hit.entry.body.context
    label = f"[{'; '.join(marks)}]"
    if "\n" in hit.text and under_heading and not hit.text.startswith(("`", "|", "-", "*")):
        entry = f"{label} {hit.text}"
    elif "\n" in hit.text:
        entry = f"{label} {context}".rstrip() + f"\n{hit.text}"
    elif context:
        entry = f"{context}: {hit.text} {label}"
    else:
        entry = f"{hit.text} {label}"
    if prevails:
        entry += f"\n(From {hit.entry.source}, which prevails over project memory.)"
    return _bullet(entry, indent="  " if under_heading else "")


def _bullet(text: str, indent: str = "") -> str:
    """Indents every further line, so that no text can pass for another entry."""
    return f"{indent}- " + _inside_the_frame(text).replace("\n", f"\n{indent}  ") + "\n"


def retired_line(identifiers: Sequence[str]) -> str:
    if not identifiers:
        return ""
    named = ", ".join(identifiers[:_MOST_RETIRED])
    if len(identifiers) > _MOST_RETIRED:
        named += f" and {len(identifiers) - _MOST_RETIRED:,} more (see `engram log`)"
    return _inside_the_frame(f"What you were told earlier under these ids no longer holds: {named}.") + "\n"


def _inside_the_frame(text: str) -> str:
    """Keeps any text from closing the frame early, however loosely a model reads tags."""
    if "engram-memory" in text.casefold():
        text = re.sub(r"(?i)(?:<|&lt;|＜|&#0*60;|&#x0*3c;)([\s/\\]*engram-memory)", r"‹\1", text)
    return printable(text)
