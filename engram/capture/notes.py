"""Find what is worth remembering in a sanitised note or chat turn, with no model."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from engram import limits
from engram.capture.chats.exports import note_turns
from engram.capture.chats.turns import Turn, prompt_turns
from engram.capture.note_blocks import (
    BlockKind,
    NoteBlock,
    Section,
    is_narrative_label,
    label_of,
    marks_record,
    read_blocks,
    section_of,
    section_under,
    subject_of,
    with_reasons,
)
from engram.errors import Refused
from engram.formats.candidate import (
    Candidate,
    Extraction,
    PassedLine,
    Speaker,
    candidate_end,
    is_candidate_line,
    parse_candidates,
)
from engram.language import lasting
from engram.language.classify import classify
from engram.language.lasting import Mood, is_instruction, is_marked_as_lasting, is_temporary, mood
from engram.language.sentences import Remark, Signal, split_sentences, without_lead_ins

# A longer line is quoted only in part, or a note of one line would be copied once for every candidate.
_LONGEST_SUPPORT = 4000
# A longer prompt sets out a task, and its orders are for that task unless they are marked as lasting.
_LONGEST_CORRECTION = 400
_ENOUGH_FROM_A_CHAT = 3


def extract(text: str, name: str) -> Extraction:
    """Finds a note's own candidate lines if it has any, and otherwise what lasts in its prose."""
    lines = _lines(text)
    notices: list[str] = []
    turns = note_turns("\n".join(lines))
    # In an exported chat, a candidate line may be a tool's output or a paste.
    own_lines = [""] * len(lines)
    for turn in turns:
        if turn.speaker != Speaker.TOOL:
            said = turn.text.split("\n")
            own_lines[turn.line - 1 : turn.line - 1 + len(said)] = said
    if any(map(is_candidate_line, own_lines)):
        return _collect(_explicit(own_lines, name, notices), lines, name, notices)
    found = _collect(_from_prose(_thoughts(turns), lines, name), lines, name, notices)
    if any(turn.speaker == Speaker.PERSON for turn in turns):
        notices += notices_if_little(len(found.candidates))
    return found


def notices_if_little(candidates: int, chats: int = 1) -> list[str]:
    """Says where more is to be had, if the rules drew little from chats."""
    if candidates >= _ENOUGH_FROM_A_CHAT * chats:
        return []
    return [
        f"Engram's rules found {'little' if candidates else 'nothing'}: from a chat they take only your plain standing "
        "instructions. A model finds more: run `engram learn` for what you keep repeating, or add `--with claude`."
    ]


def extract_message(prompt: str, only_marked: bool = False) -> list[Candidate]:
    """Finds the standing instructions in what a person typed in one prompt."""
    return [candidate for turn in prompt_turns(prompt) for candidate in read_turn(turn, only_marked).candidates]


def read_turn(turn: Turn, only_marked: bool = False) -> Extraction:
    """Finds the candidates in one sanitised turn of a chat. Lines count from the turn's first.

    With `only_marked`, it takes just what the person marked as lasting, as with "remember" or "always".
    """
    lines = _lines(turn.text)
    found = _thoughts([turn._replace(text="\n".join(lines), line=1)], only_marked)
    # A whole turn is often one line, and the rest of it is nobody else's business.
    return _collect(_from_prose(found, lines, "", longest_support=0), lines, "One message", [])


def _thoughts(turns: list[Turn], only_marked: bool = False) -> Iterator[SentenceGroup]:
    for turn in turns:
        if turn.speaker in (Speaker.TOOL, Speaker.ASSISTANT):
            continue
        blocks = read_blocks(turn.text.split("\n"))
        if turn.speaker != Speaker.PERSON:
            bar = threshold_for_note(blocks)
            blocks = with_reasons(blocks)
        elif only_marked or len(turn.text) > _LONGEST_CORRECTION:
            bar = Threshold.MARKED
        else:
            bar = Threshold.INSTRUCTION
        for thought in find_in_blocks(blocks, bar):
            if turn.speaker != Speaker.PERSON and lasting.is_drastic_step(thought.text):
                continue
            thought.lines = [index + turn.line - 1 for index in thought.lines]
            # A request can be autosaved, so it must surely be the person's.
            thought.requested &= turn.speaker == Speaker.PERSON and not turn.relayed
            yield thought


