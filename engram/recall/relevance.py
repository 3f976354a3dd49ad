"""How much each memory is worth to an agent with a task and some open files (docs/recall.md, "Ranking")."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple

from engram import limits
from engram.formats.globs import can_overlap, covered, fixed_folders
from engram.index.database import OpenStore
from engram.index.fulltext import Match
from engram.index.queries import ALL, Brief, Order
from engram.index.terms import WEAK_WORDS, is_filler, query_terms, stem
from engram.recall.view import View

# What a prompt is about, if anything. Most turns of a chat are about the chat, and need no memory.

# Words that steer a chat, and name no subject.
_STEERING = """continue proceed carry ahead resume stop wait pause undo redo retry next previous last first second third
    one two three option choice approach instead sure right wrong correct fine good great nice perfect cool awesome
    excellent cheers yep yeah yup nope nah hmm sorry mind never looks look sounds sound seems mean meant left
    explain summarize summarise summary simply simpler shorter longer better worse different difference between
    help answer question understand agree finish start begin rest still anyway actually exactly maybe see write"""
# Any program's failure says these, whatever it is about.
_FAILING = """error exception fatal uncaught unhandled panic panicked traceback stack trace backtrace thread main call
    recent last file line module function method class object attribute type undefined null nil none runtime invalid
    return info warn warning debug"""
# A request for work opens with one of these. What follows it, up to a word that opens another phrase, is its object.
_WORKING = """add fix create write make update change edit remove delete drop rename move implement refactor run build
    generate install upgrade bump configure debug test deploy"""
_POLITE = "please now ok okay so and then also can could would you let's lets i we need want to"
_PHRASE_OPENERS = "about for to in into on of from with at by like so that which and but because when"
_VAGUE_OBJECTS = "bug issue problem typo mistake code comment name word sentence text new"
_PROGRAM_OUTPUT = r"^\s\s|^\t|^#\d|(?:Error|Exception|error|panic)(?::| in | \()|^Traceback|\.\w+:\d+:|\d\d:\d\d:\d\d"
# A word that a program printed says less than one that a person chose: it takes three to count as two.
_PRINTED_WEIGHT = 0.7
_ENOUGH_WEIGHT = 2
_SHORTEST_SUBJECT = 5
# What people call the things that paths abbreviate.
_LONGER_NAMES = {
    "py": "python",
    "ts": "typescript",
    "tsx": "typescript react",
    "js": "javascript",
    "jsx": "javascript react",
    "rs": "rust",
    "rb": "ruby",
    "md": "markdown",
    "docs": "documentation",
    "db": "database",
}
_NAME_IN_CODE = r"[a-z][A-Z]|\w[_.]\w"
_FEWEST_WORDS_OF_A_REQUEST = 3
_MOST_WORDS_OF_AN_OBJECT = 4
_END_CHARACTERS = 300
_LONG_CHARACTERS = 1000


class Prompt:
    def __init__(self, text: str) -> None:
        half = limits.QUERY_CHARACTERS // 2
        self.text = text.strip()
        if len(self.text) > 2 * half:
            self.text = f"{self.text[: half - 1]}\n{self.text[-half:]}"

    @cached_property
    def weights(self) -> dict[str, float]:
        """Maps the term of each word that could name a subject to what it counts for."""
        said, printed = self._parts
        weights = {}
        if printed:
            passed_over = f"{_STEERING} {_FAILING}"
            weights = dict.fromkeys(_distinctive_terms(printed, passed_over), _PRINTED_WEIGHT)
            weights |= dict.fromkeys(_distinctive_terms(self._beside_output, passed_over), 1.0)
        return weights | dict.fromkeys(_distinctive_terms(said, _STEERING), 1.0)

    @property
    def is_idle(self) -> bool:
        return not self.weights

    def queries(self) -> list[str]:
        """Returns what to search for. People put their question before or after what they paste, so both ends count."""
        if len(self.text) <= _LONG_CHARACTERS:
            return [self.text]
        return list(filter(None, ["\n".join(_ends(self._parts[0])).strip(), self._beside_output, self.text]))

    def topic_words(self, matched: Iterable[str]) -> list[str]:
        """Filters the words that a memory matched, keeping those that could name a topic."""
        return [word for word in matched if _key(word) in self.weights]

    def has_trigger_of(self, fields: Mapping[str, Any]) -> bool:
        triggers = (query_terms(str(trigger)).keys() for trigger in fields.get("triggers", ()))
        return any(terms and terms <= self.weights.keys() for terms in triggers)

    def names_place(self, globs: Sequence[str]) -> bool:
        """Says whether it names a folder, a file or a language that the globs do, as "billing" does `billing/**`."""
        names = re.findall(r"[^\W_]+", " ".join(glob for glob in globs if not glob.startswith("!")).lower())
        words = [f"{name} {_LONGER_NAMES.get(name, '')}" for name in names if name not in _COMMON_FOLDERS]
        return not query_terms(" ".join(words)).keys().isdisjoint(self.weights)

    def is_answered_by(self, matched: Iterable[str]) -> bool:
        """Says whether a memory matched enough words: two, a request's only subject, or the object of its verb."""
        words = set(map(_key, self.topic_words(matched)))
        if sum(self.weights[word] for word in words) >= _ENOUGH_WEIGHT:
            return True
        if len(words) == len(self.weights) == 1 and len(self.text.split()) >= _FEWEST_WORDS_OF_A_REQUEST:
            [subject] = words
            if len(subject) >= _SHORTEST_SUBJECT or subject.isdecimal():
                return True
        return not words.isdisjoint(self._objects)

    @cached_property
    def _parts(self) -> tuple[str, str]:
        return _said_and_printed(self.text)

    @cached_property
    def _beside_output(self) -> str:
        """Returns what a person may have typed on the first or last line of a long paste, with no break between."""
        if len(self.text) <= _LONG_CHARACTERS:
            return ""
        first, last = _ends(self.text)
        before, after = re.split(_PROGRAM_OUTPUT, first)[0], re.split(_PROGRAM_OUTPUT, last)[-1]
        return f"{before}\n{after}".strip()

    @cached_property
    def _objects(self) -> set[str]:
        """Returns the terms of what is to be worked on, such as the migration in "add a migration for orders"."""
        objects = " ".join(map(_object_of, {*_ends(self._parts[0]), *self._beside_output.split("\n")})).strip()
        return set(_distinctive_terms(objects, f"{_FAILING} {_VAGUE_OBJECTS}")) if objects else set()


