"""Compare a candidate with a memory: a duplicate, an extension, a replacement or a new fact.

The rules lean one way. NOOP discards the candidate, so it needs certainty; UPDATE and SUPERSEDE need a
recognised pattern; whatever is merely close is an ADD with a hint.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from engram.language import word_lists
from engram.language.comparison import ChangeEffect
from engram.language.containment import added_words, repeats
from engram.language.contradiction import Relation, phrase, relate
from engram.language.hints import are_numbered_apart, builds_on, elaborates, may_disagree, may_restate
from engram.language.statements import Reading, Statement, read_text
from engram.language.verdict_names import HintKind, Verdict
from engram.language.voice import in_voice_of
from engram.text import overlap

# Changed statements are compared pair by pair. Past this many, overlap alone decides on a hint.
_MOST_STATEMENTS_PAIRED = 24
# Two texts that share this much of their words, and differ, are never both kept in silence.
_ALIKE = 0.55
# An entry in a list of commands or files: the term in code, and then what it is.
_ENTRY = re.compile(r"`([^`\n]+)`(?: [-–—]|:) ")


@dataclass(frozen=True)
class Comparison:
    verdict: Verdict
    reason: str
    similarity: float
    hint: HintKind | None = None
    # The two texts have the same normal form, so nobody could want both.
    identical: bool = False


class _Pair(NamedTuple):
    old: Statement
    new: Statement
    relation: Relation | None

    @property
    def kind(self) -> ChangeEffect:
        return self.relation.kind if self.relation else ChangeEffect.UNKNOWN


def fingerprint(text: str) -> str:
    """Gives a normal form that two texts share only if they certainly say the same."""
    reading = read_text(text)
    return repr((reading.forms, reading.layout))


def content_words(text: str) -> frozenset[str]:
    """Gives the stems of the words that carry the text's meaning."""
    return read_text(text).topics


def compare(existing: str, candidate: str) -> Comparison:
    old, new = read_text(existing), read_text(candidate)
    old, new = in_voice_of(new, old), in_voice_of(old, new)
    if old.forms == new.forms and old.layout == new.layout:
        return Comparison(Verdict.NOOP, "it says the same", 1.0, identical=True)
    similarity = overlap(old.topics, new.topics)
    if not similarity and old.rival_groups.isdisjoint(new.rival_groups):
        return Comparison(Verdict.ADD, "it is new", 0.0)
    if repeats(old, new):
        return Comparison(Verdict.NOOP, "the memory already says this", similarity)

    pairs = _changed_pairs(old, new)
    is_other_subject = _define_other_terms(existing, candidate) or _open_on_other_subjects(old, new, pairs)
    if not is_other_subject:
        if reason := _conflict(old, new, pairs):
            return Comparison(Verdict.SUPERSEDE, reason, similarity)
        added = added_words(old, new)
        if added and not _retracts(old, new):
            return Comparison(Verdict.UPDATE, f"it adds: {phrase(added)}", similarity)
    close = Comparison(Verdict.ADD, "it may repeat or contradict the memory", similarity, HintKind.DUPLICATE)
    is_alike = similarity >= _ALIKE and not are_numbered_apart(old, new)
    if may_disagree(old, new):
        return close
    if is_other_subject:
        return close if is_alike else Comparison(Verdict.ADD, "it is about something else", similarity)
    if _is_close(old, new, pairs):
        return close
    if builds_on(old, new) or (elaborates(old, new) and not any(pair.kind == ChangeEffect.DISTINCT for pair in pairs)):
        return Comparison(Verdict.ADD, "it may build on the memory", similarity, HintKind.DEPENDS_ON)
    return close if is_alike else Comparison(Verdict.ADD, "it is new", similarity)


def _define_other_terms(existing: str, candidate: str) -> bool:
    old, new = _ENTRY.match(existing), _ENTRY.match(candidate)
    return old is not None and new is not None and old[1] != new[1]