def _collect(
    found: Iterable[tuple[Candidate, Iterable[int]]], lines: list[str], name: str, notices: list[str]
) -> Extraction:
    candidates: list[Candidate] = []
    used: set[int] = set()
    for candidate, indexes in found:
        if len(candidates) == limits.BATCH_CANDIDATES:
            raise Refused(
                f"{name} gives more than the limit of {limits.BATCH_CANDIDATES:,} candidates. Split it into parts."
            )
        candidates.append(candidate)
        used.update(indexes)
    passed_over = []
    for index, line in enumerate(lines):
        if line.strip() and index not in used:
            passed_over.append(PassedLine(index + 1, line.strip(), name))
    return Extraction(candidates, len(passed_over), notices, passed_over)


def _lines(text: str) -> list[str]:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\u00a0", " ").split("\n")


def _explicit(lines: list[str], name: str, notices: list[str]) -> Iterator[tuple[Candidate, Iterable[int]]]:
    """Parses the candidate lines. One bad line must not cost the whole note, so it gives a notice."""
    for start, line in enumerate(lines):
        if is_candidate_line(line):
            end = candidate_end(lines, start)
            try:
                [candidate] = parse_candidates("\n".join(lines[start:end]), name, start + 1)
            except Refused as error:
                notices.append(str(error))
            else:
                yield replace(candidate, origin=name, support=tuple(lines[start:end])), range(start, end)


def _from_prose(
    found: Iterable[SentenceGroup], lines: list[str], name: str, longest_support: int = _LONGEST_SUPPORT
) -> Iterator[tuple[Candidate, Iterable[int]]]:
    distinct: dict[str, SentenceGroup] = {}
    for item in found:
        distinct.setdefault(item.text.casefold(), item).requested |= item.requested
        if len(distinct) > limits.BATCH_CANDIDATES:
            break
    for item in distinct.values():
        support = tuple(lines[index] for index in item.lines if lines[index] and not lines[index].isspace())
        if item.sentences and any(len(line) > longest_support for line in support):
            support = tuple(item.sentences)
        candidate = Candidate(
            item.type,
            item.text,
            context=item.context,
            origin=name,
            line=item.lines[0] + 1,
            support=support,
            requested=item.requested,
        )
        yield candidate, item.lines


# Gather sentences into whole thoughts, and keep those that clear the bar of the place where they stand.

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
# A longer bullet or paragraph is taken a thought at a time.
_LONGEST_WHOLE = 900
_LONGEST_DECISION = 1500


class Threshold(Enum):
    """What a sentence must show to be proposed."""

    # Under a heading such as "Decisions", or in a plain list: only that it is not passing.
    NOTHING = auto()
    # Under such a heading in a long record of work: also that it is more than a label and a generality.
    SUBSTANCE = auto()
    # In running text: that it is a whole sentence.
    SENTENCE = auto()
    # In a long record of work: that it states a duty or a limit.
    DUTY_OR_LIMIT = auto()
    # Under a heading such as "Next steps": that its writer flagged it, as with "Lesson:", or that it explains.
    FLAG = auto()
    # From a person in a chat: that it is a standing instruction.
    INSTRUCTION = auto()
    # In a long prompt, or where nobody asked for candidates: that the person marked it as lasting.
    MARKED = auto()


class Sentence(NamedTuple):
    written: str
    remark: Remark
    # Indexes into the note's lines.
    lines: range


@dataclass
class SentenceGroup:
    type: str
    text: str
    lines: list[int]
    # The sentences as they were written. A procedure has none.
    sentences: list[str]
    context: str = ""
    requested: bool = False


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


def find_sentence_groups(
    sentences: list[Sentence], bar: Threshold, is_whole: bool, subject: str = ""
) -> Iterator[SentenceGroup]:
    """Yields the thoughts that clear the bar. With `is_whole`, the sentences are one thought, as a bullet's are."""
    groups = _groups(sentences)
    kept = [_lasting_part(group, bar) for group in groups]
    if is_whole and any(kept) and sum(len(sentence.written) for sentence in sentences) <= _LONGEST_WHOLE:
        whole = []
        for group, part in zip(groups, kept, strict=True):
            if part or bar == Threshold.FLAG:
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
    if label and (section_of(label) == Section.PASSING or is_narrative_label(label)):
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


def _lasting_part(group: list[Sentence], bar: Threshold) -> list[Sentence]:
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


