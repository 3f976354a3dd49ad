"""Walk the blocks of a note or a turn, and set for each the bar that its place calls for."""

from __future__ import annotations

import re
from collections.abc import Iterator

from engram.capture.headings import Section, marks_record, section_of, section_under, subject_of, tells_story
from engram.capture.note_blocks import BlockKind, NoteBlock
from engram.capture.notes import Bar, Thought, as_listed, find_thoughts, label_of, sentences_of
from engram.capture.procedures import as_whole, is_how_to, is_procedure
from engram.language import lasting
from engram.language.instructions import is_instruction
from engram.language.sentences import Remark, Signal, without_lead_ins

# A record of work with more blocks than this is mostly about the work.
_LONGEST_SHORT_NOTE = 25
_IN_A_CHAT = (Bar.PERSON, Bar.INSTRUCTION, Bar.FINDING)
_LOW = (Bar.NOTHING, Bar.SUBSTANCE)
# If this share of a plain list's items are rules and facts, the others most likely are too.
_MOST_ITEMS = 0.8
_CURE = re.compile(r"(?i)(?:fix|solution|workaround|(?:root )?cause|lösung|solución|solução|解决\w*|原因|対策)$")


def bar_for_note(blocks: list[NoteBlock]) -> Bar:
    """Sets the bar for what no heading speaks for: low in a plain list, and high in a long record of work."""
    headings = [block.lines[0] for block in blocks if block.kind == BlockKind.HEADING]
    signs = sum(map(marks_record, headings))
    size = sum(1 + len(block.children) for block in blocks)
    if signs > 1 or (signs and marks_record(headings[0])):
        return Bar.DUTY_OR_LIMIT if size > _LONGEST_SHORT_NOTE else Bar.SENTENCE
    return Bar.SENTENCE if headings and size > 3 * _LONGEST_SHORT_NOTE else Bar.NOTHING


def find_in_blocks(blocks: list[NoteBlock], usual: Bar) -> Iterator[Thought]:
    sections = [block.start for block in blocks if block.kind == BlockKind.HEADING and block.headings]
    index = 0
    while index < len(blocks):
        block = blocks[index]
        end = _list_end(blocks, index)
        if block.kind == BlockKind.HEADING:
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


def _bar(headings: tuple[str, ...], usual: Bar) -> Bar:
    if usual in _IN_A_CHAT:
        return usual
    if not headings:
        return Bar.NOTHING
    section = section_under(headings)
    if section == Section.PASSING or (tells_story(headings[-1]) and len(headings) > 1):
        return Bar.FLAG
    if section == Section.LASTING:
        return Bar.SUBSTANCE if usual == Bar.DUTY_OR_LIMIT else Bar.NOTHING
    return usual


def _in_heading(block: NoteBlock, usual: Bar) -> Iterator[Thought]:
    """Takes a heading that is itself a rule, as those of a list of lessons often are."""
    title = subject_of(block.lines)
    if lasting.states_duty(title) and lasting.length(title) > 3:
        heading = NoteBlock(BlockKind.PROSE, block.start, [title])
        yield from find_thoughts(sentences_of(heading), _bar(block.headings, usual), is_whole=True)


def _in_paragraph(block: NoteBlock, usual: Bar, is_preface: bool) -> Iterator[Thought]:
    if block.indent >= 4:
        return
    sentences = sentences_of(block)
    bar = _bar(block.headings, usual)
    if usual in _IN_A_CHAT:
        yield from find_thoughts(sentences, bar, is_whole=False)
        return
    if is_preface and bar != Bar.FLAG:
        yield from find_thoughts(sentences, Bar.DUTY_OR_LIMIT, is_whole=False)
        return
    label = label_of(block.lines[0])
    is_one_line_each = len(block.lines) > 1 and len({sentence.lines[0] for sentence in sentences}) == len(sentences)
    if label and (len(block.lines) == 1 or block.lines[0].startswith("**") or block.lines[0].endswith(":")):
        yield from _in_labelled(block, usual)
        return
    is_lasting = section_under(block.headings) == Section.LASTING
    if bar == Bar.NOTHING and not is_lasting and not is_one_line_each:
        bar = Bar.SENTENCE
    # Only in English can a sentence be seen to lean on the one before it.
    is_whole = not is_one_line_each and (bar in _LOW or not lasting.is_english(" ".join(block.lines)))
    yield from find_thoughts(sentences, bar, is_whole)


def _in_labelled(block: NoteBlock, usual: Bar) -> Iterator[Thought]:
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
        yield from find_thoughts(sentences, bar, usual not in _IN_A_CHAT, subject)
        return
    # The item only names what its children are about.
    if section_of(title) == Section.PASSING and usual not in _IN_A_CHAT:
        bar = Bar.FLAG
    below = [sentence for sentence in sentences if sentence.lines[0] >= block.children[0].start]
    for thought in find_thoughts(below, bar, is_whole=False, subject=subject_of([title])):
        thought.lines.insert(0, block.start)
        yield thought


def _in_list(items: list[NoteBlock], before: NoteBlock | None, usual: Bar) -> Iterator[Thought]:
    headings = items[0].headings
    lead_in = _lead_in(before)
    is_first = before is not None and before.kind == BlockKind.HEADING
    title = lead_in.text or (headings[-1] if is_first else "")
    title_line = before.end - 1 if before else 0
    if lead_in.text and section_under(headings) != Section.PASSING:
        headings = (*headings, lead_in.text)
    bar = _bar(headings, usual)
    if usual in _IN_A_CHAT:
        # In a chat, a list is the plan for today's task, unless the person announces it as more.
        is_announced = lead_in.signals & {Signal.REQUEST, Signal.STANDING} or section_of(title) == Section.LASTING
        if usual != Bar.FINDING and is_announced:
            bar = Bar.NOTHING
    is_rules = section_of(title) == Section.LASTING and not is_how_to(title)
    if is_procedure(items, title) and not is_rules:
        if bar in (*_LOW, Bar.SENTENCE) or (bar in (Bar.DUTY_OR_LIMIT, Bar.PERSON) and is_how_to(title)):
            yield from as_whole("skill", items, title, title_line)
        return
    if items[0].kind == BlockKind.CODE:
        return
    are_fragments = all(lasting.length(item.lines[0]) <= 4 for item in items)
    if are_fragments and bar not in (Bar.FLAG, Bar.FINDING) and is_instruction(lead_in):
        yield from as_whole("rule", items, title, title_line)
        return
    for item in items:
        item.headings = headings
    listed = [item for item in items if item.is_item]
    found = [list(_in_labelled(item, bar if usual in _IN_A_CHAT else usual)) for item in listed]
    is_plain = usual == bar == Bar.NOTHING and sum(map(bool, found)) >= _MOST_ITEMS * len(listed)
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
