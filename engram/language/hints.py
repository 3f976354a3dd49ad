"""Decide whether a memory is close enough to a new fact for a person to look at both."""

import re
from itertools import pairwise, takewhile

from engram.language import word_lists
from engram.language.comparison import EXCLUSIVE_STEMS
from engram.language.statements import Reading, Statement
from engram.language.words import stem_of, topic_words
from engram.text import overlap

_CHANGES = word_lists.CHANGE_MARKS | word_lists.CHANGE_VERBS
_LONGEST_VALUE = 3
_LIGHT_VERBS = frozenset(map(stem_of, ("go", "run", "live", "get", "make", "need", "keep", "take", "put")))


def _name_rivals(old: Statement, new: Statement) -> bool:
    dropped, brought = (
        {word_lists.RIVALS.get(word.form.lower()) for word in side.words if word.stem not in other.topics}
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
    return len(changed) > 2 or any(a in word_lists.NUMBERED_THINGS and b in changed for a, b in pairwise(forms))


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
    end = next((i for i, form in enumerate(first.forms) if i and form in word_lists.SCOPES), len(first.forms))
    about = topic_words(first.words[:end])
    for statement in new.statements:
        for index, form in enumerate(statement.forms):
            if form.removesuffix("s") in word_lists.PREREQUISITE_CUES:
                needed = topic_words(statement.words[index + 1 : index + 7])
                if len(needed & about) >= max(2, 0.6 * len(needed)):
                    return True
    return False


def elaborates(old: Reading, new: Reading) -> bool:
    """Tells whether the new text takes up the old one's subject and most of its words, and says more about them."""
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