def _clears(remark: Remark, bar: Threshold) -> bool:
    text, signals = remark
    if text.rstrip("*").endswith((":", "：")) or lasting.length(text) < 2:
        return False
    if bar in _IN_A_CHAT:
        stands = is_marked_as_lasting(remark) if bar == Threshold.MARKED else is_instruction(remark)
        return stands and classify(text).is_memory
    if lasting.is_open(text):
        return False
    lowered = lasting.own_words(text)
    if signals & {Signal.REQUEST, Signal.STANDING} or lowered.startswith(("i prefer", "i always", "i never")):
        return is_instruction(remark) and classify(text).is_memory
    if _is_aside(text):
        return False
    if bar == Threshold.FLAG:
        return (
            Signal.INSIGHT in signals or lowered.startswith(("always ", "never ")) or lasting.states_consequence(text)
        )
    if Signal.INSIGHT in signals or (lasting.states_duty(text) and lasting.length(text) >= 3):
        return True
    if bar == Threshold.SUBSTANCE and _is_generality(text):
        return False
    if bar in (Threshold.NOTHING, Threshold.SUBSTANCE):
        if lasting.is_one_off_task(text) and re.match(r"\w+ (?:\w+ )?(?:the|an?|it) ", lowered):
            return False
        return lasting.length(text) >= 3 or lasting.names_something(text) or _is_rule(remark)
    if not lasting.is_english(text):
        return bar == Threshold.SENTENCE and lasting.length(text) >= 5
    if mood(lowered) == Mood.FRAGMENT or lasting.is_one_off_task(text):
        return bar == Threshold.SENTENCE and bool(label_of(text)) and "`" in text
    if bar == Threshold.DUTY_OR_LIMIT:
        return lasting.states_limit(text) and mood(lowered) == Mood.PRESENT
    return lasting.length(text) >= 5 or lasting.names_something(text) or _is_rule(remark)


def _is_generality(text: str) -> bool:
    """Tells whether what follows a label names nothing and orders nothing, as in "Errors: helpful messages"."""
    rest = text.partition(": ")[2]
    if not label_of(text) or not rest or not lasting.is_english(text) or lasting.names_something(f"a {rest[1:]}"):
        return False
    return mood(lasting.own_words(rest)) != Mood.ORDER and not lasting.is_general(rest)


def as_listed(item: NoteBlock) -> Iterator[SentenceGroup]:
    """Takes an item as it is, on the strength of the list that it stands in, unless it is plainly passing."""
    sentences = sentences_of(item)
    label = label_of(item.lines[0])
    if not sentences or item.children or section_of(label) == Section.PASSING or is_narrative_label(label):
        return
    text = " ".join(sentence.remark.text for sentence in sentences)
    if lasting.length(text) >= 3 and not text.endswith((":", "：")) and not lasting.is_plainly_passing(text):
        yield _thought(sentences, "")


def _thought(sentences: list[Sentence], subject: str) -> SentenceGroup:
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
    return SentenceGroup(memory_type, text, lines, written, requested=Signal.REQUEST in signals)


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


# Walk the blocks of a note or a turn, and set for each the bar that its place calls for.

# A record of work with more blocks than this is mostly about the work.
_LONGEST_SHORT_NOTE = 25
_IN_A_CHAT = (Threshold.INSTRUCTION, Threshold.MARKED)
_LOW = (Threshold.NOTHING, Threshold.SUBSTANCE)
# If this share of a plain list's items are rules and facts, the others most likely are too.
_MOST_ITEMS = 0.8
_OWN_RULES = re.compile(r"(?i)\b(?:(?:our|my|house|team|project|standing) (?:\w+ )?rules|conventions|preferences)\b")
_TIME_STAMP = re.compile(r"^\[?\d{4}-\d\d-\d\d[ T\d:]{0,10}\]?[ :–—-]*")
_UNSETTLED = re.compile(r"(?i)(?:future|considering|evaluating|exploring|planning|maybe|todo|tbd)\b")
_CURE = re.compile(r"(?i)(?:fix|solution|workaround|(?:root )?cause|lösung|solución|solução|解决\w*|原因|対策)$")


def threshold_for_note(blocks: list[NoteBlock]) -> Threshold:
    """Sets the bar for what no heading speaks for: low in a plain list, and high in a long record of work."""
    headings = [block.lines[0] for block in blocks if block.kind == BlockKind.HEADING]
    signs = sum(map(marks_record, headings))
    size = sum(1 + len(block.children) for block in blocks)
    if signs > 1 or (signs and marks_record(headings[0])):
        return Threshold.DUTY_OR_LIMIT if size > _LONGEST_SHORT_NOTE else Threshold.SENTENCE
    return Threshold.SENTENCE if headings and size > 3 * _LONGEST_SHORT_NOTE else Threshold.NOTHING


