"""Cut a sentence into words, keeping the exact spelling of whatever could be code."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from engram.gates.patterns import Pattern
from engram.language import word_lists
from engram.text import snowball_stem

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_CJK_WORDS = "不要|不能|不得|不再|禁止|必须|使用|启用|禁用|开启|关闭|现在|以前|并且|ない|ません"
_PIECE = Pattern(rf"`([^`\n]+)`|({_CJK_WORDS}|[{_CJK}])|([^\s`{_CJK}]+)")
# The same for ASCII text. Large character ranges take milliseconds to compile.
_ASCII_PIECE = Pattern(r"`([^`\n]+)`|()([^\s`]+)")
_NUMBER = re.compile(r"[-+−~^<>=≤≥$€£v]{0,2}\.?\d[\d.,:/x+-]*[a-zA-Z%]{0,3}")
_AMOUNT = re.compile(r"([-+]?\d[\d.]*)([a-zA-Z%]+)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,000)+")
_PLAIN = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*")
_QUOTES = "\"'“”‘«»「」"


class Word(NamedTuple):
    text: str  # as written, for the preview
    form: str  # equal only for words that certainly mean the same
    stem: str  # equal for related words
    kind: str  # "plain", "name", "code", "number", "unit", "cjk" or "mark"
    after_pause: bool = False


def stem_of(word: str) -> str:
    """Gives a word's English stem: enough to align two sentences, never to call them equal."""
    return snowball_stem(word.replace("-", ""))


def literal(text: str) -> Word:
    if _NUMBER.fullmatch(text):
        form = text.replace(",", "") if _THOUSANDS.fullmatch(text) else text
        return Word(text, form, form, "number")
    if _PLAIN.fullmatch(text):
        return Word(text, text, stem_of(text.lower()), "code")
    return Word(text, text, text.lower(), "code" if any(map(str.isalnum, text)) else "mark")


def _prose(text: str) -> Word:
    if not _PLAIN.fullmatch(text):
        return literal(text)
    lower = text.lower()
    form = word_lists.SPELLINGS.get(lower, lower)
    is_common = form in word_lists.FILLER or form in word_lists.ACRONYMS or form != lower
    if text[1:] != lower[1:] and not is_common:
        return literal(text)
    if form.isdigit():
        return Word(text, form, form, "number")
    if form.endswith("s") and form[:-1] in ("use", "require", "prefer", "need", "listen", "live"):
        form = form[:-1]
    stem = stem_of(word_lists.ABBREVIATIONS.get(form, form))
    return Word(text, form, stem, "plain" if text == lower or is_common else "name")


@lru_cache(maxsize=16384)
def _read_chunk(chunk: str) -> tuple[Word, ...]:
    """Reads text between spaces, whose ends may carry brackets, quotes and punctuation."""
    core = chunk.rstrip(",;")
    pause = [literal(",")] if core != chunk else []
    before, after = [], []
    if core.endswith((":", "?")):
        after.append(literal(core[-1]))
        core = core[:-1]
    if core.startswith("("):
        before.append(literal("("))
        core = core[1:]
    if core.endswith(")") and "(" not in core:
        after.insert(0, literal(")"))
        core = core[:-1]
    unquoted = core.strip(_QUOTES)
    amount = _AMOUNT.fullmatch(core)
    if amount and amount[2] in word_lists.UNITS:
        middle = [literal(amount[1]), literal(amount[2])]
    elif unquoted and unquoted != core:
        middle = [literal(unquoted)]
    else:
        middle = [_prose(core)] if core else []
    return (*before, *middle, *after, *pause)


def _in_context(word: Word, previous: Word) -> Word:
    """Reads a word again where its case and spelling mean more: after a number ("5 Mb"), or in a label ("plan A")."""
    if previous.kind == "number" and word.text in word_lists.UNITS:
        unit = word_lists.UNITS[word.text]
        return Word(word.text, unit, stem_of(unit), "unit")
    is_short = len(word.text) <= (4 if previous.kind == "number" else 1)
    is_identifier = word.kind == "name" and previous.form in word_lists.NAMING_WORDS
    if is_identifier or (is_short and word.text[0].isupper() and word.text != "I"):
        return literal(word.text)
    return word


def read_words(sentence: str) -> list[Word]:
    words: list[Word] = []
    paused = False
    for code, cjk, chunk in (_ASCII_PIECE if sentence.isascii() else _PIECE).regex.findall(sentence):
        if code:
            found = tuple(map(literal, code.split()))
        else:
            found = (Word(cjk, cjk, cjk, "cjk"),) if cjk else _read_chunk(chunk)
        for word in found:
            if not code and word.text in (",", "-", "—", "–") and _is_pause(word, words):
                paused = True
                continue
            if words and not code:
                word = _in_context(word, words[-1])
            if len(words) > 1 and words[-1].kind == "name" and word.form in word_lists.NAMING_WORDS:
                words[-1] = words[-1]._replace(form=words[-1].text, kind="code")
            words.append(word._replace(after_pause=True) if paused else word)
            paused = False
    return words


def _is_pause(mark: Word, earlier: list[Word]) -> bool:
    # A hyphen may be a minus sign or an argument, and a dash after a number may be a range.
    return mark.text == "," or (mark.text != "-" and bool(earlier) and earlier[-1].kind != "number")


def topic_words(words: Sequence[Word]) -> frozenset[str]:
    """Gives the stems that carry meaning. Scripts without spaces give pairs of characters."""
    topics = set()
    for index, word in enumerate(words):
        if word.kind == "cjk":
            following = words[index + 1 : index + 2]
            if len(word.text) > 1:
                topics.add(word.text)
            elif following and following[0].kind == "cjk":
                topics.add(word.text + following[0].text[0])
        elif word.kind != "mark" and word.form not in word_lists.FILLER:
            topics.add(word.stem)
    return frozenset(topics)
