"""Just enough English grammar to tell an order and a standing truth from a story."""

from __future__ import annotations

import re
from enum import StrEnum
from itertools import pairwise

from engram.gates.patterns import words
from engram.language.classify import IMPERATIVES


class Mood(StrEnum):
    ORDER = "order"
    PRESENT = "present"
    PAST = "past"
    FRAGMENT = "fragment"


_AUXILIARIES = words(
    """
    is are isn't aren't has have hasn't haven't does doesn't do don't can can't cannot must mustn't should
    shouldn't may won't will
    """
)
_PAST = words(
    """
    was were wasn't weren't had hadn't did didn't couldn't got went took ran came saw made found thought
    said told gave began broke brought built bought caught chose ate fell felt forgot grew held kept knew
    left lost met paid sent sat slept spent spoke stood threw understood woke won wrote rewrote reran became
    tried blew dug hung stuck
    """
)
_PAST_OR_PARTICIPLE = words("found made built kept sent held")
_VERBS = IMPERATIVES | words(
    """
    accept branch affect appear arrive authenticate belong block break build cache cap carry cause change
    come compile consume contain cost count cover crash default deliver depend differ emit enforce exist
    exit expect expire expose fail fire happen hang hold host inherit land last leak listen live map match
    mean mount need occur override own parse point poll process produce provide reach receive refresh refuse
    reload rely render report resolve round route serve share ship sit speak stay strip support swallow sync
    talk time track truncate trust want work
    """
)
_DETERMINERS = words("the a an our your their its my his her this these those every each any all no some both")
_PREPOSITIONS = words("of in on at by for with from to into over under per via than as about through without")
_OBJECT_OPENERS = _DETERMINERS | words("it them only up out nothing everything anything code")
_ADVERBS = words("always never only just also usually often still not first then")
_SUBORDINATORS = words("if when whenever before after once unless until while for to in on during")
_JOINING = _PREPOSITIONS | _SUBORDINATORS | _ADVERBS | _DETERMINERS
_JOINING |= words("and or but so that which where since like across within between against inside outside behind near")
_NUMBERS = words("two three four five six seven eight nine ten twenty")
_PLURAL_SUBJECTS = words("we you they people i data")
_TOKEN = re.compile(r"`[^`]*`|[\w][\w'./@:+-]*(?<![.:])|,")


def mood(lowered: str) -> Mood:
    """Reads the main clause: in "when it broke, we paged" that is the part after the comma."""
    tokens = ["code" if token[0] == "`" else token for token in _TOKEN.findall(lowered)]
    if tokens and tokens[0] in _SUBORDINATORS:
        if "," in tokens and (main := _clause_mood(tokens[tokens.index(",") + 1 :])) != Mood.FRAGMENT:
            return main
        if tokens[0] in ("to", "for") and not {"run", "use", "set", "call", "pass"}.isdisjoint(tokens[2:]):
            return Mood.ORDER
    return _clause_mood(tokens)


def _clause_mood(tokens: list[str]) -> Mood:
    is_insistent = tokens[:1] in (["always"], ["never"])
    while tokens and (tokens[0] in _ADVERBS or tokens[0] == "please" or (is_insistent and tokens[0].endswith("ly"))):
        tokens = tokens[1:]
    if len(tokens) < 2:
        return Mood.FRAGMENT
    if tokens[0] in ("don't", "dont") or tokens[:2] == ["do", "not"]:
        return Mood.ORDER
    if _opens_order(tokens) or (is_insistent and tokens[0] not in _PAST and not tokens[0].endswith(("ed", "ing", "s"))):
        return Mood.ORDER
    for index, word in enumerate(tokens):
        before = tokens[index - 1] if index else ""
        if before in _DETERMINERS or before in _PREPOSITIONS:
            continue
        if index and word not in _PAST and (word in _AUXILIARIES or _is_present_verb(tokens, index)):
            return Mood.PAST if _is_perfect(tokens, index) else Mood.PRESENT
        if word == "could" and tokens[index + 1 : index + 2] == ["not"]:
            return Mood.PAST
        may_describe = _is_participle(word) or (index > 0 and word in _PAST_OR_PARTICIPLE)
        if (word in _PAST or may_describe) and not (may_describe and _describes_subject(tokens, index)):
            return Mood.PAST
    return Mood.FRAGMENT


def _opens_order(tokens: list[str]) -> bool:
    first, second = tokens[:2]
    if first.removeprefix("re-") not in IMPERATIVES:
        return False
    if second in _OBJECT_OPENERS or second == "sure":
        return True
    # "Log files are rotated" and "Deploy failed" open with a noun.
    is_subject = second in _PAST or tokens[2:3] in (["went"], ["took"], ["was"], ["were"], ["got"])
    is_subject = is_subject or not _AUXILIARIES.isdisjoint(tokens[1:3])
    return not (is_subject or (_is_participle(second) and (len(tokens) == 2 or tokens[2] in _PREPOSITIONS)))