def find_in_blocks(blocks: list[NoteBlock], usual: Threshold) -> Iterator[SentenceGroup]:
    sections = [block.start for block in blocks if block.kind == BlockKind.HEADING and block.headings]
    index = 0
    while index < len(blocks):
        block = blocks[index]
        end = _list_end(blocks, index)
        if block.kind == BlockKind.DECISION:
            found = _in_decision(block, usual)
        elif block.kind == BlockKind.HEADING:
            found = _in_heading(block, usual)
        elif block.kind == BlockKind.PROSE:
            # What stands between a note's title and its first section is mostly about the note.
            is_preface = bool(block.headings and sections) and block.start < sections[0]
            found = _in_paragraph(block, usual, is_preface)
        else:
            found = _in_list(blocks[index:end], blocks[index - 1] if index else None, usual)
        for thought in found:
            if thought.sentences and not thought.context and subject_of(block.headings) not in thought.text:
                thought.context = subject_of(block.headings)
            yield thought
        index = end


def _bar(headings: tuple[str, ...], usual: Threshold) -> Threshold:
    if usual in _IN_A_CHAT:
        return usual
    if not headings:
        return Threshold.NOTHING
    section = section_under(headings)
    if section == Section.PASSING or (is_narrative_label(headings[-1]) and len(headings) > 1):
        return Threshold.FLAG
    if section == Section.LASTING:
        return Threshold.SUBSTANCE if usual == Threshold.DUTY_OR_LIMIT else Threshold.NOTHING
    return usual


def _in_heading(block: NoteBlock, usual: Threshold) -> Iterator[SentenceGroup]:
    """Takes a heading that is itself a rule, as those of a list of lessons often are."""
    title = subject_of(block.lines)
    if lasting.states_duty(title) and lasting.length(title) > 3:
        heading = NoteBlock(BlockKind.PROSE, block.start, [title])
        yield from find_sentence_groups(sentences_of(heading), _bar(block.headings, usual), is_whole=True)


def _in_decision(block: NoteBlock, usual: Threshold) -> Iterator[SentenceGroup]:
    """Takes a decision with its reasons, or nothing of either. A reason may well be a story, or a few words."""
    decision = _TIME_STAMP.sub("", " ".join(block.lines).replace("**", "")).strip().rstrip(":：")
    if _bar(block.headings, usual) == Threshold.FLAG and not lasting.is_decision(decision):
        return
    stated = decision.partition(": ")[2] if label_of(decision) else decision
    if lasting.is_open(decision) or lasting.is_temporary(decision) or lasting.is_piece_of_work(stated):
        return
    if decision.startswith("[ ]"):
        return
    text, lines = capitalised(decision) + ("" if decision.endswith((".", "!", "。")) else ":"), [*block.own_lines]
    label = ""
    # What is indented further than this belongs to a part that was left out.
    left_out_at = math.inf
    for child in block.children:
        if child.indent > left_out_at:
            continue
        reason = " ".join(child.lines).replace("**", "").strip()
        is_status = section_of(label_of(reason)) == Section.PASSING or reason.startswith(("[ ]", "[x]"))
        is_unsettled = lasting.is_question_or_cut(reason) or _UNSETTLED.match(reason)
        left_out_at = child.indent if is_status or is_unsettled else math.inf
        if child.kind == BlockKind.CODE or is_status or is_unsettled:
            continue
        if len(text) + len(reason) > _LONGEST_DECISION:
            break
        lines += child.own_lines
        if reason.endswith((":", "：")):
            label = f"{reason} "
        else:
            text, label = f"{text}\n- {label}{reason}", ""
    if "\n" not in text:
        text = _finished(decision)
    if lasting.length(text) >= 3 and classify(text).is_memory:
        memory_type = "rule" if _is_rule(without_lead_ins(decision)) else "knowledge"
        yield SentenceGroup(memory_type, text, lines, [], context=subject_of(block.headings))


