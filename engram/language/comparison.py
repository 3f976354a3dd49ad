"""Comparing two texts: whether one contains the other, contradicts it, or gives a new value for its subject."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from engram.language.diff import WordEdit, find_edits
from engram.language.statements import Reading, Statement, make_statement, verb_form
from engram.language.words import (
    ALTERNATIVES,
    CHANGE_MARKS,
    CHANGE_VERBS,
    CHOICE_WORDS,
    CONDITIONS,
    COPULAS,
    ENVIRONMENTS,
    EXCEPTIONS,
    EXCLUSIVE_VERBS,
    FILLER,
    GROUPINGS,
    JOINERS,
    MEANS,
    MODALS,
    NEGATIONS,
    NUMBERED_THINGS,
    PARTICIPLES,
    PERIODS,
    PLACES,
    PREPOSITIONS,
    PRONOUNS,
    PROPERTIES,
    QUALIFIERS,
    RANKINGS,
    REASONS,
    RETRACTIONS,
    RIVALS,
    SCOPES,
    SEQUENCE,
    SPEAKERS,
    Word,
    stem_of,
    topic_words,
)

# Decide whether one text says all that another says: the ground for NOOP and UPDATE.

# How far ahead a reworded statement is looked for, which keeps long texts linear.
_LOOKAHEAD = 30


class Insertion(NamedTuple):
    position: int  # in the shorter statement
    words: tuple[Word, ...]


def repeats(old: Reading, new: Reading) -> bool:
    """Tells whether the new text certainly says nothing that the old one does not."""
    if not new.statements or not new.topics <= old.topics or old.layout != new.layout:
        return False
    position = 0
    for statement in old.statements:
        wanted = new.statements[position] if position < len(new.statements) else None
        if wanted and _implies(statement, wanted):
            if wanted.forms[0] in PRONOUNS:
                return False
            position += 1
        elif _frames_its_neighbours(statement, comes_first=wanted is not None):
            return False
    return position == len(new.statements)


def _frames_its_neighbours(statement: Statement, *, comes_first: bool) -> bool:
    """Tells whether this is a heading, a step or a caveat, without which its neighbours say something else."""
    if statement.role != "sentence" or not RETRACTIONS.isdisjoint(statement.forms):
        return True
    if comes_first:
        return not (CONDITIONS | ENVIRONMENTS | SEQUENCE).isdisjoint(statement.forms)
    is_caveat = statement.forms[0] in QUALIFIERS
    return is_caveat or not EXCEPTIONS.isdisjoint(statement.forms)


def _implies(full: Statement, part: Statement) -> bool:
    if full.forms == part.forms:
        return True
    if full.role == "code" or len(part.forms) >= len(full.forms) or not part.topics <= full.topics:
        return False
    edits = find_edits(full.forms, part.forms)
    if len(edits) != 1 or part.forms[edits[0].new]:
        return False
    cut = edits[0].old
    dropped, is_last = full.forms[cut], cut.stop == len(full.forms)
    if not CONDITIONS.isdisjoint(full.forms):
        return False
    is_negative = not NEGATIONS.isdisjoint(full.forms[: cut.start])
    if dropped[0] == "because":
        return is_last and (not is_negative or full.forms[:2] == ("not", "use"))
    if is_negative:
        return dropped[0] == "or" and PREPOSITIONS.isdisjoint(dropped) and is_last
    if not GROUPINGS.isdisjoint(full.forms) or "not" in dropped:
        return False
    if dropped[0] == "and" and len(dropped) > 1 and is_last and verb_form(full.words[cut.start + 1]):
        return SCOPES.isdisjoint(dropped) and ENVIRONMENTS.isdisjoint(dropped)
    if dropped[-1] == "and" and cut.start == full.verb > 0 and not is_last:
        return bool(verb_form(full.words[cut.stop]))
    is_item = len(dropped) <= 3 and "and" in (dropped[0], dropped[-1]) and cut.start > full.verb >= 0
    is_amount = any(word.kind == "number" for word in full.words[cut])
    return is_item and not is_amount and PREPOSITIONS.isdisjoint(full.forms[: cut.stop])


def insertions(old: Statement, new: Statement) -> list[Insertion] | None:
    """Finds what was put into the old statement to make the new one, or None if anything else changed."""
    found = []
    position = start = 0
    for index, word in enumerate(new.words):
        # As a list grows, "a and b" becomes "a, b and c".
        is_joined = word.after_pause and old.forms[position : position + 2] in (("and", word.form), ("or", word.form))
        position += is_joined and old.forms[position] in new.forms[index : index + 12]
        if position < len(old.words) and _is_same_word(old.words[position], word):
            if index > start:
                found.append(Insertion(position, new.words[start:index]))
            position, start = position + 1, index + 1
    if position < len(old.words):
        return None
    return [*found, Insertion(position, new.words[start:])] if new.words[start:] else found


def _is_same_word(old: Word, new: Word) -> bool:
    return old.form == new.form or (old.stem == new.stem and {old.kind, new.kind} <= {"plain", "name"})


def _only_adds(insertion: Insertion, old: Statement) -> bool:
    forms = [word.form for word in insertion.words]
    first = insertion.words[0]
    if old.role == "code":
        return True
    if (insertion.position <= old.verb and old.verb > 0) or insertion.position == 0:
        # "The admin API" is another subject than "the API".
        is_own_clause = (
            not {"and", "then"}.isdisjoint((forms[0], forms[-1]))
            or forms == ["all"]
            or first.after_pause
            or forms[0] == "("
        )
        return is_own_clause and NEGATIONS.isdisjoint(forms)
    if forms[0] in EXCEPTIONS or forms[:2] in (["but", "only"], ["but", "not"]):
        return False
    if first.after_pause or forms[0] in JOINERS | REASONS | {"(", ":"}:
        return True
    if forms[0] in PREPOSITIONS:
        return forms[0] != "if" and not (len(forms) == 2 and forms[1] in ENVIRONMENTS)
    if old.words[insertion.position - 1].kind == "number" and first.kind in ("number", "unit", "mark"):
        return False
    return (NEGATIONS | MODALS | RETRACTIONS).isdisjoint(forms)


def _addition(old: Statement, new: Statement) -> list[Word] | None:
    if old.forms == new.forms:
        return []
    found = insertions(old, new)
    if found is None or not all(_only_adds(insertion, old) for insertion in found):
        return None
    return [word for insertion in found for word in insertion.words]


def added_words(old: Reading, new: Reading) -> list[Word] | None:
    """Finds what the new text adds if it keeps every old statement in order, or else None."""
    if not old.topics or not old.topics <= new.topics:
        return None
    added: list[Word] = []
    position = 0
    for statement in old.statements:
        for index in range(position, len(new.statements)):
            if index - position > _LOOKAHEAD and statement.forms != new.forms[index]:
                continue
            addition = _addition(statement, new.statements[index])
            if addition is not None:
                break
        else:
            return None
        added += [word for skipped in new.statements[position:index] for word in skipped.words] + addition
        position = index + 1
    return added + [word for rest in new.statements[position:] for word in rest.words]


# Judge one replaced span: a new value for the same subject, or the same pattern about another thing.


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


EXCLUSIVE_STEMS = frozenset(map(stem_of, EXCLUSIVE_VERBS))


def _are_rivals(removed: tuple[Word, ...], added: tuple[Word, ...]) -> bool:
    old, new = ({RIVALS.get(word.form.lower()) for word in side} for side in (removed, added))
    return bool(old & new - {None}) and max(len(removed), len(added)) <= 2


def _is_measure(word: Word) -> bool:
    return word.kind in ("number", "unit") or word.form in PERIODS


def _set_one_key(removed: Word, added: Word) -> bool:
    """Tells whether both words are like "RETRIES=3" or "node:18", with the same name."""
    old, new = (re.split(r"[=:@<>]", word.form, maxsplit=1) for word in (removed, added))
    return len(old) == len(new) == 2 and old[0] == new[0] and not old[1].startswith("//")


def _are_alternatives(removed: Word, added: Word) -> bool:
    group = ALTERNATIVES.get(removed.form) or ALTERNATIVES.get(verb_form(removed))
    if group and group in (
        ALTERNATIVES.get(added.form),
        ALTERNATIVES.get(verb_form(added)),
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
    opener = next((form for form in reversed(before) if form in PREPOSITIONS), "")
    if len(removed) == len(added) == 1 and _are_alternatives(removed[0], added[0]):
        is_another_ban = old.is_negative and removed[0].form not in MODALS
        return ChangeEffect.DISTINCT if is_another_ban or opener in ("if", "when", "for") else ChangeEffect.CONFLICT
    if _set_one_key(removed[0], added[0]):
        return ChangeEffect.CONFLICT
    if _are_rivals(removed, added) and not old.is_negative and opener not in SCOPES:
        return ChangeEffect.UNSURE if "support" in old.topics else ChangeEffect.CONFLICT
    if max(len(removed), len(added)) > (8 if removed[0].kind == "cjk" else 4):
        return ChangeEffect.UNKNOWN
    if (not topic_words(removed) and removed[0].kind != "cjk") or (not topic_words(added) and added[0].kind != "cjk"):
        return ChangeEffect.UNSURE
    if is_amount:
        is_label = before[-1:] and before[-1].lower() in NUMBERED_THINGS
        is_result = any(word.stem in ("return", "exit", "respond") for word in old.words[:start])
        return ChangeEffect.DISTINCT if is_label and not is_result else ChangeEffect.CONFLICT
    if [word.stem for word in removed] == [word.stem for word in added]:
        return ChangeEffect.CONFLICT if removed[0].kind == added[0].kind == "code" else ChangeEffect.UNSURE
    if start == old.verb:
        return ChangeEffect.UNKNOWN
    is_place = {removed[-1].form.lower(), added[-1].form.lower()} <= ENVIRONMENTS
    if old.is_negative or opener in SCOPES or (is_place and opener):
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
    is_label = edit.old.start > 0 and old.forms[edit.old.start - 1] in NUMBERED_THINGS
    if is_amount and not is_label and not CHOICE_WORDS.isdisjoint(predicate):
        return ChangeEffect.UNSURE if predicate[-1] == "supported" else ChangeEffect.CONFLICT
    following = old.words[edit.old.stop : edit.old.stop + 1]
    is_measured = edit.old.start == 0 or any(word.kind == "unit" for word in removed + following)
    if is_amount and is_measured and removed[0].kind in ("number", "unit"):
        return ChangeEffect.CONFLICT
    if old.forms[edit.old.stop :] == new.forms[edit.new.stop :]:
        is_role = predicate[0] == "is" and predicate[-1] in PROPERTIES
        is_holder = edit.old == slice(0, old.verb) and (is_role or predicate[0] in ("owns", "leads", "maintains"))
        is_version = is_amount and not is_label and "." in removed[0].form
        if is_holder or is_version or _are_rivals(removed, added) or "used" in predicate:
            return ChangeEffect.UNSURE
    return ChangeEffect.DISTINCT


def _judge_word_change(old: Statement, edit: WordEdit, added: tuple[Word, ...], opener: str) -> ChangeEffect:
    removed, start = old.words[edit.old], edit.old.start
    governing = [word for word in old.words[max(old.verb, 0) : start] if word.form not in MODALS]
    are_names = all(any(word.kind in ("name", "code") for word in side) for side in (removed, added))
    if not governing or old.verb < 0:
        return ChangeEffect.CONFLICT if opener in MEANS and old.forms[start - 1] == opener else ChangeEffect.UNKNOWN
    if governing[0].form in COPULAS and len(governing) == 1:
        is_property = old.forms[old.verb - 1].lower() in PROPERTIES
        if governing[0].form == ":" and not is_property:
            return ChangeEffect.UNKNOWN
        if any(w.form.endswith(("ed", "ing")) or w.form in PARTICIPLES for w in (removed[0], added[0])):
            return ChangeEffect.UNKNOWN
        return ChangeEffect.CONFLICT if is_property or are_names or governing[0].form != "is" else ChangeEffect.UNSURE
    verb = governing[1] if governing[0].form in ("is", "be") and len(governing) > 1 else governing[0]
    is_exclusive = verb.stem in EXCLUSIVE_STEMS or verb_form(verb) in EXCLUSIVE_VERBS
    is_exclusive = is_exclusive or verb.form in PARTICIPLES or verb.form in PREPOSITIONS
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
        has_purpose = bool(rest) and (rest[0] in PREPOSITIONS or verb.kind == "cjk")
        is_next_to_verb = governing[-1] is verb
        # One thing uses many others, but only one of a kind.
        is_same_kind = verb.form != "use" or are_names or bool(rest)
        return (
            ChangeEffect.CONFLICT
            if is_next_to_verb and (has_purpose or (old.verb > 0 and is_same_kind))
            else ChangeEffect.UNSURE
        )
    if is_exclusive and len(governing) > 1 and any(word.form in PREPOSITIONS for word in removed + added):
        return ChangeEffect.UNSURE
    # Another object is another rule, unless the verb picks one thing or both are commands.
    if old.verb > 0 and verb is not governing[0]:
        # "The network is called X": the same passive about the same subject.
        return ChangeEffect.CONFLICT if verb.form in ("called", "named") else ChangeEffect.UNSURE
    is_setting = verb.form in ("set", "target", "name") or removed[0].kind == added[0].kind == "code"
    return ChangeEffect.UNSURE if is_setting and old.verb == 0 and len(old.topics) > 2 else ChangeEffect.DISTINCT


# Decide whether two statements are about one subject and cannot both hold: the ground for SUPERSEDE.

_UNSTRESSED = CHANGE_MARKS | SPEAKERS | {"ne", "plus"}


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
    announces_change = not CHANGE_MARKS.isdisjoint(new.forms)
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
    if len(changes) > 1 and old.forms[last.start - 1] in PLACES and old.words[last.start].kind != "number":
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
        is_numbered = word.form in SPEAKERS and "".join(statement.forms[index + 1 : index + 2]).isdigit()
        if is_numbered or word.form not in _UNSTRESSED:
            words.append(word)
    return make_statement(words, statement.role, verb)


def _claim(statement: Statement) -> frozenset[str]:
    """Finds what is affirmed or denied, whichever it is."""
    affirmed = [word for word in statement.words if word.form not in NEGATIONS]
    return topic_words(affirmed) - {"avoid", "allow", "need", "requir"}


def _relate_opposites(old: Statement, new: Statement) -> Relation | None:
    old_claim, new_claim = _claim(old), _claim(new)
    if old_claim == new_claim and old_claim:
        same_frame = SCOPES.intersection(old.forms) == SCOPES.intersection(new.forms)
        return Relation(ChangeEffect.CONFLICT, "it says the opposite") if same_frame else _UNSURE
    if old_claim <= new_claim or new_claim <= old_claim:
        return _UNSURE if len(old_claim & new_claim) > 1 or (new.is_negative and new_claim <= old_claim) else None
    changed = old_claim ^ new_claim
    is_opposite = sum(stem_of(word) in changed for word in {*old.forms, *new.forms} if word in ALTERNATIVES)
    return _DISTINCT if len(changed) == 2 and is_opposite < 2 else None


@lru_cache(maxsize=4096)
def _rejected_words(statement: Statement) -> frozenset[str]:
    """Finds what "X, not Y", "moved from Y to X" or "replaced Y with X" turns away from."""
    forms = statement.forms
    has_changed = not CHANGE_VERBS.isdisjoint(forms)
    for index, word in enumerate(statement.words):
        is_contrast = (word.form == "not" and word.after_pause) or (word.form == "over" and "prefer" in forms)
        is_origin = word.form in ("replace", "replaced", "replaces", "dropped") or (word.form == "from" and has_changed)
        if is_contrast or is_origin:
            rest = statement.words[index + 1 : index + 5]
            rest = rest[1:] if is_contrast and rest and rest[0].form in ("with", "by", "through") else rest
            end = next((i for i, w in enumerate(rest) if w.form in FILLER), len(rest))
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
    news = [word for word in new.words if word.stem not in old.topics and word.form not in CHANGE_VERBS]
    return len(topic_words(news)) > len(rejected)


def _reversal(old: Statement, new: Statement) -> str:
    if old.topics != new.topics or old.forms == new.forms or sorted(old.forms) != sorted(new.forms):
        return ""
    moved = [index for index, form in enumerate(old.forms) if form != new.forms[index]]
    between = old.forms[moved[0] : moved[-1] + 1]
    is_ranked = not RANKINGS.isdisjoint(between[1:-1]) and between[0] not in FILLER
    is_swap = new.forms[moved[0]] not in FILLER
    are_amounts = all(old.words[index].kind == "number" for index in moved)
    return "the order is reversed" if (is_ranked and is_swap) or are_amounts or old.role == "code" else ""


def _exception(old: Statement, new: Statement) -> str:
    for insertion in (insertions(old, new) if old.topics <= new.topics else None) or []:
        forms = [word.form for word in insertion.words[:2]]
        if forms[0] in EXCEPTIONS or forms in (["but", "only"], ["but", "not"]):
            return f"it narrows the memory: {phrase(insertion.words)}"
    return ""


def _changes_scope(old: Statement, new: Statement, edit: WordEdit) -> bool:
    """Tells whether words that only one statement has may make it about something else."""
    words = old.words[edit.old] or new.words[edit.new]
    if edit.old.start <= old.verb > 0 and topic_words(words):
        return True
    return any(word.form in ENVIRONMENTS for word in words) or words[0].form in SCOPES
