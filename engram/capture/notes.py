"""Gather sentences into whole thoughts, and keep those that clear the bar of the place where they stand."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from engram.capture.headings import Section, section_of, subject_of, tells_story
from engram.capture.note_blocks import NoteBlock
from engram.language import lasting
from engram.language.classify import classify
from engram.language.grammar import Mood, mood
from engram.language.instructions import is_instruction
from engram.language.sentences import Remark, Signal, split_sentences, without_lead_ins

_LABEL = re.compile(r"\W{0,3}?(?:\*\*)?([^*:：`.,]{1,40})(?:\*\*)?(?::(?:\*\*)?(?: |$)|：)")
_REFERS_BACK = re.compile(
    r"(?:it|its|they|their|them|that|those|then|which|both|same|instead|so|therefore|hence|because|but)\b"
    r"|(?:this|these)\b(?! (?:repo|repository|project|codebase|team|service|app)\b)"
    # A pronoun that comes before the sentence has named anything.
    r"|(?:(?!the |an? |`)[a-z'-]+(?<![^aiu]s) ){1,5}"
    r"(?:it|them|(?:that|this|those|there)(?=[.,!]|$| (?:in|to|again)\b))\b"
    r"|.*\botherwise\W*$|otherwise\b"
)
_EMPTY_IT = re.compile(r"it(?: takes|(?:'s| is) (?:not |never )?\w+ (?:to|that)) |i(?:'d| would) \w+ it if ")
_SAYS_ONLY_REMEMBER = re.compile(r"(?i)(?:please )?remember (?:this|that)\W*$")
_OWN_FACT = re.compile(r"(?:we|our) ")
_ABOUT_THE_WORK = re.compile(r"\b(?:now|this|these|your?|here)\b")
# A longer bullet or paragraph is taken a thought at a time.
_LONGEST_WHOLE = 900


class Bar(Enum):
    """What a sentence must show to be proposed."""

    # Under a heading such as "Decisions", or in a plain list: only that it is not passing.
    NOTHING = auto()
    # Under such a heading in a long record of work: also that it is more than a label and a generality.
    SUBSTANCE = auto()
    # In running text: that it is a whole sentence.
    SENTENCE = auto()
    # In a long record of work: that it states a duty or a limit.
    DUTY_OR_LIMIT = auto()
    # Under a heading such as "Next steps": that its writer flagged it, as with "Lesson:".
    FLAG = auto()
    # From a person in a chat: that it is an instruction, or a fact about their project.
    PERSON = auto()
    INSTRUCTION = auto()
    # From an assistant: that it is flagged as a finding.
    FINDING = auto()


class Sentence(NamedTuple):
    written: str
    remark: Remark
    # Indexes into the note's lines.
    lines: range


@dataclass
class Thought:
    type: str
    text: str
    lines: list[int]
    # The sentences as they were written. A procedure has none.
    sentences: list[str]
    context: str = ""
    requested: bool = False


def label_of(text: str) -> str:
    """Finds the label that opens a text, as in "Status: green"."""
    label = _LABEL.match(text)
    return label[1].strip() if label and lasting.length(label[1]) <= 5 else ""


def sentences_of(block: NoteBlock) -> list[Sentence]:
    found: list[Sentence] = []
    carried: frozenset[Signal] = frozenset()
    for text, first, last in split_sentences(block.lines):
        if _SAYS_ONLY_REMEMBER.match(text):
            carried = frozenset({Signal.REQUEST})
            if found:
                found[-1] = found[-1]._replace(remark=found[-1].remark.with_signals(carried))
                carried = frozenset()
            continue
        remark = without_lead_ins(text).with_signals(carried)
        # A lead-in that stands alone, such as "No.", speaks for the next sentence.
        carried = frozenset() if remark.text else remark.signals
        if remark.text:
            found.append(Sentence(text, remark, range(block.start + first, block.start + last + 1)))
    return found


def find_thoughts(sentences: list[Sentence], bar: Bar, is_whole: bool, subject: str = "") -> Iterator[Thought]:
    """Yields the thoughts that clear the bar. With `is_whole`, the sentences are one thought, as a bullet's are."""
    groups = _groups(sentences)
    kept = [_lasting_part(group, bar) for group in groups]
    if is_whole and any(kept) and sum(len(sentence.written) for sentence in sentences) <= _LONGEST_WHOLE:
        whole = []
        for group, part in zip(groups, kept, strict=True):
            if part or bar == Bar.FLAG:
                whole += part
            elif not _is_aside(group[0].remark.text):
                whole += [sentence for sentence in group if not _is_aside(sentence.remark.text)]
        # What is left still needs the label of the first sentence, which names its subject.
        if whole[0] is not sentences[0] and not subject:
            subject = subject_of([label_of(sentences[0].written)])
        kept = [whole]
    for part in filter(None, kept):
        yield _thought(part, subject)