def _in_paragraph(block: NoteBlock, usual: Threshold, is_preface: bool) -> Iterator[SentenceGroup]:
    if block.indent >= 4:
        return
    sentences = sentences_of(block)
    bar = _bar(block.headings, usual)
    if usual in _IN_A_CHAT:
        yield from find_sentence_groups(sentences, bar, is_whole=False)
        return
    if is_preface and bar != Threshold.FLAG:
        yield from find_sentence_groups(sentences, Threshold.DUTY_OR_LIMIT, is_whole=False)
        return
    label = label_of(block.lines[0])
    is_one_line_each = len(block.lines) > 1 and len({sentence.lines[0] for sentence in sentences}) == len(sentences)
    if label and (len(block.lines) == 1 or block.lines[0].startswith("**") or block.lines[0].endswith(":")):
        yield from _in_labelled(block, usual)
        return
    is_lasting = section_under(block.headings) == Section.LASTING
    if bar == Threshold.NOTHING and not is_lasting and not is_one_line_each:
        bar = Threshold.SENTENCE
    # Only in English can a sentence be seen to lean on the one before it.
    is_whole = not is_one_line_each and (bar in _LOW or not lasting.is_english(" ".join(block.lines)))
    yield from find_sentence_groups(sentences, bar, is_whole)


def _in_labelled(block: NoteBlock, usual: Threshold) -> Iterator[SentenceGroup]:
    """Takes a bullet, or a paragraph with a label, as one thought."""
    label = label_of(block.lines[0])
    if lasting.is_marked_as_status(block.lines[0]) and section_under(block.headings) != Section.LASTING:
        return
    if block.lines[0].startswith(("[ ]", "[x]")):
        return
    bar = _bar((*block.headings, label) if label else block.headings, usual)
    sentences = sentences_of(block)
    for child in block.children:
        if child.kind != BlockKind.CODE and not lasting.is_marked_as_status(child.lines[0]):
            sentences += sentences_of(child)
    subject = subject_of(block.headings) if _CURE.match(label) else ""
    title = " ".join(block.lines).replace("**", "").strip()
    if not block.children or not (title.endswith((":", "：")) or lasting.length(title) <= 3):
        yield from find_sentence_groups(sentences, bar, usual not in _IN_A_CHAT, subject)
        return
    # The item only names what its children are about.
    if section_of(title) == Section.PASSING and usual not in _IN_A_CHAT:
        bar = Threshold.FLAG
    below = [sentence for sentence in sentences if sentence.lines[0] >= block.children[0].start]
    subject = subject_of([title])
    # Rules stand alone. Remarks on one subject do not.
    is_whole = bool(subject) and usual not in _IN_A_CHAT and not all(_is_rule(sentence.remark) for sentence in below)
    for thought in find_sentence_groups(below, bar, is_whole, subject):
        thought.lines.insert(0, block.start)
        yield thought


def _in_list(items: list[NoteBlock], before: NoteBlock | None, usual: Threshold) -> Iterator[SentenceGroup]:
    headings = items[0].headings
    lead_in = _lead_in(before)
    is_first = before is not None and before.kind == BlockKind.HEADING
    title = lead_in.text or (headings[-1] if is_first else "")
    title_line = before.end - 1 if before else 0
    if lead_in.text and section_under(headings) != Section.PASSING:
        headings = (*headings, lead_in.text)
    bar = _bar(headings, usual)
    # In a chat, a list is the plan for today's task, unless the person announces it as more.
    if usual in _IN_A_CHAT and (lead_in.signals & {Signal.REQUEST, Signal.STANDING} or _OWN_RULES.search(title)):
        bar = Threshold.NOTHING
    is_rules = section_of(title) == Section.LASTING and not is_how_to(title)
    if is_procedure(items, title) and not is_rules:
        is_wanted = bar in (*_LOW, Threshold.SENTENCE) or (bar == Threshold.DUTY_OR_LIMIT and is_how_to(title))
        if is_wanted and not _WAS_DONE.search(title):
            yield from as_whole("skill", items, title, title_line)
        return
    if items[0].kind == BlockKind.CODE:
        return
    are_fragments = all(lasting.length(item.lines[0]) <= 4 for item in items)
    is_one_rule = is_marked_as_lasting(lead_in) if bar == Threshold.MARKED else is_instruction(lead_in)
    if are_fragments and bar != Threshold.FLAG and is_one_rule:
        yield from as_whole("rule", items, title, title_line)
        return
    for item in items:
        item.headings = headings
    listed = [item for item in items if item.is_item]
    found = [list(_in_labelled(item, bar if usual in _IN_A_CHAT else usual)) for item in listed]
    is_plain = usual == bar == Threshold.NOTHING and sum(map(bool, found)) >= _MOST_ITEMS * len(listed)
    for item, thoughts in zip(listed, found, strict=True):
        if is_plain and not thoughts:
            thoughts.extend(as_listed(item))
        for thought in thoughts:
            thought.requested |= Signal.REQUEST in lead_in.signals
            if lead_in.text and not lasting.is_passing(lead_in.text):
                thought.context = subject_of([lead_in.text])
            yield thought


