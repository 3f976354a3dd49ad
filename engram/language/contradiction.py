"""Decide whether two statements are about one subject and cannot both hold: the ground for SUPERSEDE."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from engram.language import word_lists
from engram.language.alignment import WordEdit, find_edits
from engram.language.comparison import ChangeEffect, judge_change
from engram.language.containment import insertions
from engram.language.statements import Statement, make_statement
from engram.language.words import Word, stem_of, topic_words

_UNSTRESSED = word_lists.CHANGE_MARKS | word_lists.SPEAKERS | {"ne", "plus"}


class Relation(NamedTuple):
    kind: ChangeEffect
    reason: str = ""


_DISTINCT = Relation(ChangeEffect.DISTINCT)
_UNSURE = Relation(ChangeEffect.UNSURE)


def phrase(words: Sequence[Word]) -> str:
    """Gives a few words for the preview."""
    text = "".join(word.text if word.kind == "cjk" else f" {word.text} " for word in words[:12])
    text = " ".join(text.split())
    return text if len(text) <= 48 and len(words) <= 12 else text[:47] + "…"


def relate(old: Statement, new: Statement) -> Relation | None:
    """Finds how two statements that follow one pattern relate, or None if they do not follow one."""
    if reason := _rejection(old, new) or _reversal(old, new) or _exception(old, new):
        return Relation(ChangeEffect.CONFLICT, reason)
    announces_change = not word_lists.CHANGE_MARKS.isdisjoint(new.forms)
    old, new = _main_clause(old), _main_clause(new)
    if old.is_negative != new.is_negative:
        return _relate_opposites(old, new)
    edits = find_edits(_keys(old), _keys(new))
    if not edits:
        return _UNSURE
    changes = [edit for edit in edits if old.words[edit.old] and new.words[edit.new]]
    kept = len(old.words) - sum(len(old.words[edit.old]) for edit in edits)
    if not changes or kept < 0.3 * min(len(old.words), len(new.words)) or not kept:
        return None
    kinds = [judge_change(old, new, edit) for edit in changes]
    if ChangeEffect.DISTINCT in kinds:
        return _UNSURE if announces_change and len(changes) == 1 else _DISTINCT
    lost = sum(len(topic_words(old.words[edit.old])) for edit in edits if edit not in changes)
    gained = sum(len(topic_words(new.words[edit.new])) for edit in edits if edit not in changes)
    if ChangeEffect.UNKNOWN in kinds or lost > 2 or (ChangeEffect.UNSURE in kinds and (gained > 2 or len(changes) > 1)):
        return None
    if any(_changes_scope(old, new, edit) for edit in edits if edit not in changes) or ChangeEffect.UNSURE in kinds:
        return _UNSURE
    # With "in Go" changed to "in Python" as well, the two may well hold side by side.
    last = changes[-1].old
    if len(changes) > 1 and old.forms[last.start - 1] in word_lists.PLACES and old.words[last.start].kind != "number":
        return _UNSURE
    first = changes[0]
    return Relation(ChangeEffect.CONFLICT, f"{phrase(old.words[first.old])} becomes {phrase(new.words[first.new])}")


def _keys(statement: Statement) -> list[str]:
    return [word.stem if word.kind in ("plain", "name") else word.form for word in statement.words]


@lru_cache(maxsize=4096)
def _main_clause(statement: Statement) -> Statement:
    """Gives the statement without its reasons, asides and words such as "now"."""
    if statement.role == "code":
        return statement
    words: list[Word] = []
    verb = min(statement.verb, 0)
    for index, word in enumerate(statement.words):
        is_aside = word.after_pause and word.form in ("not", "which", "as", "it", "and")
        if index > max(statement.verb, 1) and (is_aside or word.form in ("because", "since", "so", "(")):
            break
        if index == statement.verb:
            verb = len(words)
        # "The team" is whoever speaks, but "team 3" is a subject.
        is_numbered = word.form in word_lists.SPEAKERS and "".join(statement.forms[index + 1 : index + 2]).isdigit()
        if is_numbered or word.form not in _UNSTRESSED:
            words.append(word)
    return make_statement(words, statement.role, verb)


def _claim(statement: Statement) -> frozenset[str]:
    """Finds what is affirmed or denied, whichever it is."""
    affirmed = [word for word in statement.words if word.form not in word_lists.NEGATIONS]
    return topic_words(affirmed) - {"avoid", "allow", "need", "requir"}


def _relate_opposites(old: Statement, new: Statement) -> Relation | None:
    old_claim, new_claim = _claim(old), _claim(new)
    if old_claim == new_claim and old_claim:
        same_frame = word_lists.SCOPES.intersection(old.forms) == word_lists.SCOPES.intersection(new.forms)
        return Relation(ChangeEffect.CONFLICT, "it says the opposite") if same_frame else _UNSURE
    if old_claim <= new_claim or new_claim <= old_claim:
        return _UNSURE if len(old_claim & new_claim) > 1 or (new.is_negative and new_claim <= old_claim) else None
    changed = old_claim ^ new_claim
    is_opposite = sum(stem_of(word) in changed for word in {*old.forms, *new.forms} if word in word_lists.ALTERNATIVES)
    return _DISTINCT if len(changed) == 2 and is_opposite < 2 else None


@lru_cache(maxsize=4096)
def _rejected_words(statement: Statement) -> frozenset[str]:
    """Finds what "X, not Y", "moved from Y to X" or "replaced Y with X" turns away from."""
    forms = statement.forms
    has_changed = not word_lists.CHANGE_VERBS.isdisjoint(forms)
    for index, word in enumerate(statement.words):
        is_contrast = (word.form == "not" and word.after_pause) or (word.form == "over" and "prefer" in forms)
        is_origin = word.form in ("replace", "replaced", "replaces", "dropped") or (word.form == "from" and has_changed)
        if is_contrast or is_origin:
            rest = statement.words[index + 1 : index + 5]
            rest = rest[1:] if is_contrast and rest and rest[0].form in ("with", "by", "through") else rest
            end = next((i for i, w in enumerate(rest) if w.form in word_lists.FILLER), len(rest))
            if end or is_contrast:
                return topic_words(rest[:end])
    return frozenset()


def _rejection(old: Statement, new: Statement) -> str:
    rejected = _rejected_words(new)
    if not rejected or not rejected <= old.topics or rejected & _rejected_words(old):
        return ""
    affirmed = _main_clause(old)
    if affirmed.is_negative or (rejected & topic_words(old.subject) and old.topics <= new.topics):
        return ""
    if not rejected <= affirmed.topics or ":" in old.forms + new.forms:
        return ""
    context = affirmed.topics - rejected
    verb = affirmed.words[affirmed.verb :][: 1 + (affirmed.forms[affirmed.verb :][:1] == ("is",))]
    unshared = context - new.topics - {word.stem for word in verb}
    if unshared and (len(unshared) > len(context & new.topics) or _has_other_scope(old, new, rejected)):
        return ""
    return f"it replaces {phrase([word for word in old.words if word.stem in rejected])}"


def _has_other_scope(old: Statement, new: Statement, rejected: frozenset[str]) -> bool:
    news = [word for word in new.words if word.stem not in old.topics and word.form not in word_lists.CHANGE_VERBS]
    return len(topic_words(news)) > len(rejected)


def _reversal(old: Statement, new: Statement) -> str:
    if old.topics != new.topics or old.forms == new.forms or sorted(old.forms) != sorted(new.forms):
        return ""
    moved = [index for index, form in enumerate(old.forms) if form != new.forms[index]]
    between = old.forms[moved[0] : moved[-1] + 1]
    is_ranked = not word_lists.RANKINGS.isdisjoint(between[1:-1]) and between[0] not in word_lists.FILLER
    is_swap = new.forms[moved[0]] not in word_lists.FILLER
    are_amounts = all(old.words[index].kind == "number" for index in moved)
    return "the order is reversed" if (is_ranked and is_swap) or are_amounts or old.role == "code" else ""


def _exception(old: Statement, new: Statement) -> str:
    for insertion in (insertions(old, new) if old.topics <= new.topics else None) or []:
        forms = [word.form for word in insertion.words[:2]]
        if forms[0] in word_lists.EXCEPTIONS or forms in (["but", "only"], ["but", "not"]):
            return f"it narrows the memory: {phrase(insertion.words)}"
    return ""


def _changes_scope(old: Statement, new: Statement, edit: WordEdit) -> bool:
    """Tells whether words that only one statement has may make it about something else."""
    words = old.words[edit.old] or new.words[edit.new]
    if edit.old.start <= old.verb > 0 and topic_words(words):
        return True
    return any(word.form in word_lists.ENVIRONMENTS for word in words) or words[0].form in word_lists.SCOPES