def _is_aside(text: str) -> bool:
    """Tells whether a sentence is passing, by its words or by its label, or only announces something."""
    label = label_of(text)
    if label and (section_of(label) == Section.PASSING or tells_story(label)):
        return True
    return lasting.is_passing(text) or text.rstrip("*").endswith((":", "："))


def _groups(sentences: list[Sentence]) -> list[list[Sentence]]:
    """Puts each sentence with the one before it, if it leans on that one."""
    groups: list[list[Sentence]] = []
    for sentence in sentences:
        if groups and len(groups[-1]) < 4 and _leans_on(groups[-1][-1], sentence):
            groups[-1].append(sentence)
        else:
            groups.append([sentence])
    return groups


def _refers_back(text: str) -> bool:
    lowered = lasting.own_words(text[:300])
    return bool(_REFERS_BACK.match(lowered)) and not _EMPTY_IT.match(lowered)


def _leans_on(before: Sentence, sentence: Sentence) -> bool:
    text = sentence.remark.text
    if sentence.remark.signals & {Signal.REQUEST, Signal.STANDING} and lasting.is_open(before.remark.text):
        return False
    if _refers_back(text) or sentence.written.lower().startswith(("so ", "so, ", "but ")):
        return True
    # A fact, and then what to do about it.
    if sentence.lines[0] != before.lines[-1] or sentence.remark.signals or lasting.is_passing(before.remark.text):
        return False
    if _is_rule(before.remark) or not _is_rule(sentence.remark):
        return False
    return lasting.length(text) < 3 or not _long_words(text).isdisjoint(_long_words(before.remark.text))


def _long_words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w{5,}", text.lower())}


def _is_rule(remark: Remark) -> bool:
    lowered = lasting.own_words(remark.text)
    return lasting.states_duty(remark.text) or lowered.startswith("no ") or mood(lowered) == Mood.ORDER


def _lasting_part(group: list[Sentence], bar: Bar) -> list[Sentence]:
    """Keeps a group for the sake of its first sentence, or of a rule that needs the first as its subject."""
    first, *rest = group
    if _refers_back(first.remark.text) and not _explains_itself(first.remark):
        return []
    rest = [later for later in rest if _clears(later.remark, bar) or not lasting.is_passing(later.remark.text)]
    if _clears(first.remark, bar):
        return [first, *rest]
    has_rule = any(lasting.states_duty(later.remark.text) and _clears(later.remark, bar) for later in rest)
    return [first, *rest] if has_rule and not lasting.is_open(first.remark.text) else []


def _explains_itself(remark: Remark) -> bool:
    """Tells whether a sentence that opens with a pronoun can be kept with nothing before it."""
    _, _, rest = remark.text.partition(", ")
    return Signal.REQUEST in remark.signals or (remark.text.lower().startswith("never ") and lasting.length(rest) > 2)