def _lead_in(block: NoteBlock | None) -> Remark:
    """Finds the last sentence of a paragraph, if it announces what follows."""
    if block is None or block.kind != BlockKind.PROSE or not block.lines[-1].rstrip("*").endswith((":", "：")):
        return Remark("", frozenset())
    return without_lead_ins(re.split(r"[.!?] |。", block.lines[-1][-300:])[-1])


def _list_end(blocks: list[NoteBlock], start: int) -> int:
    """Finds where a list ends. Numbered steps may have commands between them."""
    first = blocks[start]
    kinds = (BlockKind.STEP, BlockKind.CODE) if first.kind == BlockKind.STEP else (BlockKind.BULLET,)
    end = start + 1
    while first.is_item and end < len(blocks) and blocks[end].kind in kinds:
        end += 1
    return end


# Steps and commands, which are kept whole or not at all.

_HOW_TO = re.compile(
    r"(?i)\b(?:how (?:to|we|you)|steps|procedure|process|runbook|recipe|workflow|commands?)\b|^to \w+"
    r"|步骤|流程|做法|手順"
)
# "Commands run" and "Steps we took" head a record, however its items are worded.
_WAS_DONE = re.compile(
    r"(?i)\b(?:steps|commands?|actions) (?:we |i |that were )?"
    r"(?:taken|took|run|ran|used|tried|executed|performed|followed|done)\b"
)
_LONGEST_COMMAND_LINES = 12


def is_how_to(title: str) -> bool:
    return bool(_HOW_TO.search(title)) and not re.search(r"(?i)\b(?:i|i'll|me|my|this)\b", title)


def is_procedure(items: list[NoteBlock], title: str) -> bool:
    """Tells steps, which say what to do in order, from numbered rules and numbered events."""
    if items[0].kind == BlockKind.CODE:
        return len(items[0].lines) <= _LONGEST_COMMAND_LINES and (is_how_to(title) or _is_order(title))
    steps = [item.lines[0][:300].lower() for item in items if item.is_item]
    if len(steps) < 2 or sum(step.startswith(("always", "never", "don't", "do not")) for step in steps) > 1:
        return False
    orders = sum(_is_order(step) or step.startswith("`") for step in steps)
    if items[0].kind == BlockKind.STEP and is_how_to(title):
        return sum(mood(step) == Mood.PAST for step in steps) * 2 < len(steps)
    return orders * 2 > len(steps) and (items[0].kind == BlockKind.STEP or is_how_to(title))


def as_whole(memory_type: str, items: list[NoteBlock], title: str, title_line: int) -> Iterator[SentenceGroup]:
    """Yields a list or a command under its title, unless a part of it is missing."""
    body = "\n".join(_list_lines(items))
    text = f"{capitalised(title).rstrip(':：')}:\n{body}" if title else body
    if "[REDACTED" in text or "[REMOVED" in text or is_temporary(title) or not classify(text).is_memory:
        return
    yield SentenceGroup(memory_type, text, list(range(title_line if title else items[0].start, items[-1].end)), [])


def _is_order(text: str) -> bool:
    return mood(text.lower()) == Mood.ORDER


def _list_lines(items: list[NoteBlock]) -> Iterator[str]:
    number = 0
    for item in items:
        if item.kind == BlockKind.CODE:
            yield _code(item, "" if item is items[0] else "   ")
            continue
        number += 1
        marker = f"{number}." if item.kind == BlockKind.STEP else "-"
        yield f"{marker} {' '.join(item.lines)}"
        for child in item.children:
            if child.kind == BlockKind.CODE:
                yield _code(child, "   ")
            else:
                yield f"   {'- ' if child.is_item else ''}{' '.join(child.lines)}"


def _code(block: NoteBlock, indent: str) -> str:
    return textwrap.indent(textwrap.dedent("\n".join(block.lines)), indent)
