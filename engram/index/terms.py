"""Search terms: the words, stems and dates that the index, the ranking and the snippets all compare."""

import re
import unicodedata
from collections.abc import Iterator, Set
from functools import lru_cache
from itertools import pairwise

import snowballstemmer

from engram.text import snowball_stem

# Filler is indexed, so that an exact copy can be found, but marked, so that it never equals a stem.
FILLER_MARK = "_"

_UNSPACED = "\x80"
_UNSPACED_SCRIPTS = (
    "CJK",
    "HIRAGANA",
    "KATAKANA",
    "HALFWIDTH",
    "HANGUL",
    "IDEOGRAPHIC",
    "THAI",
    "LAO",
    "KHMER",
)
_WORD = re.compile(r"\x80+|[A-Za-z0-9]+(?:(?:[-_']+|(?<=\d)\.(?=\d))[A-Za-z0-9]+)*(?:\+\+|#(?!\w))?")
_PART = re.compile(r"(?:[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[a-z\d]+)(?:'[A-Za-z]+)?(?:\+\+|#)?")
_CLITICS = frozenset(("s", "d", "m", "ll", "re", "ve"))
_WITHOUT_DECOMPOSITION = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"})
_LONGEST_TERM = 64


def index_terms(text: str) -> str:
    """Returns the terms of a text, in order, joined by spaces."""
    return " ".join(filter(None, map(_chunk_terms, text.split())))


def query_terms(query: str) -> dict[str, str]:
    """Returns the terms worth looking for, in order, each with the word that it came from."""
    found: dict[str, str] = {}
    chunks = query.split()
    asking = {n for n, pair in enumerate(pairwise(query.lower().split())) if pair in FILLER_PAIRS}
    for chunk in dict.fromkeys(chunk for n, chunk in enumerate(chunks) if n not in asking):
        for start, end, term in spans(chunk, lone_characters=False):
            found.setdefault(term, chunk[start:end])
    if all(term[1:] in NEGATIONS and is_filler(term) for term in found):
        return found
    return {term: word for term, word in found.items() if not is_filler(term)}


def is_filler(term: str) -> bool:
    return term.startswith(FILLER_MARK)


def spans(
    text: str, *, lone_characters: bool = True, initials: Set[str] | None = None
) -> Iterator[tuple[int, int, str]]:
    """Yields each term with its start and end in the text. An identifier gives its parts, then itself.

    Scripts without spaces give pairs of characters and, with `lone_characters`, single ones too.
    With `initials`, plain words whose term cannot begin with one of them are passed over, which is much quicker.
    """
    if _is_plain(text):
        yield 0, len(text), _term(text)
        return
    outline = text if text.isascii() else "".join(map(_outline, text))
    for word in _WORD.finditer(outline):
        start, end = word.span()
        if _is_plain(plain := text[start:end]):
            if initials is None or FILLER_MARK in initials or base_form(plain.lower())[0] in initials:
                yield start, end, _term(plain)
            continue
        if outline[start] == _UNSPACED:
            yield from _pairs(text, start, end, lone_characters)
            continue
        places = [part.span() for part in _PART.finditer(outline, start, end)]
        if len(places) > 1:
            # The `C` of `CMake` is not the language.
            places = [(a, b) for a, b in places if b - a > 1 or not outline[b : b + 1].isalpha()]
            places.append((start, end))
        for first, last in places:
            if term := _term(text[first:last]):
                yield first, last, term


def _is_plain(word: str) -> bool:
    """Says whether a word needs no pattern to cut it up, as most do not."""
    return word.isascii() and word.isalpha() and word[1:].islower()


@lru_cache(maxsize=1 << 16)
def _chunk_terms(chunk: str) -> str:
    return " ".join(term for _, _, term in spans(chunk))


@lru_cache(maxsize=1 << 14)
def _outline(character: str) -> str:
    """Returns a stand-in of the same kind, so that small patterns serve every script and positions stay true."""
    if character.isascii():
        return character
    if character == "’":
        return "'"
    category = unicodedata.category(character)
    if category[0] not in "LMN":
        return " "
    if unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS):
        return _UNSPACED
    return {"Lu": "A", "Nd": "0"}.get(category, "a")


