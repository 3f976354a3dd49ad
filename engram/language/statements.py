"""Read a text as a list of statements in a normal form, each with its subject marked."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from engram.language.words import (
    ARTICLES,
    CHANGE_MARKS,
    CONDITIONS,
    COPULAS,
    FILLER,
    MODALS,
    NEGATIONS,
    PREPOSITIONS,
    REASONS,
    RIVALS,
    SPEAKERS,
    VERBS,
    Word,
    literal,
    read_words,
    stem_of,
    topic_words,
)
from engram.text import code_fence

_PUNCTUATION = str.maketrans({"’": "'", "，": ", ", "、": ", ", "：": ": ", "；": "; ", "？": "? ", "\ufeff": ""})
_LINE_START = re.compile(r"(?P<heading>#{1,6} +)|(?P<step>\d{1,3})[.)] +|[-*+•] +(?!\d)")
_BOLD = re.compile(r"(?<![\w*/])\*\*(?=[\w`])([^*\n]{1,200})\*\*(?![\w*/])")
# One word between single marks may be a glob or an identifier, so only phrases count as italics.
_ITALIC = re.compile(r"(?<!\S)([*_])([a-zA-Z]+(?: [a-zA-Z]+){1,20})\1(?![\w*/])")
_CODE_OR_END = re.compile(r"`[^`\n]+`|((?<=[^\s.!])(?<!\be\.g)(?<!\bi\.e)(?:[.;]|!{1,3})(?=\s|$)|[。！])")
_LEAD_IN = re.compile(
    r"(?:(?:please|also|always(?! not)"
    r"|(?:remember|note|keep in mind|(?:don't|do not) forget)(?: that| to|[:,])"
    r"|remember(?= the )|(?:reminder|important|fyi|rule|update|correction)[:,]|fyi|as a reminder,"
    r"|(?:make|be) sure (?:to|that|you)|(?:we|you)(?: must| need to| have to)?) +){1,5}",
    re.IGNORECASE,
)
_REWORDINGS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"\b(?:can't|cannot)\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"n't\b", " not"),
        (r"\b(?:do|does) not\b", "not"),
        (r"\bno longer\b", "now not"),
        (r"\b(it|that|there)'s\b", r"\1 is"),
        (r"\bany more$", "anymore"),
        (r"^(?:avoid|stop) using\b|^avoid(?= (?!\w+ing\b))", "not use"),
        (r"\b(?:instead of|rather than)\b", ", not"),
        (r"\b(?:has been|was) (?:reduced|lowered|raised|increased|changed|bumped) to(?= \d)", "is now"),
        (r"\bprior to\b", "before"),
        (r"\b(?:has|have|needs?) to\b", "must"),
        (r", please$", ""),
    )
]
_VERBS_BY_STEM = {stem_of(verb): verb for verb in sorted(VERBS)}


@dataclass(frozen=True, eq=False)
class Statement:
    words: tuple[Word, ...]
    forms: tuple[str, ...]
    topics: frozenset[str]
    role: str  # "sentence", "heading", "step" or "code"
    verb: int  # where the subject ends: 0 in an instruction, -1 if no verb was recognised

    @property
    def is_negative(self) -> bool:
        return self.forms[:1] == ("avoid",) or not NEGATIONS.isdisjoint(self.forms)

    @property
    def subject(self) -> tuple[Word, ...]:
        return tuple(w for w in self.words[: max(self.verb, 0)] if w.form not in SPEAKERS)


class Reading(NamedTuple):
    statements: tuple[Statement, ...]
    forms: tuple[tuple[str, ...], ...]
    topics: frozenset[str]
    rival_groups: frozenset[str]
    layout: tuple[tuple[int, int, int], ...]


def verb_form(word: Word) -> str:
    """Gives the dictionary form of a known verb in the present tense, or else an empty string."""
    for form in (word.form, word.form.removesuffix("s"), word.form.removesuffix("es")):
        if form in VERBS:
            return form
    return ""


def _find_verb(words: list[Word]) -> int:
    skipped = NEGATIONS | CHANGE_MARKS
    forms = [word.form for word in words[:12]]
    first = next((form for form in forms if form not in skipped), "")
    if forms[0] == "not" or first in ("use", "prefer", "avoid", "keep", "put", "使用"):
        return 0
    clause = next((i for i, form in enumerate(forms) if i and form in _CLAUSE_OPENERS), len(forms))
    opens_with_verb = first in VERBS
    for index in range(1, clause):
        if forms[index] in PREPOSITIONS and opens_with_verb:
            break
        if forms[index] in COPULAS or forms[index] in MODALS:
            return index
        # "Release notes go in ..." opens with a noun that could be a verb.
        if opens_with_verb and verb_form(words[index]) in _NEVER_NOUNS:
            return index
    if opens_with_verb:
        return 0
    verbs = [index for index in range(1, clause) if verb_form(words[index])]
    if verbs:
        index = verbs[0]
        # In "nightly builds run at 2", the first of two verbs in a row is a noun.
        is_noun = index + 1 in verbs and forms[index].endswith("s") != forms[index + 1].endswith("s")
        is_noun = is_noun and verb_form(words[index]) not in _NEVER_NOUNS and not forms[index - 1].isdigit()
        return index + 1 if is_noun else index
    return next((i for i in range(1, clause) if words[i].kind == "plain" and forms[i][-1] == "s"), -1)


_CLAUSE_OPENERS = CONDITIONS | REASONS | {"that", "which"}
_NEVER_NOUNS = frozenset(
    {"go", "live", "use", "listen", "expire", "require", "happen", "has", "run", "take", "ship", "belong"}
)


def _move_opening_clause_last(words: list[Word]) -> list[Word]:
    """Turns "Before a release, tag it" into "tag it before a release"."""
    if words[0].form not in PREPOSITIONS:
        return words
    pauses = [index for index, word in enumerate(words) if word.after_pause]
    pauses = pauses or [i for i, word in enumerate(words[2:5], 2) if word.form in ("use", "prefer")]
    if len(pauses) != 1:
        return words
    main = words[pauses[0] :]
    if main[0].form == "always":
        main = main[1:]
    return [word._replace(after_pause=False) for word in main] + words[: pauses[0]]


def _is_article(words: list[Word], index: int) -> bool:
    if words[index].form not in ARTICLES or words[index].kind == "code":
        return False
    # In "copy a to b" and "a few", the word is not just an article.
    following = words[index + 1].form if index + 1 < len(words) else "is"
    is_label = following in FILLER or following in ("few", "little")
    return words[index].form != "a" or not (is_label or words[index + 1].kind == "mark")


def make_statement(words: list[Word], role: str, verb: int) -> Statement:
    return Statement(tuple(words), tuple(word.form for word in words), topic_words(words), role, verb)


def _read_sentence(sentence: str, role: str) -> Iterator[Statement]:
    sentence = " ".join(sentence.split())
    if sentence.isupper() and sentence.count(" ") > 1 and re.fullmatch(r"[A-Z ',]+", sentence):
        sentence = sentence.lower()
    if lead_in := _LEAD_IN.match(sentence):
        is_lifted_duty = lead_in[0].lower().endswith(("need to ", "have to "))
        if not (is_lifted_duty and sentence[lead_in.end() :].startswith("not")):
            sentence = sentence[lead_in.end() :]
    for pattern, replacement in _REWORDINGS:
        sentence = pattern.sub(replacement, sentence)
    if ceased := re.match(r"(?:[Aa]void|[Ss]top) ([a-z]{3,}ing) ", sentence):
        sentence = f"not {_VERBS_BY_STEM.get(stem_of(ceased[1]), ceased[1])} {sentence[ceased.end() :]}"
    words = read_words(sentence.replace("not must", "not need to"))
    words = [word for index, word in enumerate(words) if not _is_article(words, index)]
    if words:
        words = _move_opening_clause_last(words)
        yield make_statement(words, "heading" if words[-1].form == ":" else role, _find_verb(words))


def _read_paragraph(lines: list[str], role: str) -> Iterator[Statement]:
    if not lines:
        return
    paragraph = _BOLD.sub(r"\1", " ".join(lines).translate(_PUNCTUATION))
    paragraph = _ITALIC.sub(r"\2", paragraph)
    start = 0
    for match in _CODE_OR_END.finditer(paragraph):
        if match[1]:
            yield from _read_sentence(paragraph[start : match.start()], role)
            start = match.end()
    yield from _read_sentence(paragraph[start:], role)


def _read_code(lines: list[str]) -> Statement:
    words = []
    for line in lines:
        # Line breaks and indentation are part of what code says.
        words.append(literal("\n" + line[: len(line) - len(line.lstrip())]))
        words.extend(map(literal, line.split()))
    return make_statement(words, "code", -1)


def _read_statements(text: str) -> Iterator[Statement]:
    lines: list[str] = []
    role = "sentence"
    for line in text.splitlines():
        stripped = line.strip()
        is_fence = bool(code_fence(stripped))
        if role == "code" and not is_fence:
            lines += [line] if stripped else []
            continue
        start = _LINE_START.match(stripped)
        is_wrapped = stripped and not start and not is_fence and role != "heading"
        if not is_wrapped:
            yield from [_read_code(lines)] if role == "code" else _read_paragraph(lines, role)
            lines = []
            role = "code" if is_fence and role != "code" else (start and start.lastgroup) or "sentence"
        if stripped and not is_fence:
            lines.append(stripped[start.end() :] if start else stripped)
    yield from [_read_code(lines)] if role == "code" else _read_paragraph(lines, role)


def _read_layout(text: str) -> Iterator[tuple[int, int, int]]:
    """Yields the position, indentation and number of list items that are nested or numbered out of turn."""
    items = [(line, start) for line in text.strip().splitlines() if (start := _LINE_START.match(line.lstrip()))]
    steps = 0
    for position, (line, start) in enumerate(items):
        indentation, number = len(line) - len(line.lstrip()), int(start["step"] or 0)
        if start["step"]:
            steps += 1
        if indentation or (start["step"] and number != steps):
            yield position, indentation, number


@lru_cache(maxsize=4096)
def read_text(text: str) -> Reading:
    text = unicodedata.normalize("NFC", text.removeprefix("\ufeff"))
    statements = tuple(_read_statements(text))
    forms = tuple(statement.forms for statement in statements)
    topics = frozenset().union(*(statement.topics for statement in statements))
    rival_groups = frozenset(RIVALS.get(form.lower(), "") for row in forms for form in row) - {""}
    return Reading(statements, forms, topics, rival_groups, tuple(_read_layout(text)))


# Put "store logs in S3" into the voice of "logs are stored in Loki", so that the two line up.

_PASSIVES = (("is",), ("is", "not"), ("must", "be"), ("must", "not", "be"))


def match_passive_voice(model: Reading, reading: Reading) -> Reading:
    """Rewords a reading that opens with an order whose verb and object the model has in the passive."""
    if not model.statements or not reading.statements:
        return reading
    passive = _as_passive(reading.statements[0], model.statements[0])
    if passive is None:
        return reading
    return reading._replace(
        statements=(passive, *reading.statements[1:]),
        forms=(passive.forms, *reading.forms[1:]),
        topics=reading.topics | passive.topics,
    )


def _as_passive(order: Statement, model: Statement) -> Statement | None:
    helpers = next((p for p in reversed(_PASSIVES) if model.forms[model.verb :][: len(p)] == p), ())
    place = model.verb + len(helpers)
    if model.verb < 1 or not helpers or place >= len(model.words) or order.role != model.role:
        return None
    participle, is_negated = model.words[place], "not" in helpers
    start = 2 if is_negated else 1
    end = start + model.verb
    if (
        not participle.form.endswith("ed")
        or order.forms[start:end] != model.forms[: model.verb]
        or (order.forms[0] == "not") != is_negated
        or order.words[start - 1].stem != participle.stem
        or order.forms[start - 1].endswith(("ed", "ing", "ion"))
        # "Never log all requests" does not say "all requests are not logged".
        or (is_negated and not {"all", "each"}.isdisjoint(model.forms[: model.verb]))
        # The object must end where the model's subject does.
        or (order.forms[end:] and order.forms[end] not in PREPOSITIONS and order.forms[end][-2:] != "ly")
    ):
        return None
    return make_statement([*model.words[: place + 1], *order.words[end:]], order.role, model.verb)
