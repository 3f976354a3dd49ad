"""Cut a sentence into words, keeping the spelling of whatever could be code; and the word lists behind verdicts."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from engram.gates.patterns import Pattern, words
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
    form = SPELLINGS.get(lower, lower)
    is_common = form in FILLER or form in ACRONYMS or form != lower
    if text[1:] != lower[1:] and not is_common:
        return literal(text)
    if form.isdigit():
        return Word(text, form, form, "number")
    if form.endswith("s") and form[:-1] in ("use", "require", "prefer", "need", "listen", "live"):
        form = form[:-1]
    stem = stem_of(ABBREVIATIONS.get(form, form))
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
    if amount and amount[2] in UNITS:
        middle = [literal(amount[1]), literal(amount[2])]
    elif unquoted and unquoted != core:
        middle = [literal(unquoted)]
    else:
        middle = [_prose(core)] if core else []
    return (*before, *middle, *after, *pause)


def _in_context(word: Word, previous: Word) -> Word:
    """Reads a word again where its case and spelling mean more: after a number ("5 Mb"), or in a label ("plan A")."""
    if previous.kind == "number" and word.text in UNITS:
        unit = UNITS[word.text]
        return Word(word.text, unit, stem_of(unit), "unit")
    is_short = len(word.text) <= (4 if previous.kind == "number" else 1)
    is_identifier = word.kind == "name" and previous.form in NAMING_WORDS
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
            if len(words) > 1 and words[-1].kind == "name" and word.form in NAMING_WORDS:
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
        elif word.kind != "mark" and word.form not in FILLER:
            topics.add(word.stem)
    return frozenset(topics)


# The word lists behind verdicts. English comes first; other languages have their commonest words.


def _spellings(groups: str) -> dict[str, str]:
    """Maps each word of a comma-separated group to the group's first word."""
    return {word: group.split()[0] for group in groups.split(",") for word in group.split()}


ARTICLES = words("a an the our")
NEGATIONS = words(
    "not no nicht nie niemals kein keine keinen pas jamais nunca não non не нельзя никогда"
    " 不 不要 不能 不得 不再 禁止 ない ません"
)
MODALS = words("must should may might can could would will always usually sometimes often rarely 必须")
COPULAS = words("is was ist sind est sont es son é : = 是 为 は")
PRONOUNS = words("it its they their them this that these those he she his her")
SPEAKERS = words("we i you our my your team project repository codebase")
CONDITIONS = words("if when whenever unless until while once only except provided without")
EXCEPTIONS = words("except unless only until sauf außer excepto")
REASONS = words("because since so")
MEANS = words("with via using through by as to from at into avec mit con com über")
PLACES = words("in on under inside dans sur auf im en em")
SCOPES = CONDITIONS | words("for before after during per about pour für para vor nach avant après")
PREPOSITIONS = MEANS | PLACES | SCOPES | words("over above below than between within against")
JOINERS = words("and or but plus also then which et und y e ou oder 和 并 并且")
RANKINGS = words("not before after over than then to from into precede override above below first")
SEQUENCE = words("first then next finally last afterwards")
QUALIFIERS = CONDITIONS | words("this that these but however otherwise exception applies apply not in on for")
GROUPINGS = words("between both together either combined total same sum or")
CHANGE_MARKS = words("now currently anymore nowadays henceforth actually instead désormais jetzt ahora 现在")
CHANGE_VERBS = words(
    "switched moved migrated replaced replaces renamed changed upgraded downgraded bumped raised lowered"
    " increased decreased reduced dropped removed retired deprecated stopped extended shortened supersedes"
    " replace switch rewritten ported updated adopted abandoned"
)
RETRACTIONS = words("obsolete outdated false wrong untrue ignore disregard formerly previously was 以前")
PREREQUISITE_CUES = words("after once require need depend follow assuming prerequisite")
ENVIRONMENTS = words("staging production development ci local locally test windows linux macos sandbox")
FILLER = (
    (ARTICLES | NEGATIONS | MODALS | COPULAS | PRONOUNS | PREPOSITIONS | JOINERS | REASONS | CHANGE_MARKS)
    | words("we i you our my your of be been being do did has had each all any there here just very use")
    | words("how what who where why up out off le la les de des du der die das den el los las un une ne")
)

