"""Decide whether two statements are about one subject and cannot both hold: the ground for SUPERSEDE."""

from collections.abc import Sequence
from typing import NamedTuple

from engram.gates import vocabulary
from engram.gates.alignment import Edit, find_edits
from engram.gates.containment import insertions
from engram.gates.statements import Statement, verb_form
from engram.gates.words import Word, stem_of, topic_words

_EXCLUSIVE_STEMS = frozenset(map(stem_of, vocabulary.EXCLUSIVE_VERBS)) | {"used"}
_UNSTRESSED = vocabulary.CHANGE_MARKS | vocabulary.SPEAKERS | {"ne", "plus"}


class Relation(NamedTuple):
    kind: str  # "conflict", "distinct" (the same pattern about another thing) or "unsure"
    reason: str = ""


_DISTINCT = Relation("distinct")
_UNSURE = Relation("unsure")


def phrase(words: Sequence[Word]) -> str:
    """A few words for the preview."""
    text = "".join(word.text if word.kind == "cjk" else f" {word.text} " for word in words[:12])
    text = " ".join(text.split())
    return text if len(text) <= 48 and len(words) <= 12 else text[:47] + "…"


def relate(old: Statement, new: Statement) -> Relation | None:
    """How two statements that follow one pattern relate, or None if they do not follow one."""
    if reason := _rejection(old, new) or _reversal(old, new) or _exception(old, new):
        return Relation("conflict", reason)
    old, new = _main_clause(old), _main_clause(new)
    if _is_negative(old) != _is_negative(new):
        return _relate_opposites(old, new)
    edits = find_edits(_keys(old), _keys(new))
    if not edits:
        return _UNSURE
    changes = [edit for edit in edits if old.words[edit.old] and new.words[edit.new]]
    kept = len(old.words) - sum(len(old.words[edit.old]) for edit in edits)
    if not changes or kept < 0.3 * min(len(old.words), len(new.words)) or not kept:
        return None
    kinds = [_judge_change(old, new, edit) for edit in changes]
    if "distinct" in kinds:
        return _DISTINCT
    if "unknown" in kinds:
        return None
    if any(_changes_scope(old, new, edit) for edit in edits if edit not in changes) or "unsure" in kinds:
        return _UNSURE
    first = changes[0]
    return Relation("conflict", f"{phrase(old.words[first.old])} becomes {phrase(new.words[first.new])}")


def _keys(statement: Statement) -> list[str]:
    return [word.stem if word.kind in ("plain", "name") else word.form for word in statement.words]


def _main_clause(statement: Statement) -> Statement:
    """The statement without its reasons, asides and words such as "now"."""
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
        if word.form not in _UNSTRESSED:
            words.append(word)
    return Statement(
        tuple(words), tuple(word.form for word in words), topic_words(words), statement.role, verb
    )


def _is_negative(statement: Statement) -> bool:
    return statement.forms[:1] == ("avoid",) or not vocabulary.NEGATIONS.isdisjoint(statement.forms)


def _claim(statement: Statement) -> frozenset[str]:
    """What is affirmed or denied, whichever it is."""
    affirmed = [word for word in statement.words if word.form not in vocabulary.NEGATIONS]
    return topic_words(affirmed) - {"avoid", "alow", "allow", "need", "requir"}


def _relate_opposites(old: Statement, new: Statement) -> Relation | None:
    old_claim, new_claim = _claim(old), _claim(new)
    if old_claim == new_claim and old_claim:
        same_frame = vocabulary.SCOPES.intersection(old.forms) == vocabulary.SCOPES.intersection(new.forms)
        return Relation("conflict", "it says the opposite") if same_frame else _UNSURE
    if old_claim <= new_claim or new_claim <= old_claim:
        return (
            _UNSURE
            if len(old_claim & new_claim) > 1 or (_is_negative(new) and new_claim <= old_claim)
            else None
        )
    changed = old_claim ^ new_claim
    is_opposite = sum(
        stem_of(word) in changed for word in {*old.forms, *new.forms} if word in vocabulary.ALTERNATIVES
    )
    return _DISTINCT if len(changed) == 2 and is_opposite < 2 else None


