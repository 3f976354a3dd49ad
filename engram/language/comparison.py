"""Judge one replaced span: a new value for the same subject, or the same pattern about another thing."""

import re
from enum import Enum, auto

from engram.language import word_lists
from engram.language.alignment import WordEdit
from engram.language.statements import Statement, verb_form
from engram.language.words import Word, stem_of, topic_words


class ChangeEffect(Enum):
    """What the difference between two statements amounts to."""

    # Another value for the same subject, so both cannot hold.
    CONFLICT = auto()
    # The same pattern about another thing.
    DISTINCT = auto()
    # It deserves a hint.
    UNSURE = auto()
    # The statements do not share a pattern after all.
    UNKNOWN = auto()


EXCLUSIVE_STEMS = frozenset(map(stem_of, word_lists.EXCLUSIVE_VERBS))


def _are_rivals(removed: tuple[Word, ...], added: tuple[Word, ...]) -> bool:
    old, new = ({word_lists.RIVALS.get(word.form.lower()) for word in side} for side in (removed, added))
    return bool(old & new - {None}) and max(len(removed), len(added)) <= 2


def _is_measure(word: Word) -> bool:
    return word.kind in ("number", "unit") or word.form in word_lists.PERIODS


def _set_one_key(removed: Word, added: Word) -> bool:
    """Tells whether both words are like "RETRIES=3" or "node:18", with the same name."""
    old, new = (re.split(r"[=:@<>]", word.form, maxsplit=1) for word in (removed, added))
    return len(old) == len(new) == 2 and old[0] == new[0] and not old[1].startswith("//")


def _are_alternatives(removed: Word, added: Word) -> bool:
    group = word_lists.ALTERNATIVES.get(removed.form) or word_lists.ALTERNATIVES.get(verb_form(removed))
    if group and group in (
        word_lists.ALTERNATIVES.get(added.form),
        word_lists.ALTERNATIVES.get(verb_form(added)),
    ):
        return True
    shorter, longer = sorted((removed.form, added.form), key=len)
    return len(shorter) > 3 and longer in (f"{prefix}{shorter}" for prefix in ("un", "dis", "non-", "in", "de"))


def judge_change(old: Statement, new: Statement, edit: WordEdit) -> ChangeEffect:
    """Judges what replacing these words does to a statement."""
    removed, added, start = old.words[edit.old], new.words[edit.new], edit.old.start
    before = old.forms[:start]
    is_amount = all(any(map(_is_measure, side)) for side in (removed, added))
    if old.role == "code":
        return ChangeEffect.CONFLICT if is_amount and len(removed) == 1 else ChangeEffect.UNSURE
    if start < old.verb or (old.verb < 0 and start < 2):
        return _judge_subject_change(old, new, edit, is_amount)
    opener = next((form for form in reversed(before) if form in word_lists.PREPOSITIONS), "")
    if len(removed) == len(added) == 1 and _are_alternatives(removed[0], added[0]):
        is_another_ban = old.is_negative and removed[0].form not in word_lists.MODALS
        return ChangeEffect.DISTINCT if is_another_ban or opener in ("if", "when", "for") else ChangeEffect.CONFLICT
    if _set_one_key(removed[0], added[0]):
        return ChangeEffect.CONFLICT
    if _are_rivals(removed, added) and not old.is_negative and opener not in word_lists.SCOPES:
        return ChangeEffect.UNSURE if "support" in old.topics else ChangeEffect.CONFLICT
    if max(len(removed), len(added)) > (8 if removed[0].kind == "cjk" else 4):
        return ChangeEffect.UNKNOWN
    if (not topic_words(removed) and removed[0].kind != "cjk") or (not topic_words(added) and added[0].kind != "cjk"):
        return ChangeEffect.UNSURE
    if is_amount:
        is_label = before[-1:] and before[-1].lower() in word_lists.NUMBERED_THINGS
        is_result = any(word.stem in ("return", "exit", "respond") for word in old.words[:start])
        return ChangeEffect.DISTINCT if is_label and not is_result else ChangeEffect.CONFLICT
    if [word.stem for word in removed] == [word.stem for word in added]:
        return ChangeEffect.CONFLICT if removed[0].kind == added[0].kind == "code" else ChangeEffect.UNSURE
    if start == old.verb:
        return ChangeEffect.UNKNOWN
    is_place = {removed[-1].form.lower(), added[-1].form.lower()} <= word_lists.ENVIRONMENTS
    if old.is_negative or opener in word_lists.SCOPES or (is_place and opener):
        return ChangeEffect.DISTINCT
    return _judge_word_change(old, edit, added, opener)


