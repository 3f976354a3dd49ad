"""Decide whether one text says all that another says: the ground for NOOP and UPDATE."""

from typing import NamedTuple

from engram.language import word_lists
from engram.language.alignment import find_edits
from engram.language.statements import Reading, Statement, verb_form
from engram.language.words import Word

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
            if wanted.forms[0] in word_lists.PRONOUNS:
                return False
            position += 1
        elif _frames_its_neighbours(statement, comes_first=wanted is not None):
            return False
    return position == len(new.statements)


def _frames_its_neighbours(statement: Statement, *, comes_first: bool) -> bool:
    """Tells whether this is a heading, a step or a caveat, without which its neighbours say something else."""
    if statement.role != "sentence" or not word_lists.RETRACTIONS.isdisjoint(statement.forms):
        return True
    if comes_first:
        return not (word_lists.CONDITIONS | word_lists.ENVIRONMENTS | word_lists.SEQUENCE).isdisjoint(statement.forms)
    is_caveat = statement.forms[0] in word_lists.QUALIFIERS
    return is_caveat or not word_lists.EXCEPTIONS.isdisjoint(statement.forms)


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
    if not word_lists.CONDITIONS.isdisjoint(full.forms):
        return False
    is_negative = not word_lists.NEGATIONS.isdisjoint(full.forms[: cut.start])
    if dropped[0] == "because":
        return is_last and (not is_negative or full.forms[:2] == ("not", "use"))
    if is_negative:
        return dropped[0] == "or" and word_lists.PREPOSITIONS.isdisjoint(dropped) and is_last
    if not word_lists.GROUPINGS.isdisjoint(full.forms) or "not" in dropped:
        return False
    if dropped[0] == "and" and len(dropped) > 1 and is_last and verb_form(full.words[cut.start + 1]):
        return word_lists.SCOPES.isdisjoint(dropped) and word_lists.ENVIRONMENTS.isdisjoint(dropped)
    if dropped[-1] == "and" and cut.start == full.verb > 0 and not is_last:
        return bool(verb_form(full.words[cut.stop]))
    is_item = len(dropped) <= 3 and "and" in (dropped[0], dropped[-1]) and cut.start > full.verb >= 0
    is_amount = any(word.kind == "number" for word in full.words[cut])
    return is_item and not is_amount and word_lists.PREPOSITIONS.isdisjoint(full.forms[: cut.stop])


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
        return is_own_clause and word_lists.NEGATIONS.isdisjoint(forms)
    if forms[0] in word_lists.EXCEPTIONS or forms[:2] in (["but", "only"], ["but", "not"]):
        return False
    if first.after_pause or forms[0] in word_lists.JOINERS | word_lists.REASONS | {"(", ":"}:
        return True
    if forms[0] in word_lists.PREPOSITIONS:
        return forms[0] != "if" and not (len(forms) == 2 and forms[1] in word_lists.ENVIRONMENTS)
    if old.words[insertion.position - 1].kind == "number" and first.kind in ("number", "unit", "mark"):
        return False
    return (word_lists.NEGATIONS | word_lists.MODALS | word_lists.RETRACTIONS).isdisjoint(forms)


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