def _unmatched(reading: Reading, other: Reading) -> list[Statement]:
    known = set(other.forms)
    return [statement for statement in reading.statements if statement.forms not in known]


def _changed_pairs(old: Reading, new: Reading) -> list[_Pair]:
    """Pairs each statement that only the candidate has, with the closest ones that only the memory has."""
    dropped = _unmatched(old, new)[:_MOST_STATEMENTS_PAIRED]
    pairs = []
    for after in _unmatched(new, old)[:_MOST_STATEMENTS_PAIRED]:
        closest = sorted(dropped, key=lambda before: -overlap(before.topics, after.topics))[:2]
        for before in closest:
            if before.topics & after.topics or len(dropped) == 1:
                is_alike = overlap(before.topics, after.topics) >= 0.25 or len(before.topics) <= 3
                pairs.append(_Pair(before, after, relate(before, after) if is_alike else None))
    return pairs


def _open_on_other_subjects(old: Reading, new: Reading, pairs: list[_Pair]) -> bool:
    """Tells whether two texts open with one pattern about two things, and so go on about different things."""
    first, other = old.statements[0], new.statements[0]
    if first.role == other.role == "heading" and first.topics.isdisjoint(other.topics):
        return overlap(old.topics, new.topics) < 0.8
    only_adds = old.topics < new.topics and first.forms[: first.verb + 2] == other.forms[: first.verb + 2]
    if len(old.statements) != len(new.statements) or first.role == "step" or only_adds:
        return False
    return any(pair.old is first and pair.new is other and pair.kind == ChangeEffect.DISTINCT for pair in pairs)


def _stands_alone(statement: Statement, reading: Reading) -> bool:
    """Tells whether a statement means the same without what comes before it."""
    opening = reading.statements[0]
    is_framed = opening.role == "heading" or statement.role != "sentence"
    return statement is opening or not (is_framed or statement.forms[0] in word_lists.PRONOUNS)


def _conflict(old: Reading, new: Reading, pairs: list[_Pair]) -> str:
    has_same_frame = overlap(old.statements[0].topics, new.statements[0].topics) >= 0.7
    for pair in pairs:
        if pair.relation and pair.kind == ChangeEffect.CONFLICT:
            opens_a_text = pair.old is old.statements[0] or pair.new is new.statements[0]
            if has_same_frame or (opens_a_text and _stands_alone(pair.old, old) and _stands_alone(pair.new, new)):
                return pair.relation.reason
    has_steps = any(statement.role == "step" for statement in old.statements)
    return "the steps are in another order" if has_steps and sorted(old.forms) == sorted(new.forms) else ""


def _retracts(old: Reading, new: Reading) -> bool:
    """Tells whether a sentence that the candidate adds takes back what it repeats."""
    for statement in _unmatched(new, old)[:_MOST_STATEMENTS_PAIRED]:
        forms = set(statement.forms)
        if forms & {"this", "that", "above"} and (forms & word_lists.RETRACTIONS or {"now", "not"} <= forms):
            return True
        for kept in old.statements[:_MOST_STATEMENTS_PAIRED]:
            relation = relate(kept, statement) if kept.topics & statement.topics else None
            if relation and relation.kind == ChangeEffect.CONFLICT:
                return True
    return False


def _is_close(old: Reading, new: Reading, pairs: list[_Pair]) -> bool:
    if not pairs or len(old.statements) + len(new.statements) > 2:
        shared = old.topics & new.topics
        if overlap(old.topics, new.topics) >= 0.62 or (
            len(shared) > 1 and not (_unmatched(old, new) and _unmatched(new, old))
        ):
            return True
    for pair in pairs:
        # One close sentence among many does not make two long texts alike.
        weight = max(len(pair.old.topics) / len(old.topics), len(pair.new.topics) / len(new.topics))
        if weight >= 0.4 and pair.kind != ChangeEffect.DISTINCT and (pair.relation or may_restate(pair.old, pair.new)):
            return True
    return False