def _rejected_words(statement: Statement) -> frozenset[str]:
    """What "X, not Y", "moved from Y to X" or "replaced Y with X" turns away from."""
    forms = statement.forms
    has_changed = not vocabulary.CHANGE_VERBS.isdisjoint(forms)
    for index, word in enumerate(statement.words):
        is_contrast = (word.form == "not" and word.after_pause) or (word.form == "over" and "prefer" in forms)
        is_origin = word.form in ("replaced", "replaces", "dropped") or (word.form == "from" and has_changed)
        if is_contrast or is_origin:
            rest = statement.words[index + 1 : index + 5]
            end = next((i for i, w in enumerate(rest) if w.form in vocabulary.FILLER), len(rest))
            if end or is_contrast:
                return topic_words(rest[:end])
    return frozenset()


def _rejection(old: Statement, new: Statement) -> str:
    rejected = _rejected_words(new)
    if not rejected or not rejected <= old.topics or rejected & _rejected_words(old):
        return ""
    affirmed = _main_clause(old)
    if _is_negative(affirmed) or (rejected & topic_words(old.subject) and old.topics <= new.topics):
        return ""
    context = affirmed.topics - rejected
    unshared = context - new.topics - _EXCLUSIVE_STEMS
    if unshared and (len(unshared) > len(context & new.topics) or _has_other_scope(old, new, rejected)):
        return ""
    return f"it replaces {phrase([word for word in old.words if word.stem in rejected])}"


def _has_other_scope(old: Statement, new: Statement, rejected: frozenset[str]) -> bool:
    news = [
        word for word in new.words if word.stem not in old.topics and word.form not in vocabulary.CHANGE_VERBS
    ]
    return len(topic_words(news)) > len(rejected)


def _reversal(old: Statement, new: Statement) -> str:
    if old.topics != new.topics or old.forms == new.forms or sorted(old.forms) != sorted(new.forms):
        return ""
    moved = [index for index, form in enumerate(old.forms) if form != new.forms[index]]
    between = old.forms[moved[0] : moved[-1] + 1]
    is_ranked = not vocabulary.RANKINGS.isdisjoint(between[1:-1]) and between[0] not in vocabulary.FILLER
    is_swap = new.forms[moved[0]] not in vocabulary.FILLER
    are_amounts = all(old.words[index].kind == "number" for index in moved)
    return "the order is reversed" if (is_ranked and is_swap) or are_amounts or old.role == "code" else ""


def _exception(old: Statement, new: Statement) -> str:
    for insertion in (insertions(old, new) if old.topics <= new.topics else None) or []:
        forms = [word.form for word in insertion.words[:2]]
        if forms[0] in vocabulary.EXCEPTIONS or forms in (["but", "only"], ["but", "not"]):
            return f"it narrows the memory: {phrase(insertion.words)}"
    return ""


def _changes_scope(old: Statement, new: Statement, edit: Edit) -> bool:
    """Whether words that only one statement has may make it about something else."""
    words = old.words[edit.old] or new.words[edit.new]
    if edit.old.start <= old.verb > 0 and topic_words(words):
        return True
    return any(word.form in vocabulary.ENVIRONMENTS for word in words) or words[0].form in vocabulary.SCOPES


def _are_alternatives(removed: Word, added: Word) -> bool:
    group = vocabulary.ALTERNATIVES.get(removed.form) or vocabulary.ALTERNATIVES.get(verb_form(removed))
    if group and group in (
        vocabulary.ALTERNATIVES.get(added.form),
        vocabulary.ALTERNATIVES.get(verb_form(added)),
    ):
        return True
    shorter, longer = sorted((removed.form, added.form), key=len)
    return len(shorter) > 3 and longer in (
        f"{prefix}{shorter}" for prefix in ("un", "dis", "non-", "in", "de")
    )