def _ends(text: str) -> tuple[str, str]:
    """Returns the start of the first line, and the end of the last."""
    return text.partition("\n")[0][:_END_CHARACTERS], text.rpartition("\n")[2][-_END_CHARACTERS:]


def _object_of(line: str) -> str:
    """Returns the words that a request for work is about. Any other line has none."""
    words = list(dropwhile(lambda word: word.strip(",.!") in _POLITE.split(), line.lower().split()))
    if not words or words[0] not in _WORKING.split():
        return ""
    following = words[1 : 1 + _MOST_WORDS_OF_AN_OBJECT]
    return " ".join(takewhile(lambda word: word not in _PHRASE_OPENERS.split(), following))


def _distinctive_terms(text: str, passed_over: str) -> Iterator[str]:
    idle = set(map(stem, f"{passed_over} {WEAK_WORDS}".split()))
    for term, word in query_terms(text).items():
        is_small_number = word.isdecimal() and len(word) < 3
        if not (term in idle or is_filler(term) or is_small_number):
            yield term


@lru_cache(maxsize=256)
def _key(word: str) -> str:
    """Returns the term of a whole word, which comes after those of its parts."""
    return next(reversed(query_terms(word)), "")


def _said_and_printed(text: str) -> tuple[str, str]:
    if "\n" not in text and ":" not in text:
        return text, ""
    said, printed = [], []
    for line in text.split("\n"):
        if re.search(_PROGRAM_OUTPUT, line):
            printed.append(line)
        elif line.strip():
            said.append(line)
    return "\n".join(said), "\n".join(printed)


# Scoring.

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


class Score:
    """How relevant one memory is, and why."""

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
        self._found: dict[str, Score] = {}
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
        """Says whether some memory answers the prompt well enough for the prompt hook to serve it."""
        if any(prompt.is_answered_by(worth.words) for worth in self._found.values()):
            return True
        # A trigger is its author's word on when a memory is needed, so one is enough.
        for opened in self._view.served_stores:
            rowids = [worth.located.brief.rowid for worth in self._found.values() if worth.located.opened is opened]
            for row in opened.memories.rows(ALL.with_rowids(rowids).with_field("triggers")):
                if prompt.has_trigger_of(row.frontmatter):
                    return True
        return False

    def is_rule_for_other_files(self, worth: Score, prompt: Prompt) -> bool:
        """Says whether only everyday words tie a prompt to a rule for files that are not in hand.

        Such a rule would mislead, and comes anyway once one of its files is read.
        """
        opened, brief = worth.located
        if worth.path or not brief.applies_to or prompt.names_place(json.loads(brief.applies_to)):
            return False
        if any(re.search(_NAME_IN_CODE, word) for word in prompt.topic_words(worth.words)):
            return False
        rules = opened.memories.rows(ALL.with_rowids([brief.rowid]).of_type("rule"))
        return any(not prompt.has_trigger_of(row.frontmatter) for row in rules)

    def forget_task(self) -> None:
        self._found.clear()

    def task_words(self, prompt: Prompt) -> list[str]:
        """Returns the prompt's topic words that some memory holds, in the prompt's order."""
        words = {word for worth in self._found.values() for word in worth.words}
        return sorted(prompt.topic_words(words), key=prompt.text.find)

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

    def ranked(self, files: Sequence[str], folders: Sequence[str], only_here: bool) -> list[Score]:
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

    def _matches(self, query: str, limit: int) -> list[tuple[Score, Match]]:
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

    def _worth_of(self, opened: OpenStore, brief: Brief) -> Score:
        located = Located(opened, brief)
        identifier = located.id
        if identifier not in self._found:
            self._found[identifier] = Score(located)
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
