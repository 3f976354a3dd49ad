"""What an agent should know now, within a budget. docs/recall.md says what comes when, and why."""

import os
from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import NamedTuple

from engram.errors import Refused
from engram.index.queries import ALL
from engram.index.rows import Standing
from engram.index.tokens import estimate_tokens
from engram.recall import rendering
from engram.recall.explain import Hit
from engram.recall.packer import Packer, standing_reason, version
from engram.recall.prompts import Prompt
from engram.recall.relevance import Located, Relevance, Worth
from engram.recall.view import View

# With a file in hand, a poor match for the task may still be the one that is needed.
_MATCHES_WHEN_ASKED, _MATCHES_OF_A_PROMPT, _MATCHES_WITH_A_FILE = 12, 16, 30
# Of the room, what relevant memory may hold back from standing rules, so that neither crowds the other out.
_RELEVANT_SHARE = 0.4
_TASK_WORDS = 24


class Moment(StrEnum):
    """When a hook gives memory unasked. Without a moment, somebody asked, and gets whatever matches."""

    START = "start"
    PROMPT = "prompt"
    FILE = "file"
    # All three in turn, as a new chat would get them.
    CHAT = "chat"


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


class _LoadedFields(NamedTuple):
    hits: list[Hit]
    withheld: int
    tokens: int
    omitted: int
    # What to give the agent. Empty if there is nothing to say.
    text: str
    warnings: list[str]


class Loaded(_LoadedFields):
    """What `load` gives. Its last two attributes are for hooks, and stand outside the tuple."""

    # The words of the task that memory holds, to pass as the task when a file is read. Empty for an idle task.
    task_words: Sequence[str] = ()
    # The versions in `known` that no longer hold. The text says so, and the caller should forget them.
    retired: Sequence[str] = ()


def load(view: View, request: Request) -> Loaded:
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
        self._notes = rendering.retired_line([name.rpartition("@")[0] for name in self._retired])
        if withheld and request.moment != Moment.FILE:
            self._notes += rendering.UNVERIFIED.format(withheld)
        self._opening = rendering.SHORT_OPENING if self._is_mid_chat and request.known else rendering.OPENING
        frame = f"{self._opening}{rendering.LEFT_OUT.format(10**6)}{self._notes}{rendering.CLOSING}\n"
        self._room = request.budget - estimate_tokens(frame)
        self._packer = Packer(view, self._room, request.known, with_type=not request.moment, explain=request.explain)
        self._relevance = Relevance(view)
        self._prompt = Prompt(request.task)
        self._task_words: list[str] = []

    def run(self) -> Loaded:
        packer = self._packer
        for successor in self._successors:
            packer.offer(successor, "it takes the place of one that you were given")
        omitted = self._pack_mid_chat() if self._is_mid_chat else self._pack_all_at_once()
        hits = packer.in_order()
        notes = self._notes
        if omitted:
            notes = rendering.LEFT_OUT.format(omitted) + notes
        text = ""
        if (hits or notes) and self._room >= 0:
            text = self._opening + "".join(map(packer.text_of, hits)) + notes + rendering.CLOSING
        loaded = Loaded(hits, self._withheld, estimate_tokens(text), omitted, text, self._view.warnings())
        loaded.task_words = self._task_words
        loaded.retired = self._retired if text else []
        return loaded

    def _pack_all_at_once(self) -> int:
        """Serves the start of a chat, or whoever asks. Returns how many memories were left out."""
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
                packer.offer(located, self._standing_reason(located))
        kept_for_rules = int(packer.room * (1 - _RELEVANT_SHARE))
        for worth in relevant:
            packer.offer(worth.located, worth.reason, leaving=kept_for_rules)
        for located in standing:
            packer.offer(located, self._standing_reason(located))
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
                packer.offer(located, self._standing_reason(located))
        return packer.left_out()

    def _rank_mid_chat(self) -> list[Worth]:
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

    def _standing_reason(self, located: Located) -> str:
        """Says what decided a rule's place only for a hook's moment. Programs compare the reason of a plain load."""
        return standing_reason(located, in_detail=self._request.moment is not None)

    def _is_worthy(self, worth: Worth) -> bool:
        assert self._request.moment
        if worth.is_one_of_few and self._request.paths:
            return True
        if self._request.moment == Moment.PROMPT and not (worth.path or self._prompt.telling(worth.words)):
            return False
        return worth.value >= _LEAST_WORTH[self._request.moment]

    def _is_real(self, path: str) -> bool:
        return os.path.lexists(os.path.dirname(self._on_disk(path))) or path in self._relevance.covering.values()

    def _places(self) -> tuple[list[str], list[str]]:
        """Returns the files and the folders in hand. With no path, the working folder is one."""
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