# A subject has one value for these: storing logs in one place replaces storing them in another.
EXCLUSIVE_VERBS = words(
    "use prefer run listen live go store keep put place save write read deploy ship release publish host"
    " own maintain manage format lint indent build install target default pin set point send route serve"
    " expire start end begin happen occur take return reside belong sit work report name wrap limit cap"
    " define configure track authenticate sign encrypt hash merge branch rotate"
    " retain time cost meet base post"
    " compile bundle generate lead bind cache log test schedule back sort utilise utiliser utiliza"
    " usa nutzt verwendet läuft tournent 使用 用"
)
VERBS = EXCLUSIVE_VERBS | words(
    "add allow ask call check commit contain create delete depend disable document edit emit enable"
    " exclude expose fail fetch follow get give handle has hold import include like load love make mock need"
    " open pass provide pull push raise rebase remove require restart retry review see show skip squash"
    " stay stop support tag talk throw trigger update upload validate verify wait want accept reject"
    " answer reply respond connect clear close print process enjoy override precede block prefix"
)
PARTICIPLES = words("written built kept read run sent held set done made led put")
# Nouns that name a property with one value, as in "the log level is debug".
PROPERTIES = words(
    "default branch owner lead maintainer manager name version port timeout limit level format language"
    " region zone timezone database framework runner linter formatter editor theme license licence host"
    " provider engine backend broker target prefix style strategy mode channel contact tool shell encoding"
    " currency colour color system platform server directory folder algorithm policy convention store"
    " truth"
)
# A number after one of these says which thing is meant, not how much of it there is.
NUMBERED_THINGS = words(
    "http status error code fact note item number rule step service writer worker issue ticket case"
    " memory entry task job topic module component tenant customer shard team agent server candidate #"
)
PERIODS = words("hour day week month quarter year hourly daily nightly weekly monthly quarterly yearly")
CHOICE_WORDS = words("required minimum maximum default target baseline standard supported")
ACRONYMS = words("api ci cd cli http https json yaml toml sql url pr prs ui ssh tls aws css html utc sdk")

SPELLINGS = _spellings(
    "not never, is are am, was were, has have, do does, go goes, retry retries, each every, must shall,"
    " repository repo, and &, with using via,"
    " 1 one, 2 two, 3 three, 4 four, 5 five, 6 six, 7 seven, 8 eight, 9 nine, 10 ten, 12 twelve,"
    " 11 eleven, 14 fourteen, 15 fifteen, 16 sixteen, 20 twenty, 30 thirty, 40 forty, 50 fifty, 60 sixty, 90 ninety,"
    " monday mondays, tuesday tuesdays, wednesday wednesdays, thursday thursdays, friday fridays,"
    " saturday saturdays, sunday sundays"
)
# Close enough to align two sentences, but either may be the exact name of a folder or a branch.
ABBREVIATIONS = _spellings(
    "production prod, development dev, configuration config, documentation docs, database db,"
    " directory dir, postgresql postgres, kubernetes k8s, pr prs, maximum max, minimum min"
)
# Beside one of these, a capital letter may be part of an identifier.
NAMING_WORDS = words("named called class table column field file folder branch variable key function type value")
# A team usually picks one of each group for a given job.
RIVALS = _spellings(
    "npm pnpm yarn bun, pip poetry uv pipenv conda pdm, jest vitest mocha, pytest unittest nose,"
    " cypress playwright selenium, flake8 pylint ruff black yapf, eslint biome tslint, mypy pyright,"
    " webpack vite rollup esbuild, maven gradle bazel, postgresql postgres mysql mariadb sqlite mongodb,"
    " redis memcached, kafka rabbitmq sqs, jenkins travis circleci buildkite, aws gcp azure heroku,"
    " react vue angular svelte, django flask fastapi, requests httpx, rest graphql grpc, docker podman,"
    " terraform pulumi, javascript typescript, tabs spaces, jira linear, slack discord, squash rebase"
)
UNITS = _spellings(
    "ms millisecond milliseconds, seconds second sec secs s, minutes minute min mins,"
    " hours hour hr hrs h, days day d, weeks week, months month, years year, % percent,"
    " characters character chars, KB, MB, GB, TB, KiB, MiB, GiB, am, pm, px"
)
# Two words of one group exclude each other.
ALTERNATIVES = _spellings(
    "enable disable, enabled disabled, on off, true false, before after, above"
    " below, allow deny forbid block,"
    " allowed forbidden prohibited banned denied disallowed blocked required optional mandatory,"
    " include exclude, included excluded, accept reject, public private, tabs spaces, squash rebase,"
    " ascending descending, minimum maximum, least most, more less fewer, with without, first last,"
    " oldest newest, largest smallest, highest lowest, left right, upper lower, inside outside, open closed,"
    " synchronous asynchronous, sync async, synchronously asynchronously, manual automatic,"
    " manually automatically, lowercase uppercase, single double, absolute relative, mutable immutable,"
    " stateless stateful, light dark, show hide, short long, concise detailed verbose, read-only writable,"
    " < > <= >= ≤ ≥ == !=, must should may can, always sometimes usually rarely, all some,"
    " hourly daily nightly weekly monthly quarterly yearly annually, parallel serial sequence,"
    " monday tuesday wednesday thursday friday saturday sunday,"
    " january february march april june july august september october november december,"
    " english german french spanish japanese chinese portuguese, british"
    " american, 启用 禁用, 开启 关闭, 前 后"
)
