"""Compare a candidate with a memory: a duplicate, an extension, a replacement, or a new fact that may need a hint.

The rules lean one way. NOOP discards the candidate, so it needs certainty; UPDATE and SUPERSEDE need a
recognised pattern; whatever is merely close is an ADD with a hint.
"""

import re
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple

from engram.formats.candidate import HintKind, Verdict
from engram.language import words
from engram.language.comparison import EXCLUSIVE_STEMS, ChangeEffect, Relation, added_words, phrase, relate, repeats
from engram.language.statements import Reading, Statement, match_passive_voice, read_text
from engram.language.words import stem_of, topic_words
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
    old, new = match_passive_voice(new, old), match_passive_voice(old, new)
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
    return statement is opening or not (is_framed or statement.forms[0] in words.PRONOUNS)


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
        if forms & {"this", "that", "above"} and (forms & words.RETRACTIONS or {"now", "not"} <= forms):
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


# Decide whether a memory is close enough to a new fact for a person to look at both.

_CHANGES = words.CHANGE_MARKS | words.CHANGE_VERBS
_LONGEST_VALUE = 3
_LIGHT_VERBS = frozenset(map(stem_of, ("go", "run", "live", "get", "make", "need", "keep", "take", "put")))


def _name_rivals(old: Statement, new: Statement) -> bool:
    dropped, brought = (
        {words.RIVALS.get(word.form.lower()) for word in side.words if word.stem not in other.topics}
        for side, other in ((old, new), (new, old))
    )
    return bool(dropped & brought - {None}) and not old.is_negative and not new.is_negative


def _open_alike(old: Statement, new: Statement) -> bool:
    """Tells whether both say where or how one thing is done, as in "put tests ..." or "logs go ..."."""
    if old.verb < 0 or old.is_negative or new.is_negative:
        return False
    common = [
        word
        for word, _ in takewhile(lambda pair: pair[0].stem == pair[1].stem, zip(old.words, new.words, strict=False))
    ]
    has_one_answer = any(word.stem in EXCLUSIVE_STEMS for word in common[old.verb : old.verb + 2])
    return has_one_answer and len(topic_words(common)) > 1


def may_restate(old: Statement, new: Statement) -> bool:
    """Tells whether the new statement may repeat or correct the old one in other words."""
    shared = old.topics & new.topics
    if len(shared) > 1 and shared in (old.topics, new.topics):
        return True
    old_subject, new_subject = topic_words(old.subject), topic_words(new.subject)
    if old_subject - new.topics and new_subject - old.topics and old_subject & new_subject:
        return False
    is_recognisable = len(shared) >= len(old.topics) / 2 or overlap(old.topics, new.topics) >= 0.33
    if is_recognisable and not _CHANGES.isdisjoint(new.forms):
        return True
    if _name_rivals(old, new) and (shared or min(len(old.topics), len(new.topics)) == 1):
        return overlap(old.topics, new.topics) >= 0.25 or not shared
    if _open_alike(old, new):
        return True
    have_amounts = all(any(word.kind == "number" for word in side.words) for side in (old, new))
    if have_amounts and old_subject and (old_subject <= shared or overlap(old.topics, new.topics) >= 0.4):
        return overlap(old.topics, new.topics) >= 0.3 and (len(shared) > 1 or old_subject == new_subject)
    return len(shared) > 1 and overlap(old.topics, new.topics) >= 0.62


def may_disagree(old: Reading, new: Reading) -> bool:
    """Tells whether one text forbids most of what the other speaks of, or gives the same label another value."""
    if not old.statements or not new.statements:
        return False
    first, other = old.statements[0], new.statements[0]
    shared = first.topics & other.topics
    label = _label(first)
    if label and label == _label(other):
        # Before a whole sentence, a label such as "Rule:" or "Tip:" names the kind of line, and not its subject.
        named = topic_words(first.words[: len(label)])
        is_value = min(len(first.topics - named), len(other.topics - named)) <= _LONGEST_VALUE
        if is_value or shared - named or len(named) > 1:
            return True
    ban = first if first.is_negative else other
    return first.is_negative != other.is_negative and len(shared) >= max(2, 0.6 * len(ban.topics))


def are_numbered_apart(old: Reading, new: Reading) -> bool:
    """Tells whether two texts differ only in whole numbers that count things off, as "shard 1" and "shard 2" do."""
    changed = old.topics ^ new.topics
    if not all(re.fullmatch(r"[a-z-]*\d+", topic) for topic in changed):
        return False
    # A lone number after a name may be a version, as in "Node 18".
    forms = old.statements[0].forms
    return len(changed) > 2 or any(a in words.NUMBERED_THINGS and b in changed for a, b in pairwise(forms))


def _label(statement: Statement) -> tuple[str, ...]:
    """Finds the words before the colon in "Linter: ruff", or before the dash in "`make lint` - runs ruff"."""
    for index, form in enumerate(statement.forms[:6]):
        if form in (":", "-"):
            return statement.forms[:index]
    return ()


def builds_on(old: Reading, new: Reading) -> bool:
    """Tells whether the new text names, after "requires", "after" or the like, what the old one is about."""
    if not old.statements:
        return False
    first = old.statements[0]
    end = next((i for i, form in enumerate(first.forms) if i and form in words.SCOPES), len(first.forms))
    about = topic_words(first.words[:end])
    for statement in new.statements:
        for index, form in enumerate(statement.forms):
            if form.removesuffix("s") in words.PREREQUISITE_CUES:
                needed = topic_words(statement.words[index + 1 : index + 7])
                if len(needed & about) >= max(2, 0.6 * len(needed)):
                    return True
    return False


def elaborates(old: Reading, new: Reading) -> bool:
    """Tells whether the new text has the old one's subject and most of its words, and says more about them."""
    about = old.topics - _LIGHT_VERBS
    shared, left_out = about & new.topics, about - new.topics
    return (
        len(shared) >= max(2, 2 * len(left_out))
        and len(new.topics - about) >= len(left_out) + 2
        # In a long text, two words are bound to turn up somewhere.
        and any(shared <= statement.topics for statement in new.statements)
        and left_out.isdisjoint(topic_words(old.statements[0].subject))
        and not any(character.isdigit() for topic in left_out for character in topic)
    )