def _pairs(text: str, start: int, end: int, lone_characters: bool) -> Iterator[tuple[int, int, str]]:
    for first in range(start, end):
        if lone_characters or end - start == 1:
            yield first, first + 1, unicodedata.normalize("NFKC", text[first]).strip()
        if first + 1 < end:
            yield first, first + 2, unicodedata.normalize("NFKC", text[first : first + 2]).strip()


@lru_cache(maxsize=1 << 16)
def _term(word: str) -> str:
    word = word[:_LONGEST_TERM]
    if not word.isascii():
        # Other languages' endings are told by their accents, which folding removes.
        word = stem(unicodedata.normalize("NFC", word).lower())
    word = _fold(word).replace("-", "").replace("_", "")
    head, _, tail = word.rpartition("'")
    if head and tail in _CLITICS:
        word = head
    return FILLER_MARK + word if word in FILLER else _stem_if_latin(word.replace("'", ""))


def _stem_if_latin(word: str) -> str:
    return stem(word) if word.isascii() else word


def _fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFKD", word).casefold().translate(_WITHOUT_DECOMPOSITION)
    return "".join(letter for letter in letters if letter.isalnum() or letter in "'+#.")


# What search knows of English beyond Snowball's stems: filler words and irregular forms.

NEGATIONS = frozenset(
    """no not nor cannot can't don't doesn't didn't won't wouldn't shouldn't couldn't mustn't isn't aren't
    wasn't weren't hasn't haven't hadn't""".split()  # noqa: SIM905
)

FILLER = NEGATIONS | frozenset(
    """a an the this that these those some any each such other another both either own same
    i me my mine myself we us our ours ourselves you your yours yourself he him his himself she her hers
    herself it its itself they them their theirs themselves someone anyone something anything thing things
    what which who whom whose when where why how whether
    am is are was were be been being do does did doing done have has had having
    can could may might must shall should will would let
    about as at by for from in into of on onto to with within during through over up out off than
    and but or if so then because while also just very too really quite there here again ever now
    many much more most all please thanks thank hello hi hey ok okay yes""".split()  # noqa: SIM905
)

# The first word of each pair is filler there, though not elsewhere.
FILLER_PAIRS = frozenset((word, "of") for word in ("kind", "kinds", "sort", "sorts"))

# Words that a question is framed with more often than it is about. In a small store they look rare.
WEAK_WORDS = """use get make go take give put keep need want like try know think tell say mention describe
    show happen work way type long often likely usually currently recently"""

# Forms that are as often another word (left, bit, ground, rose) are not listed.
_IRREGULAR = """become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought
    catch:caught child:children choose:chose,chosen come:came create:creation deal:dealt dig:dug
    draw:drew,drawn drink:drank,drunk drive:drove,driven eat:ate,eaten fall:fell,fallen feed:fed feel:felt fight:fought
    find:found fly:flew,flown foot:feet forbid:forbade,forbidden forget:forgot,forgotten freeze:froze,frozen
    get:got,gotten give:gave,given go:went,gone,goes grow:grew,grown hang:hung hear:heard hide:hid,hidden
    hold:held index:indices keep:kept know:knew,known lead:led learn:learnt lend:lent life:lives lose:lost
    make:made man:men mean:meant meet:met mouse:mice override:overrode,overridden
    overwrite:overwrote,overwritten pay:paid person:people rebuild:rebuilt rewrite:rewrote,rewritten
    ride:rode,ridden run:ran say:said see:saw,seen seek:sought sell:sold send:sent shoot:shot show:shown
    sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent stand:stood steal:stole,stolen
    stick:stuck swim:swam take:took,taken teach:taught tell:told think:thought throw:threw,thrown
    understand:understood wake:woke,woken wear:wore,worn win:won woman:women write:wrote,written"""
# Programmers write these for the whole word, in prose and in the names of files.
_SHORTENED = """configuration:config,configs database:db directory:dir,dirs document:doc,docs environment:env
    dependency:dep,deps parameter:param,params argument:arg,args repository:repo,repos"""
_BASE_FORMS: dict[str, str] = {}
for _entry in f"{_IRREGULAR} {_SHORTENED}".split():
    _base, _forms = _entry.split(":")
    _BASE_FORMS.update(dict.fromkeys(_forms.split(","), _base))


def base_form(word: str) -> str:
    """Returns the form of a lower-case word that Snowball stems as it does the word's relatives."""
    if word.endswith(("ification", "ifications")):
        return word[: word.rindex("ication")] + "y"
    return _BASE_FORMS.get(word, word)


