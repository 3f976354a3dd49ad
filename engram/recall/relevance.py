"""How much each memory is worth to an agent that has a task and some files in hand (docs/recall.md, "Ranking")."""

import json
import math
import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from engram.formats.globs import can_overlap, covered, fixed_folders
from engram.index.fulltext import Match
from engram.index.memories import Brief
from engram.index.open_store import OpenStore
from engram.index.queries import ALL, Order
from engram.index.terms import query_terms
from engram.recall.prompts import Prompt
from engram.recall.view import View

# The best match for the task is worth 1. These were tuned with benchmarks/tasks.py, and the result changes slowly.
_PATH_WORDS = 0.65
_SPECIFICITY = 1.35
_ELSEWHERE = -0.6
_LENGTH = -0.36
_USUAL_TOKENS, _LABEL_TOKENS, _LONG_TOKENS = 50, 4, 150
# Among a few memories no scope is rare, and yet each was meant for its files.
_SMALLEST_STORE = 100
# So few memories for one scope are all wanted with its files, however long they are.
_FEW = 5
_NAME_MATCHES = 15
_MOST_FOR_A_SCOPE = 60
_COMMON_FOLDERS = frozenset(("src", "lib", "libs", "source", "sources", "packages", "pkg"))


class Located(NamedTuple):
    """A memory that has not been read or hashed yet."""

    opened: OpenStore
    brief: Brief

    @property
    def id(self) -> str:
        return self.opened.served_id(self.brief.id)


class Worth:
    """One memory's claim to be served, and the reasons for it."""

    def __init__(self, located: Located) -> None:
        self.located = located
        self.for_task = self.for_names = self.for_scope = 0.0
        self.words: Sequence[str] = ()
        self.name_words: Sequence[str] = ()
        # The path that its globs cover.
        self.path: str | None = None
        self.is_one_of_few = False

    @property
    def value(self) -> float:
        tokens = min(self.located.brief.size + _LABEL_TOKENS, _LONG_TOKENS)
        return self.for_task + self.for_names + self.for_scope + _LENGTH * math.log(tokens / _USUAL_TOKENS)

    @property
    def is_best_for_task(self) -> bool:
        return self.for_task == 1

    @property
    def reason(self) -> str:
        reasons = []
        if self.path:
            reasons.append(f"applies to {self.path}")
        if self.words:
            reasons.append(f"matches {', '.join(self.words)}")
        if self.name_words and not self.path:
            reasons.append(f"mentions {', '.join(self.name_words)}, as the path does")
        return " and ".join(reasons)