def _clears(remark: Remark, bar: Bar) -> bool:
    text, signals = remark
    if text.rstrip("*").endswith((":", "：")) or lasting.length(text) < 2:
        return False
    if bar in (Bar.PERSON, Bar.INSTRUCTION) and is_instruction(remark):
        return classify(text).is_memory
    if lasting.is_open(text):
        return False
    lowered = lasting.own_words(text)
    if bar == Bar.FINDING:
        return Signal.INSIGHT in signals and not lasting.is_passing(text) and not _ABOUT_THE_WORK.search(lowered)
    if bar in (Bar.PERSON, Bar.INSTRUCTION):
        is_fact = Signal.INSIGHT in signals or (_OWN_FACT.match(lowered) and lasting.names_something(text))
        return bar == Bar.PERSON and bool(is_fact) and not lasting.is_passing(text)
    if signals & {Signal.REQUEST, Signal.STANDING} or lowered.startswith(("i prefer", "i always", "i never")):
        return is_instruction(remark) and classify(text).is_memory
    if _is_aside(text):
        return False
    if bar == Bar.FLAG:
        return Signal.INSIGHT in signals or lowered.startswith(("always ", "never "))
    if Signal.INSIGHT in signals or (lasting.states_duty(text) and lasting.length(text) >= 3):
        return True
    if bar == Bar.SUBSTANCE and _is_generality(text):
        return False
    if bar in (Bar.NOTHING, Bar.SUBSTANCE):
        if lasting.is_errand(text) and re.match(r"\w+ (?:\w+ )?(?:the|an?|it) ", lowered):
            return False
        return lasting.length(text) >= 3 or lasting.names_something(text) or _is_rule(remark)
    if not lasting.is_english(text):
        return bar == Bar.SENTENCE and lasting.length(text) >= 5
    if mood(lowered) == Mood.FRAGMENT or lasting.is_errand(text):
        return bar == Bar.SENTENCE and bool(label_of(text)) and "`" in text
    if bar == Bar.DUTY_OR_LIMIT:
        return lasting.states_limit(text) and mood(lowered) == Mood.PRESENT
    return lasting.length(text) >= 5 or lasting.names_something(text) or _is_rule(remark)


def _is_generality(text: str) -> bool:
    """Tells whether what follows a label names nothing and orders nothing, as in "Errors: helpful messages"."""
    rest = text.partition(": ")[2]
    if not label_of(text) or not rest or not lasting.is_english(text) or lasting.names_something(f"a {rest[1:]}"):
        return False
    return mood(lasting.own_words(rest)) != Mood.ORDER and not lasting.is_general(rest)


def as_listed(item: NoteBlock) -> Iterator[Thought]:
    """Takes an item as it is, on the strength of the list that it stands in, unless it is plainly passing."""
    sentences = sentences_of(item)
    label = label_of(item.lines[0])
    if not sentences or item.children or section_of(label) == Section.PASSING or tells_story(label):
        return
    text = " ".join(sentence.remark.text for sentence in sentences)
    if lasting.length(text) >= 3 and not text.endswith((":", "：")) and not lasting.is_plainly_passing(text):
        yield _thought(sentences, "")


def _thought(sentences: list[Sentence], subject: str) -> Thought:
    text = ""
    for sentence in sentences:
        text += ("" if text.endswith(("。", "！")) else " ") + _finished(sentence.remark.text)
    text = f"{subject}:{text}" if subject else text.lstrip()
    signals = frozenset().union(*(sentence.remark.signals for sentence in sentences))
    memory_type = classify(text).memory_type or "knowledge"
    if memory_type == "knowledge" and (Signal.STANDING in signals or _is_rule(sentences[0].remark)):
        memory_type = "rule"
    lines = sorted({index for sentence in sentences for index in sentence.lines})
    written = [sentence.written for sentence in sentences]
    return Thought(memory_type, text, lines, written, requested=Signal.REQUEST in signals)


def capitalised(text: str) -> str:
    """Raises the first letter of a word that is surely English: `pnpm` and `iOS` keep their spelling."""
    first = text.partition(" ")[0]
    is_word = re.fullmatch(r"we|our|the|all|an?|every|always|never|no|when|if|to|for|in|i|how|only", first)
    is_order = first.islower() and mood(text.lower()) == Mood.ORDER
    return text[0].upper() + text[1:] if is_word or is_order else text


def _finished(text: str) -> str:
    ends_in_word = text[-1].isascii() and max(text) < "\u3000" and (text[-1].isalnum() or text[-1] in "`)")
    needs_stop = ends_in_word and "://" not in text.rpartition(" ")[2]
    return capitalised(text) + ("." if needs_stop else "")
