"""Fitting whole memories into a budget, each together with its prerequisites."""

from collections.abc import Collection, Iterator

from engram.formats.policy import TEAM_SOURCE
from engram.index.open_store import OpenStore, VerifiedMemory
from engram.index.queries import ALL, Filter, Order
from engram.index.rows import Care, Standing
from engram.index.tokens import estimate_tokens
from engram.recall.explain import Explainer, Hit
from engram.recall.relevance import Located
from engram.recall.rendering import render
from engram.recall.view import View
from engram.trust.serving import Use, precedence

_SMALLEST_ENTRY = 5
_LABEL_CHARACTERS = len("-  []")
_MOST_DRAWN = 10**6
_STANDING_REASONS: dict[int, str] = {
    Care.SINGLE: "a standing rule, saved singly",
    Care.BATCH: "a standing rule",
    Care.BULK: "a standing rule, imported or saved in bulk",
}


def version_of(hit: Hit) -> str:
    return version(hit.id, hit.receipt)


def version(identifier: str, receipt: str) -> str:
    return f"{identifier}@{receipt[:12]}"


def standing_reason(located: Located, in_detail: bool) -> str:
    if located.brief.standing == Standing.ALWAYS:
        return "it is marked `load: always`"
    return _STANDING_REASONS[located.brief.care] if in_detail else "a standing rule"


class Packer:
    """Hashes a memory only if it may fit. `known` holds the versions that the agent has already."""

    def __init__(self, view: View, room: int, known: Collection[str], *, with_type: bool, explain: bool) -> None:
        self._view = view
        self._explainer = Explainer(view)
        self._with_type = with_type
        self._explain = explain
        self._known = set(known)
        self._taken: dict[str, Hit] = {}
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
        """Counts what was drawn or expected, and these ids, less what is settled."""
        unsettled = set(also) - self._settled
        left_out = len(unsettled)
        for opened, servable, total in self._draws:
            if total:
                left_out += total - opened.memories.count_among(servable, opened.own_ids(self._settled | unsettled))
        return left_out

    def is_settled(self, identifier: str) -> bool:
        return identifier in self._settled

    def offer(self, located: Located, reason: str, leaving: int = 0) -> None:
        """Takes a memory if that leaves so many tokens of the room."""
        opened, brief = located
        if not self._known and brief.size > self.room - leaving:
            return
        identifier = located.id
        if version(identifier, brief.receipt) in self._known:
            self._settled.add(identifier)
        if identifier in self._settled or brief.size + (len(identifier) + _LABEL_CHARACTERS) // 4 > self.room - leaving:
            return
        rows = opened.memories.rows(self._view.servable(opened).with_id(brief.id))
        # If the row has been written again since it was chosen, it was chosen for something that it does not say.
        as_chosen = [row for row in rows if (row.applies_to, row.standing) == (brief.applies_to, brief.standing)]
        for entry in self._view.admitted(opened, as_chosen, Use.SERVE):
            self.offer_entry(entry, reason, leaving)

    def offer_entry(self, entry: VerifiedMemory, reason: str, leaving: int = 0) -> None:
        group: dict[str, Hit] = {}
        texts: dict[str, str] = {}
        waiting = [(entry, reason)]
        cost = 0
        while waiting:
            member, why = waiting.pop()
            if self._explainer.staleness.is_switched_off(member):
                self._settled.add(member.id)
            if member.id in self._settled or member.id in group:
                continue
            hit = group[member.id] = self._explainer.hit(member, why)
            if version_of(hit) not in self._known:
                prevails = self._prevails(member)
                texts[hit.id] = render(hit, prevails=prevails, with_type=self._with_type, explain=self._explain)
                cost += estimate_tokens(texts[hit.id])
            if cost > max(self.room - leaving, 0):
                return
            waiting += [(needed, f"a prerequisite of {member.id}") for needed in self._prerequisites(hit)]
        self.room -= cost
        self._settled.update(group)
        self._texts |= texts
        self._taken |= {identifier: group[identifier] for identifier in texts}

    def in_order(self) -> list[Hit]:
        """Returns what stands first, then the rest as it was offered, with a prerequisite before what needs it."""
        ordered: dict[str, Hit] = {}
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

    def text_of(self, hit: Hit) -> str:
        return self._texts[hit.id]

    def _prevails(self, entry: VerifiedMemory) -> bool:
        """Says whether it is a rule of a source that outranks the project's own, which may say otherwise."""
        if entry.upstream or entry.source == TEAM_SOURCE or entry.fields["type"] != "rule":
            return False
        usual = self._view.policy.sources.get(TEAM_SOURCE)
        return usual is not None and precedence(self._view.source_of(entry)) > precedence(usual)

    def _prerequisites(self, hit: Hit) -> Iterator[VerifiedMemory]:
        for identifier in hit.depends_on:
            entry = self._view.find(identifier)
            if entry and entry.holds_today:
                yield entry