def _judge_subject_change(old: Statement, new: Statement, edit: WordEdit, is_amount: bool) -> ChangeEffect:
    removed, added = old.words[edit.old], new.words[edit.new]
    if edit.old.stop > old.verb > 0 or edit.new.stop > new.verb > 0:
        return ChangeEffect.UNKNOWN
    if not topic_words(removed) or not topic_words(added):
        return ChangeEffect.DISTINCT if removed[0].kind == "cjk" else ChangeEffect.UNKNOWN
    predicate = old.forms[old.verb :]
    # "Node 18 is required" and "Ada is the release manager" put the value first.
    is_label = edit.old.start > 0 and old.forms[edit.old.start - 1] in word_lists.NUMBERED_THINGS
    if is_amount and not is_label and not word_lists.CHOICE_WORDS.isdisjoint(predicate):
        return ChangeEffect.UNSURE if predicate[-1] == "supported" else ChangeEffect.CONFLICT
    following = old.words[edit.old.stop : edit.old.stop + 1]
    is_measured = edit.old.start == 0 or any(word.kind == "unit" for word in removed + following)
    if is_amount and is_measured and removed[0].kind in ("number", "unit"):
        return ChangeEffect.CONFLICT
    if old.forms[edit.old.stop :] == new.forms[edit.new.stop :]:
        is_role = predicate[0] == "is" and predicate[-1] in word_lists.PROPERTIES
        is_holder = edit.old == slice(0, old.verb) and (is_role or predicate[0] in ("owns", "leads", "maintains"))
        is_version = is_amount and not is_label and "." in removed[0].form
        if is_holder or is_version or _are_rivals(removed, added) or "used" in predicate:
            return ChangeEffect.UNSURE
    return ChangeEffect.DISTINCT


def _judge_word_change(old: Statement, edit: WordEdit, added: tuple[Word, ...], opener: str) -> ChangeEffect:
    removed, start = old.words[edit.old], edit.old.start
    governing = [word for word in old.words[max(old.verb, 0) : start] if word.form not in word_lists.MODALS]
    are_names = all(any(word.kind in ("name", "code") for word in side) for side in (removed, added))
    if not governing or old.verb < 0:
        return (
            ChangeEffect.CONFLICT
            if opener in word_lists.MEANS and old.forms[start - 1] == opener
            else ChangeEffect.UNKNOWN
        )
    if governing[0].form in word_lists.COPULAS and len(governing) == 1:
        is_property = old.forms[old.verb - 1].lower() in word_lists.PROPERTIES
        if governing[0].form == ":" and not is_property:
            return ChangeEffect.UNKNOWN
        if any(w.form.endswith(("ed", "ing")) or w.form in word_lists.PARTICIPLES for w in (removed[0], added[0])):
            return ChangeEffect.UNKNOWN
        return ChangeEffect.CONFLICT if is_property or are_names or governing[0].form != "is" else ChangeEffect.UNSURE
    verb = governing[1] if governing[0].form in ("is", "be") and len(governing) > 1 else governing[0]
    is_exclusive = verb.stem in EXCLUSIVE_STEMS or verb_form(verb) in word_lists.EXCLUSIVE_VERBS
    is_exclusive = is_exclusive or verb.form in word_lists.PARTICIPLES or verb.form in word_lists.PREPOSITIONS
    if opener:
        if opener == "to" and verb.form in ("use", "run"):
            return ChangeEffect.DISTINCT
        return (
            ChangeEffect.CONFLICT
            if is_exclusive or (opener in ("with", "by", "through") and are_names)
            else ChangeEffect.UNSURE
        )
    if verb.form in ("use", "prefer", "使用", "用") or (is_exclusive and old.verb > 0):
        rest = old.forms[edit.old.stop :]
        has_purpose = bool(rest) and (rest[0] in word_lists.PREPOSITIONS or verb.kind == "cjk")
        is_next_to_verb = governing[-1] is verb
        # One thing uses many others, but only one of a kind.
        is_same_kind = verb.form != "use" or are_names or bool(rest)
        return (
            ChangeEffect.CONFLICT
            if is_next_to_verb and (has_purpose or (old.verb > 0 and is_same_kind))
            else ChangeEffect.UNSURE
        )
    if is_exclusive and len(governing) > 1 and any(word.form in word_lists.PREPOSITIONS for word in removed + added):
        return ChangeEffect.UNSURE
    # Another object is another rule, unless the verb picks one thing or both are commands.
    if old.verb > 0 and verb is not governing[0]:
        # "The network is called X": the same passive about the same subject.
        return ChangeEffect.CONFLICT if verb.form in ("called", "named") else ChangeEffect.UNSURE
    is_setting = verb.form in ("set", "target", "name") or removed[0].kind == added[0].kind == "code"
    return ChangeEffect.UNSURE if is_setting and old.verb == 0 and len(old.topics) > 2 else ChangeEffect.DISTINCT