def _is_participle(word: str) -> bool:
    return len(word) > 4 and word.endswith("ed") and not word.endswith("eed") and word.isalpha()


def _describes_subject(tokens: list[str], index: int) -> bool:
    """Tells whether a participle describes the subject, as in "files uploaded by users are scanned"."""
    rest = tokens[index + 1 : index + 7]
    if (
        not rest
        or rest[0] in _DETERMINERS | _NUMBERS
        or not {",", "and", "that", "because", "but"}.isdisjoint(rest[:3])
    ):
        return False
    if all(word in _DETERMINERS or word.endswith("ly") for word in tokens[:index]):
        verb = index + 2 + (len(rest) > 2 and rest[1] in _ADVERBS)
        return len(rest) > 1 and (not _AUXILIARIES.isdisjoint(rest[1:3]) or _is_present_verb(tokens, verb))
    has_verb = not _AUXILIARIES.isdisjoint(rest) or not {"get", "go", "need", "stay", "expire"}.isdisjoint(rest[2:4])
    return rest[0] in _PREPOSITIONS and has_verb


def _is_perfect(tokens: list[str], index: int) -> bool:
    following = next((word for word in tokens[index + 1 : index + 3] if word not in _ADVERBS), "")
    if tokens[index] in ("should", "must"):
        return following == "have" and any(map(_is_participle, tokens[index + 2 : index + 3]))
    is_have = tokens[index].startswith("ha")
    return is_have and (following in ("been", "gone", "done") or following in _PAST or _is_participle(following))


def _is_present_verb(tokens: list[str], index: int) -> bool:
    word, before = tokens[index], tokens[index - 1]
    following = tokens[index + 1] if index + 1 < len(tokens) else ""
    # "The unit tests failed", "the nightly builds are slow": the verb is still to come.
    if following in _AUXILIARIES or following in _PAST or following in ("of", "", ","):
        return False
    if word.removesuffix("s") in ("stay", "remain", "get"):
        return True
    if _is_participle(following) and (index + 2 >= len(tokens) or tokens[index + 2] in _PREPOSITIONS | {",", "again"}):
        return False
    is_marked = before in _ADVERBS or before.endswith("ly") or following in _OBJECT_OPENERS
    # "The simulation ticks at 30 Hz": after "the" and one singular noun, a verb is all that is missing.
    is_marked |= index == 2 and tokens[0] == "the" and following == "at" and _AUXILIARIES.isdisjoint(tokens)
    if word.endswith("s") and not word.endswith(("ss", "us", "is", "'s")):
        stems = {word[:-1], word[:-2], f"{word[:-3]}y"}
        is_likely = word.isalpha() and (is_marked or _is_only_verb(tokens, index))
        return not before.isdigit() and (is_likely or not _VERBS.isdisjoint(stems))
    has_plural_subject = before in _PLURAL_SUBJECTS or (before.endswith("s") and not before.endswith(("ss", "'s")))
    # "Sessions and cache share", "tests in this repo take".
    has_plural_subject |= tokens[index - 2] == "and" and 2 < index < 6 and word in _VERBS - IMPERATIVES
    has_plural_subject |= index > 3 and tokens[index - 3 : index - 1] == ["in", "this"] and tokens[index - 4][-1] == "s"
    # Any word that takes an object is a verb, unless it is one of those that join phrases.
    is_unlisted = following in _DETERMINERS and word.isalpha() and word not in _JOINING and word not in _PAST
    if word in _VERBS or (is_unlisted and not word.endswith(("ed", "ing", "ly"))):
        # In "dates in the API use UTC" the subject's head stands before the preposition.
        has_plural_head = any(
            head.endswith("s") and link in _PREPOSITIONS for head, link in pairwise(tokens[: min(index, 4)])
        )
        return has_plural_subject or before in _ADVERBS or (has_plural_head and _is_only_verb(tokens, index))
    return before == "we" and word not in _PAST | _ADVERBS and not word.endswith(("ed", "ly"))


def _is_only_verb(tokens: list[str], index: int) -> bool:
    """Takes a word after a short subject and before an object for the verb, if nothing else nearby can be."""
    rest = tokens[index + 1 : index + 6]
    if index > 5 or len(rest) < 2 or tokens[0].endswith("ing") or rest[0] in _PREPOSITIONS | {"and", "or"}:
        return False
    return not any(word in _AUXILIARIES or word in _PAST or _is_participle(word) for word in rest)