class Relevance:
    """Gathers candidates from the task, the files' names and their scopes. Paths are from the project's top."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._found: dict[str, Worth] = {}
        self._total = sum(opened.memories.count_searchable() for opened in view.served_stores)
        self._scope_sizes: Counter[str] = Counter()
        # Each scope that covers one of the paths, with that path.
        self.covering: dict[str, str] = {}

    def add_task(self, prompt: Prompt, limit: int) -> None:
        for query in prompt.queries():
            matches = self._matches(query, limit)
            for worth, match in matches:
                share = match.score / matches[0][1].score
                if share > worth.for_task:
                    worth.for_task, worth.words = share, match.terms

    def is_called_for(self, prompt: Prompt) -> bool:
        """Says whether some memory answers the prompt well enough for a hook to speak."""
        if any(prompt.is_answered_by(worth.words) for worth in self._found.values()):
            return True
        # A trigger is its author's word on when a memory is needed, so one is enough.
        for opened in self._view.served_stores:
            rowids = [worth.located.brief.rowid for worth in self._found.values() if worth.located.opened is opened]
            for row in opened.memories.rows(ALL.with_rowids(rowids).with_field("triggers")):
                for trigger in row.frontmatter["triggers"]:
                    terms = query_terms(str(trigger)).keys()
                    if terms and terms <= prompt.weights.keys():
                        return True
        return False

    def forget_task(self) -> None:
        self._found.clear()

    def task_words(self, prompt: Prompt) -> list[str]:
        """Returns the prompt's telling words that some memory holds, in the prompt's order."""
        words = {word for worth in self._found.values() for word in worth.words}
        return sorted(prompt.telling(words), key=prompt.text.find)

    def add_names(self, paths: Sequence[str]) -> None:
        names = [name for path in paths for name in os.path.splitext(path)[0].split("/")]
        matches = self._matches(" ".join(name for name in names if name.lower() not in _COMMON_FOLDERS), _NAME_MATCHES)
        # The best of several poor matches should not count in full, so a word that one memory holds is the least.
        least = math.log(1 + self._total / 1.5)
        for worth, match in matches:
            worth.for_names = _PATH_WORDS * match.score / max(matches[0][1].score, least)
            worth.name_words = match.terms

    def find_scopes(self, files: Sequence[str], folders: Sequence[str]) -> None:
        if files or folders:
            for opened in self._view.served_stores:
                self._scope_sizes.update(opened.memories.scopes())
        for scope in self._scope_sizes:
            if not folders and _is_plainly_elsewhere(scope, files):
                continue
            globs = json.loads(scope)
            path = covered(globs, [*files, *folders]) or _folder_of(globs, folders)
            if path:
                self.covering[scope] = path

    def add_scopes(self, most: int = _MOST_FOR_A_SCOPE) -> None:
        for opened in self._view.served_stores:
            for scope in self.covering:
                wanted = self._view.servable(opened).scoped_to([scope])
                for brief in opened.memories.briefs(wanted, Order.IMPORTANCE_OF_FEW, most):
                    self._worth_of(opened, brief)

    def ranked(self, files: Sequence[str], folders: Sequence[str], only_here: bool) -> list[Worth]:
        """Returns the candidates, best first. With `only_here`, those that are scoped to other files are left out."""
        kept = []
        for worth in self._found.values():
            scope = worth.located.brief.applies_to
            if scope and scope in self.covering:
                total = max(self._total, _SMALLEST_STORE)
                worth.for_scope = _SPECIFICITY * math.log(total / self._scope_sizes[scope]) / math.log(total)
                worth.path, worth.is_one_of_few = self.covering[scope], self._scope_sizes[scope] <= _FEW
            elif scope and (files or folders) and not _reaches_into(json.loads(scope), folders):
                if only_here:
                    continue
                worth.for_scope = _ELSEWHERE
            kept.append(worth)
        return sorted(kept, key=lambda worth: (-worth.value, worth.located.id))

    def _matches(self, query: str, limit: int) -> list[tuple[Worth, Match]]:
        """Returns the best matches of all stores together, the best first."""
        found = []
        stores = self._view.served_stores
        query = query.encode(errors="replace").decode()
        for opened in stores if query.strip() else ():
            peers = [other.memories for other in stores if other is not opened]
            matches = opened.memories.leading(query, self._view.servable(opened), limit, peers)
            by_rowid = {match.rowid: match for match in matches}
            for brief in opened.memories.briefs(ALL.with_rowids(by_rowid)):
                found.append((Located(opened, brief), by_rowid[brief.rowid]))
        found.sort(key=lambda pair: (-pair[1].score, pair[0].id))
        return [(self._worth_of(*located), match) for located, match in found[:limit]]

    def _worth_of(self, opened: OpenStore, brief: Brief) -> Worth:
        located = Located(opened, brief)
        identifier = located.id
        if identifier not in self._found:
            self._found[identifier] = Worth(located)
        return self._found[identifier]


def _is_plainly_elsewhere(scope: str, files: Sequence[str]) -> bool:
    """Rules out the commonest kind of scope, one folder, without parsing it. A large store has hundreds."""
    folder = scope.removeprefix('["').removesuffix('/**"]')
    is_plain = folder.replace("/", "").replace("-", "").replace("_", "").isalnum()
    return is_plain and not any(folder.strip("/") in file for file in files)


def _folder_of(globs: list[str], folders: Sequence[str]) -> str | None:
    """Returns the first folder that the globs are about. `api/**/*.py` is about `api`, and `*.py` about none."""
    if folders:
        placed = [glob for glob in globs if glob.startswith("!") or all(fixed_folders(glob))]
        for folder in folders:
            if placed and _reaches_into(placed, [folder]):
                return folder
    return None


def _reaches_into(globs: list[str], folders: Sequence[str]) -> bool:
    return bool(folders) and can_overlap(globs, [f"{folder}/**" for folder in folders])