def _judge_change(old: Statement, new: Statement, edit: Edit) -> str:
    """Whether replacing these words gives another "value", a "distinct" fact, or it is hard to say."""
    removed, added, start = old.words[edit.old], new.words[edit.new], edit.old.start
    before = old.forms[:start]
    is_amount = all(any(word.kind in ("number", "unit") for word in side) for side in (removed, added))
    if old.role == "code":
        return "value" if is_amount and len(removed) == 1 else "unsure"
    if start < old.verb or (old.verb < 0 and start < 2):
        return _judge_subject_change(old, new, edit, is_amount)
    opener = next((form for form in reversed(before) if form in vocabulary.PREPOSITIONS), "")
    if len(removed) == len(added) == 1 and _are_alternatives(removed[0], added[0]):
        is_another_ban = _is_negative(old) and removed[0].form not in vocabulary.MODALS
        return "distinct" if is_another_ban or opener in ("if", "when", "for") else "value"
    if max(len(removed), len(added)) > (8 if removed[0].kind == "cjk" else 4):
        return "unknown"
    if (not topic_words(removed) and removed[0].kind != "cjk") or (
        not topic_words(added) and added[0].kind != "cjk"
    ):
        return "unsure"
    if is_amount:
        is_label = before[-1:] and before[-1].lower() in vocabulary.NUMBERED_THINGS
        is_result = "return" in _keys(old)[:start] or "exit" in _keys(old)[:start]
        return "distinct" if is_label and not is_result else "value"
    if [word.stem for word in removed] == [word.stem for word in added]:
        return "value" if removed[0].kind == added[0].kind == "code" else "unsure"
    if start == old.verb:
        return "unknown"
    is_place = {removed[-1].form, added[-1].form} <= vocabulary.ENVIRONMENTS
    if _is_negative(old) or opener in vocabulary.SCOPES or (is_place and opener):
        return "distinct"
    return _judge_word_change(old, edit, added, opener)


def _judge_subject_change(old: Statement, new: Statement, edit: Edit, is_amount: bool) -> str:
    removed, added = old.words[edit.old], new.words[edit.new]
    if edit.old.stop > old.verb > 0 or edit.new.stop > new.verb > 0:
        return "unknown"
    if not topic_words(removed) or not topic_words(added):
        return "distinct" if removed[0].kind == "cjk" else "unknown"
    predicate = old.forms[old.verb :]
    # "Node 18 is required" and "Ada is the release manager" put the value first.
    is_label = edit.old.start > 0 and old.forms[edit.old.start - 1] in vocabulary.NUMBERED_THINGS
    if is_amount and not is_label and not vocabulary.CHOICE_WORDS.isdisjoint(predicate):
        return "unsure" if predicate[-1] == "supported" else "value"
    is_whole_subject = edit.old == slice(0, old.verb) and len(edit_rest := predicate) > 1
    if is_whole_subject and edit_rest == new.forms[new.verb :]:
        if (predicate[0] == "is" and predicate[-1] in vocabulary.PROPERTIES) or predicate[0] in (
            "owns",
            "leads",
        ):
            return "unsure"
    return "distinct"


def _judge_word_change(old: Statement, edit: Edit, added: tuple[Word, ...], opener: str) -> str:
    removed, start = old.words[edit.old], edit.old.start
    governing = [word for word in old.words[max(old.verb, 0) : start] if word.form not in vocabulary.MODALS]
    are_names = all(any(word.kind in ("name", "code") for word in side) for side in (removed, added))
    if not governing or old.verb < 0:
        return "value" if opener in vocabulary.MEANS and old.forms[start - 1] == opener else "unknown"
    if governing[0].form in vocabulary.COPULAS and len(governing) == 1:
        is_property = old.forms[old.verb - 1] in vocabulary.PROPERTIES or governing[0].form != "is"
        if removed[0].form.endswith(("ed", "ing")) or removed[0].form in vocabulary.PARTICIPLES:
            return "unknown"
        return "value" if is_property or are_names else "unsure"
    verb = governing[1] if governing[0].form in ("is", "be") and len(governing) > 1 else governing[0]
    is_exclusive = verb.stem in _EXCLUSIVE_STEMS or verb_form(verb) in vocabulary.EXCLUSIVE_VERBS
    is_exclusive = is_exclusive or verb.form in vocabulary.PARTICIPLES or verb.form in vocabulary.PREPOSITIONS
    if opener:
        if opener == "to" and verb.form in ("use", "run"):
            return "distinct"
        return "value" if is_exclusive or (opener in ("with", "by", "through") and are_names) else "unsure"
    if verb.form in ("use", "prefer", "使用", "用") or (is_exclusive and old.verb > 0):
        has_purpose = edit.old.stop < len(old.words)
        is_next_to_verb = governing[-1] is verb
        return "value" if is_next_to_verb and (has_purpose or old.verb > 0) else "unsure"
    return "distinct"
