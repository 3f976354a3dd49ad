"""Turn the blocks of a note into candidates: procedures whole, and other prose sentence by sentence."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from engram.intake.notes.blocks import Block
from engram.language.classify import classify
from engram.language.grammar import mood
from engram.language.lasting import is_open, is_passing, is_prose, is_slight, is_too_long, lasting_type
from engram.language.sentences import Statement, split_sentences, without_lead_ins

_PASSING_HEADING = re.compile(
    r"(?i)\W*(?:to-?dos?|to do|action(?: item)?s?|next(?: steps?| up)?|follow[- ]?ups?|agenda|attendees"
    r"|timeline|tasks"
    r"|(?:current )?(?:status|state)|(?:open )?questions|open (?:items|threads)|in (?:progress|flight)"
    r"|blockers|today|tomorrow|yesterday"
    r"|ideas|parking lot|plan|remaining(?: work)?|still (?:open|to do)|what (?:i|we) (?:did|tried)"
    r"|what's (?:left|next)|done|impact"
    r"|changes(?: made)?|(?:files|what) changed|updates|verification|test (?:plan|results)|risks"
    r"|what went (?:well|wrong)"
    r"|(?:steps to )?repro(?:duce)?|待办|下一步)\W*(?:$|\(|for )"
)
_LASTING_HEADING = re.compile(
    r"(?i)\b(?:decisions?|decided|agree(?:d|ments)|conventions?|rules?|polic(?:y|ies)|lessons?"
    r"|learn(?:ed|t|ings)|takeaways"
    r"|gotchas?|guidelines|facts|preferences|to (?:know|remember))\b"
)
_HOW_TO = re.compile(
    r"(?i)\b(?:how (?:to|we|you)|steps|procedure|process|runbook|recipe|workflow)\b|^to \w+|步骤|流程|手順"
)
_VAGUE_HEADING = re.compile(r"(?i)\d|\b(?:notes?|misc\w*|other|summary|session|log|diary|what|discussion|general)\b")
_CLAUSE_BREAK = re.compile(r"(?:; |: | [-–—]{1,2} |—|,? because |, (?:but|so|and) )(?=(?:[^`]*+`[^`]*+`)*+[^`]*+$)")
_REFERS_BACK = re.compile(
    r"(?i)(?:it|they|them|that|those|otherwise|then|which|both|same|instead|there(?! is| are))\b"
    r"|(?:its|their) (?!(?:api|sdk|cli)\b|.{0,100}[\d`])"
    r"|(?:this|these)\b(?! (?:repo|repository|project|codebase|team|service|app)\b)"
    r"|(?:\S+ ){1,3}(?:it|them|that|this|those)"
    r"(?: (?:by|in|to|with|on|for|before|after|from|as|again)\b|[.,!]|$)"
)
_EMPTY_IT = re.compile(r"(?i)it(?: takes|(?:'s| is) (?:not |never )?\w+ to) ")
_SAYS_ONLY_REMEMBER = re.compile(r"(?i)(?:please )?remember (?:this|that)\W*$")


@dataclass
class Found:
    type: str
    text: str
    # Indexes into the note's lines.
    lines: list[int]
    context: str = ""
    requested: bool = False
    signals: frozenset[str] = frozenset()
    # The sentences as they were written.
    sentences: list[str] = field(default_factory=list)


def find_in_blocks(blocks: list[Block]) -> Iterator[Found]:
    index = 0
    lead_in = ""
    while index < len(blocks):
        block = blocks[index]
        if block.kind == "prose":
            yield from _unless_in_a_story(list(_statements(block, block.heading)), block)
            lead_in = _lead_in(block)
            index += 1
            continue
        items = blocks[index : _list_end(blocks, index)]
        intro = blocks[index - 1] if lead_in and blocks[index - 1].heading_line == block.heading_line else None
        title = lead_in if intro else block.heading
        if whole := _as_whole(items, title, intro):
            yield whole
        elif not _is_steps(items, title):
            for item in items:
                if item.kind != "code":
                    yield from _statements(item, title)
        index += len(items)
        lead_in = ""


def _unless_in_a_story(found: list[Found], block: Block) -> list[Found]:
    """A slight remark is taken to be as passing as the rest of its paragraph."""
    if len(found) == 1 and found[0].type == "knowledge" and not found[0].signals and is_slight(found[0].text):
        is_alone = len(list(islice(split_sentences(block.lines), 2))) == 1
        return found if is_alone or _LASTING_HEADING.search(block.heading) else []
    return found


def _lead_in(block: Block) -> str:
    """The last sentence of a paragraph, if it announces what follows."""
    if not block.lines[-1].rstrip("*").endswith((":", "：")):
        return ""
    *_, last = split_sentences(block.lines[-5:])
    return "" if is_too_long(last.text) else last.text


def _list_end(blocks: list[Block], start: int) -> int:
    first = blocks[start]
    if first.kind == "code":
        return start + 1
    for index in range(start + 1, len(blocks)):
        block = blocks[index]
        belongs = (
            block.kind == first.kind or block.indent > first.indent or (first.kind, block.kind) == ("step", "code")
        )
        if not belongs or (block.heading_line, block.role) != (first.heading_line, first.role):
            return index
    return len(blocks)


def _is_steps(items: list[Block], title: str) -> bool:
    """Steps tell the reader what to do in order. Numbered rules and numbered events do not."""
    steps = [item.lines[0][:300].lower() for item in items if item.kind == items[0].kind]
    if items[0].kind == "code" or len(steps) < 2:
        return False
    moods = [mood(step) for step in steps]
    if _HOW_TO.search(title):
        return moods.count("past") * 2 < len(steps) and (
            items[0].kind == "step" or moods.count("order") * 2 > len(steps)
        )
    orders = sum(form == "order" or step.startswith("`") for form, step in zip(moods, steps, strict=True))
    return items[0].kind == "step" and orders * 2 >= len(steps) and not _LASTING_HEADING.search(title)


def _as_whole(items: list[Block], title: str, intro: Block | None) -> Found | None:
    """A procedure, or a sentence that its list or its command completes."""
    first = items[0]
    name, signals = without_lead_ins(title)
    name = re.sub(r"(?i)^here(?:'s| is| are) ", "", name)
    if (
        _PASSING_HEADING.match(title)
        or _PASSING_HEADING.match(first.heading)
        or is_passing(name)
        or first.role == "tool"
    ):
        return None
    is_how_to = bool(_HOW_TO.search(name)) and not re.search(r"(?i)\b(?:i|i'll|me|my|this)\b", name)
    if _is_steps(items, title):
        # In a chat, a bare list of steps is the plan for today's task.
        found = "skill" if is_how_to or not first.role or (signals and first.role != "assistant") else ""
    elif first.kind == "code":
        is_command = len(first.lines) <= 12 and mood(name.lower()) != "past"
        is_order = intro is not None and not first.role and mood(name.lower()) == "order"
        found = "skill" if is_command and (is_how_to or is_order) else ""
    else:
        are_fragments = intro is not None and all(len(item.lines[0].split(maxsplit=4)) <= 4 for item in items)
        found = lasting_type(Statement(name, signals), first.role) if are_fragments else ""
    if not found:
        return None
    body = "\n".join(_list_lines(items))
    text = f"{_capitalised(name).rstrip(':：')}:\n{body}" if name else body
    if "[REDACTED" in text or "[REMOVED" in text or not classify(text).is_memory:
        return None
    lines = [intro.end - 1] if intro else [first.heading_line] if name else []
    lines += range(first.start, items[-1].end)
    return Found(found, text, lines, requested="request" in signals and first.role == "user")


def _list_lines(items: list[Block]) -> Iterator[str]:
    number = 0
    for item in items:
        if item.kind == "code":
            yield textwrap.indent(textwrap.dedent("\n".join(item.lines)), "" if item is items[0] else "   ")
        elif item.indent > items[0].indent:
            yield f"   {'' if item.kind == 'prose' else '- '}{' '.join(item.lines)}"
        else:
            number += 1
            yield f"{f'{number}.' if item.kind == 'step' else '-'} {' '.join(item.lines)}"


def _statements(block: Block, title: str) -> Iterator[Found]:
    if (
        block.role == "tool"
        or (block.indent >= 4 and block.kind == "prose")
        or block.lines[0].startswith(("[ ]", "[x]"))
    ):
        return
    is_to_do = bool(_PASSING_HEADING.match(title))
    is_lasting = bool(_LASTING_HEADING.search(title)) and block.kind != "prose"
    context = "" if is_to_do or is_lasting or _VAGUE_HEADING.search(title) or is_passing(title) else title.rstrip(":")
    previous: Found | None = None
    carried: frozenset[str] = frozenset()
    for sentence in split_sentences(block.lines):
        lines = list(range(block.start + sentence.first, block.start + sentence.last + 1))
        if _SAYS_ONLY_REMEMBER.match(sentence.text):
            if previous:
                previous.requested = block.role == "user"
            carried = frozenset() if previous else frozenset({"request"})
            continue
        judged = _judge(sentence.text, block.role, carried, is_lasting, is_to_do)
        carried = frozenset()
        if judged and _REFERS_BACK.match(judged[1].text) and not _EMPTY_IT.match(judged[1].text):
            if previous and not is_too_long(previous.text):
                previous.text += f" {_finished(judged[1].text)}"
                previous.lines = sorted({*previous.lines, *lines})
                previous.sentences.append(sentence.text)
                continue
            judged = None
        if previous:
            yield previous
        previous = None
        if judged:
            found, (text, signals) = judged
            requested = "request" in signals and block.role == "user"
            previous = Found(found, _finished(text), lines, context, requested, signals, [sentence.text])
    if previous:
        yield previous


def _judge(
    sentence: str, role: str, carried: frozenset[str], is_lasting: bool, is_to_do: bool
) -> tuple[str, Statement] | None:
    """The sentence if it lasts, or else a clause that does, such as the cause after "it failed because"."""
    if is_too_long(sentence) or sentence.rstrip("*").endswith((":", "：")):
        return None
    text, signals = without_lead_ins(sentence)
    if is_open(text) or not is_prose(text):
        return None
    statements = [Statement(text, signals | carried)]
    breaks = list(_CLAUSE_BREAK.finditer(text))[:3]
    if breaks and classify(text).is_memory:
        statements += [without_lead_ins(text[clause_break.end() :]) for clause_break in breaks]
        # What follows "but" or "because" may be the very thing that limits the first clause.
        if breaks[0][0].strip(", ") not in ("but", "because", ":"):
            # A fact is better off without the story that follows it.
            is_story = mood(text[breaks[0].end() :].lower()) == "past"
            statements.insert(0 if is_story else len(statements), Statement(text[: breaks[0].start()], signals))
    for statement in statements:
        is_part = statement.text != text
        if is_part and (len(statement.text.split()) < 5 or _REFERS_BACK.match(statement.text)):
            continue
        needs_proof = is_to_do or (is_part and mood(statement.text.lower()) == "order")
        if (
            needs_proof
            and not statement.signals
            and not re.search(r"(?i)\b(?:always|never|must|every)\b", statement.text)
        ):
            continue
        if found := lasting_type(statement, role, under_lasting_heading=is_lasting and not is_part):
            return found, statement
    return None


def _capitalised(text: str) -> str:
    """Only words that are surely English: `pnpm` and `iOS` keep their spelling."""
    first = text.partition(" ")[0]
    is_word = re.fullmatch(r"we|our|the|all|an?|every|always|never|no|when|if|to|for|in|i|how|only", first)
    return text[0].upper() + text[1:] if is_word or (first.islower() and mood(text.lower()) == "order") else text


def _finished(text: str) -> str:
    is_unstopped = (
        text[-1].isascii() and (text[-1].isalnum() or text[-1] in "`)") and "://" not in text.rpartition(" ")[2]
    )
    return _capitalised(text) + ("." if is_unstopped else "")