# Snowball stems, in the language that a word's script suggests.

# An index holds stems, so it serves only the build that made them: the one in C, or the one in Python.
BUILD: str = snowballstemmer.stemmer.__module__
# Each script is taken for its most written language. Latin is English, and is stemmed once its accents are gone.
_LANGUAGES = {
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "DEVANAGARI": "hindi",
    "TAMIL": "tamil",
}


def stem(word: str) -> str:
    """Returns the form that a lower-case word shares with its relatives. It need not be a word itself."""
    if not word.isascii():
        language = _LANGUAGES.get(unicodedata.name(word[0], "").partition(" ")[0])
        return snowball_stem(word, language) if language else word
    if len(word) < 3 or not word.isalpha():
        return word
    return snowball_stem(base_form(word))


# Dates as search terms, so that `in May 2031` finds what was saved then and `port 8` does not.

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {name[:length]: n for n, name in enumerate(_MONTHS, 1) for length in (3, None)} | {"sept": 9}
_BEFORE_A_MONTH = frozenset(("in", "of", "during", "since", "last", "early", "mid", "late"))


def date_terms(day: str) -> str:
    """Spells an ISO day as its year, its month of that and of any year, and its day of that and of any year."""
    year, month, month_day = day[:4], day[5:7], day[5:10]
    return f"@{year} @{year}-{month} @-{month} @{year}-{month_day} @-{month_day}" if day else ""


def query_dates(query: str) -> dict[str, str]:
    """Returns the date terms that a query names, each with the words that named it."""
    found: dict[str, str] = {}
    words = ["", *(word.strip(".,;:?!()\"'") for word in query.replace(",", ", ").split()), "", ""]
    for n, word in enumerate(words):
        if month := _MONTH_NUMBERS.get(word.lower()):
            before = words[n - 2] if words[n - 1] == "of" and _day(words[n - 2]) else words[n - 1]
            day = _day(before) or _day(words[n + 1])
            year = next(filter(_is_year, words[n + 1 : n + 3]), "")
            # `may` and `march` are verbs too, and `dec` and `mar` could be anything.
            is_plain = len(word) > 3 and word != "march"
            if day or year or is_plain or before.lower() in _BEFORE_A_MONTH:
                found[f"@{year}-{month:02}"] = word
                if day:
                    found[f"@{year}-{month:02}-{day:02}"] = word
        elif _is_year(word):
            found[f"@{word}"] = word
        elif _is_year(word[:4]) and re.fullmatch(r"(-\d\d){1,2}", word[4:]):
            found[f"@{word[:7]}"] = found[f"@{word}"] = word
    return found


def _is_year(word: str) -> bool:
    return len(word) == 4 and word.isdecimal() and word.startswith(("19", "20"))


def _day(word: str) -> int:
    digits = word[:-2] if word.endswith(("st", "nd", "rd", "th")) else word
    return int(digits) if len(digits) <= 2 and digits.isdecimal() and int(digits) <= 31 else 0


# Words that a query may have meant: longer and shorter forms, and slips of the keyboard.

SHORTEST_PREFIX = 4
_SHORTEST_ROOT = 5
_SHORTEST_MISSPELLING = 6
_LONGEST_MISSPELLING = 20


def roots(term: str) -> list[str]:
    """Returns what a term may be a longer form of, as `postgresql` is of `postgres`."""
    return [term[:length] for length in range(max(_SHORTEST_ROOT, len(term) - 5), len(term))]


def corrections(word: str) -> set[str]:
    """Returns the terms that a word gives once a swap, an extra letter, a vowel or a doubling is put right."""
    if not (_SHORTEST_MISSPELLING <= len(word) <= _LONGEST_MISSPELLING and word.isascii() and word.isalpha()):
        return set()
    word = word.lower()
    spellings = set()
    for n in range(1, len(word)):
        head, letter, tail = word[:n], word[n], word[n + 1 :]
        spellings |= {head + tail, head + tail[:1] + letter + tail[1:], head + letter * 2 + tail}
        spellings.update(head + vowel + letter + tail for vowel in "aeiou")
        if letter in "aeiou":
            spellings.update(head + vowel + tail for vowel in "aeiou")
    return set(map(stem, spellings))
