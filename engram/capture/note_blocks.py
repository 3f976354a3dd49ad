"""Cut a note into blocks, each with the headings that it stands under.

Notes are only loosely Markdown: a label, a pasted log and one remark to a line all look like a single
paragraph to a Markdown parser. So this reads lines.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache

from engram.formats.candidate import candidate_end, is_candidate_line
from engram.gates.patterns import Pattern
from engram.language.lasting import is_decision, is_marked_as_status, is_passing, length
from engram.text import code_fence

_HEADING = re.compile(r"(#{1,6}) +(.*)|\*\*([^*.]{1,80})\*\*[:：]?$|([A-Z][A-Z /&-]{3,60}):?$")
_RULER = re.compile(r"[-=*_]{3,}$")
_ITEM = re.compile(r"(?:[-*+•]|(?P<number>\d{1,3}[.)]|(?i:step) \d{1,3}[:.)])) +|(?P<wide>\d{1,3}[、．]) *|・")
_BOLD_LABEL = re.compile(r"\*\*[^*]{1,60}(?:[:：]\*\*|\*\*[:：])")
# A line in bold or in capitals ranks below every Markdown heading.
_LABEL_LEVEL = 7


class BlockKind(StrEnum):
    HEADING = "heading"
    PROSE = "prose"
    BULLET = "bullet"
    STEP = "step"
    CODE = "code"
    # Its children are its reasons.
    DECISION = "decision"


@dataclass
class NoteBlock:
    kind: BlockKind
    start: int
    # Without list markers; one entry for each line of the note from `start` on.
    lines: list[str]
    # The outermost comes first.
    headings: tuple[str, ...] = ()
    indent: int = 0
    # What is indented under a list item, at any depth.
    children: list[NoteBlock] = field(default_factory=list)

    @property
    def end(self) -> int:
        return self.children[-1].end if self.children else self.start + len(self.lines)

    @property
    def own_lines(self) -> range:
        return range(self.start, self.start + len(self.lines))

    @property
    def is_item(self) -> bool:
        return self.kind in (BlockKind.BULLET, BlockKind.STEP)


def read_blocks(lines: list[str]) -> list[NoteBlock]:
    """Reads the outermost blocks of a note."""
    return _nested(_flat_blocks(lines))


def _nested(flat: list[NoteBlock]) -> list[NoteBlock]:
    blocks: list[NoteBlock] = []
    for block in flat:
        if blocks and blocks[-1].is_item and block.kind != BlockKind.HEADING and block.indent > blocks[-1].indent:
            blocks[-1].children.append(block)
        else:
            blocks.append(block)
    return blocks


def _flat_blocks(lines: list[str]) -> list[NoteBlock]:
    blocks: list[NoteBlock] = []
    path: dict[int, str] = {}
    for index, line, code in _content(lines):
        text = line.strip().lstrip("> ")
        indent = len(line) - len(line.lstrip())
        item = _ITEM.match(text)
        level, title = _title(text, lines[index + 1] if index + 1 < len(lines) else "")
        if code:
            blocks.append(NoteBlock(BlockKind.CODE, index, code, tuple(path.values()), indent))
        elif title and not (indent and level == _LABEL_LEVEL):
            path = {outer: heading for outer, heading in path.items() if outer < level}
            blocks.append(NoteBlock(BlockKind.HEADING, index, [title], tuple(path.values())))
            path[level] = title
        elif item:
            kind = BlockKind.STEP if item["number"] or item["wide"] else BlockKind.BULLET
            blocks.append(NoteBlock(kind, index, [text[item.end() :]], tuple(path.values()), indent))
        elif text and blocks and _continues(blocks[-1], index, indent) and not _BOLD_LABEL.match(text):
            blocks[-1].lines.append(text)
        elif text:
            if blocks and blocks[-1].is_item and not indent:
                path.pop(_LABEL_LEVEL, None)
            blocks.append(NoteBlock(BlockKind.PROSE, index, [text], tuple(path.values()), indent))
    return blocks


def _continues(block: NoteBlock, index: int, indent: int) -> bool:
    return block.end == index and (block.kind == BlockKind.PROSE or (block.is_item and indent > block.indent))


def _content(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Yields each line worth reading, with its index. A fenced block comes once, with all its lines."""
    index = _body_start(lines)
    while index < len(lines):
        line, end = lines[index], index + 1
        if fence := code_fence(line):
            end = _past(lines, index + 1, fence)
            yield index, line, lines[index:end]
        elif line.lstrip().startswith("<!--"):
            end = _past(lines, index, "-->")
        elif is_candidate_line(line):
            end = candidate_end(lines, index)
        elif line.strip() and not _RULER.match(line.strip()) and not line.lstrip().startswith("|"):
            yield index, line, []
        index = end


def _past(lines: list[str], start: int, closing: str) -> int:
    return next((index + 1 for index in range(start, len(lines)) if closing in lines[index]), len(lines))


def _body_start(lines: list[str]) -> int:
    if len(lines) > 2 and lines[0].strip() == "---" and re.match(r"[\w-]+:", lines[1]):
        return next((index + 1 for index in range(1, len(lines)) if lines[index].strip() == "---"), 0)
    # A model often wraps the whole of a note in a fence.
    return 1 if lines[0].strip() in ("```markdown", "```md") else 0


def _title(text: str, following: str) -> tuple[int, str]:
    """Reads a line as a heading, and gives its level and its words. Any other line has no words."""
    if heading := _HEADING.match(text):
        title = (heading[2] or heading[3] or heading[4] or "").strip("#*:： ")[:200]
        return (len(heading[1]) if heading[1] else _LABEL_LEVEL), title
    is_underlined = following.startswith(("===", "---")) and _RULER.match(following.strip())
    if is_underlined and len(text) < 60 and not text.endswith(".") and not _ITEM.match(text):
        return (1 if following[0] == "=" else 2), text
    return 0, ""


# What headings and labels say of the text under them: it lasts, it is passing, or they do not tell.


class Section(StrEnum):
    LASTING = "lasting"
    PASSING = "passing"
    NEUTRAL = "neutral"


_LASTING = Pattern(
    r"\b(?:decisions?|decided|agree(?:d|ments)|conventions?|rules?|polic(?:y|ies)|lessons?|learn(?:ed|t|ings?)"
    r"|takeaways?|gotchas?|pitfalls?|caveats?|traps?|guidelines|principles|facts|preferences|constraints|invariants"
    r"|known (?:issues|limitations)|workarounds?|to (?:know|remember|avoid)|prevention|discoveries"
    r"|(?:faust)?regeln?|entscheidung(?:en)?|erkenntnis(?:se)?|konventionen|reglas?|decisi(?:ón|ones)|lecci(?:ón|ones)"
    r"|aprendizajes?|regras?|decis(?:ão|ões)|lições|règles?|décisions?|leçons?|правил[ао]|решения|уроки)\b"
    r"|教训|经验|规则|规范|约定|决策|决定|要点|注意事项|踩坑|正确做法|教訓|決定|学び|規約|ルール|注意点|方針|교훈|규칙|결정"
)
_UNDECIDED = Pattern(r"\b(?:open|pending|proposed|needed|to make|add|implement|update|write)\b")
_PASSING = Pattern(
    r"\b(?:to-?dos?|to do|action items?|next (?:steps?|up|session|actions?)|follow[- ]?ups?|agenda|attendees|timeline"
    r"|roadmap|backlog|milestones?|sprint|(?:in )?progress|blockers?|today|tomorrow|yesterday|this session|future"
    r"|remaining|pending|ongoing|completed?|accomplish\w+|achievements?|implemented|recent\w*|changelog|resume"
    r"|current (?:work|focus|state|status|task)|what (?:i|we|was|happened|changed|went|works)|what's (?:left|next)"
    r"|(?:files?|features?) (?:changed|modified|created|added|touched)|(?:new|modified|changed) files|changes made"
    r"|left off|working on|what remains|blocked|uncommitted|last action"
    r"|open (?:questions|items|issues|threads)|(?:phase|step|option) \w|success criteria|acceptance criteria"
    r"|nächste schritte|offene?|erledigt|aufgaben|heute|próximos? pas+os?|pendientes?|pendências|tareas|tarefas|hoy"
    r"|hoje|completad[oa]s?|prochaines étapes|à faire|tâches|задачи|сделано|следующие шаги)\b"
    r"|待办|下一步|计划|任务|状态|进度|进展|完成|今日|明日|产出|成果|目标|次の|予定|進捗|状況|完了|最近|現在の|タスク|다음|진행|완료"
)
# These words name a section only at its heading's end: "API status" is one, and "Status codes" is not.
_PASSING_LAST_WORD = Pattern(
    r"\b(?:status|plans?|tasks|goals?|objectives?|priorities|results?|changes|updates|history|ideas|questions?"
    r"|focus|verification|metrics|stats|statistics|commits|estado|estatus|état|ergebnis(?:se)?|resultados?|статус|план)$"
    r"|^(?:next|done|state|summary|impact|date|time|author|owner|severity|duration|eta|tried|idea|hypothesis"
    r"|implementation(?: details| steps| summary)?"
    r"|update|task|(?:last )?updated|created|(?:last )?commit|branch|symptoms?|síntomas?|repro\w*|q|datum|fecha"
    r"|日期|时间|活动)$"
)
# The parts of a lesson that tell its story.
_STORY = Pattern(
    r"(?:why it matters|what happened|context|background|situation|problem|issue|mistake|error|trigger"
    r"|kontext|fehler|contexto|problema|erro"
    r"|contexte|problème|erreur|背景|问题|现象|問題|状況)(?: ?(?:\d+|[→/&].*))?$"
)
_RECORD = Pattern(
    r"\d{4}-\d\d-\d\d|\b(?:session|hand-?(?:off|over)|active context|daily|diary|journal|log|stand-?up)\b"
    r"|日志|日記|日報"
)
_LABEL = re.compile(r"\W{0,3}?(?:\*\*)?([^*:：`.,]{1,40})(?:\*\*)?(?::(?:\*\*)?(?: |$)|：)")
_GENERIC = Pattern(r"\b(?:notes?|misc\w*|other|overview|general|discussion|details|important)\b")


@lru_cache(maxsize=1024)
def section_of(heading: str) -> Section:
    """Reads one heading or label."""
    name = re.sub(r"^[\W\d]+|\W+$", "", re.sub(r"\([^()]*\)", "", heading.lower()))
    # A long heading is a sentence about its subject, whatever words it has.
    if length(name) > 8:
        return Section.NEUTRAL
    if _LASTING.occurs_in(name):
        return Section.PASSING if _UNDECIDED.occurs_in(name) else Section.LASTING
    is_ticked = is_marked_as_status(re.sub(r"[\d:]", "", heading))
    if is_ticked or _PASSING.occurs_in(heading.lower()) or _PASSING_LAST_WORD.occurs_in(name):
        return Section.PASSING
    return Section.NEUTRAL


def section_under(headings: Sequence[str]) -> Section:
    """Reads a heading path. The innermost heading that tells decides."""
    for heading in reversed(headings):
        # Under "Decision log" there are sections of every kind.
        if heading != headings[-1] and heading.lower().endswith(" log") and section_of(heading) == Section.LASTING:
            continue
        if section_of(heading) != Section.NEUTRAL:
            return section_of(heading)
    return Section.NEUTRAL


def label_of(text: str) -> str:
    """Finds the label that opens a text, as in "Status: green"."""
    label = _LABEL.match(text)
    return label[1].strip() if label and length(label[1]) <= 5 else ""


def is_narrative_label(label: str) -> bool:
    """Tells whether what a label heads is a story or a reason, which makes no sense without what it leads to."""
    name = label.lower().strip("*:： ")
    return _STORY.opens(name) or _REASON.opens(name)


def marks_record(heading: str) -> bool:
    """Tells whether a heading belongs to a record of work, and not to a list of rules and facts."""
    return section_of(heading) == Section.PASSING or _RECORD.occurs_in(heading.lower())


def subject_of(headings: Sequence[str]) -> str:
    """Finds what a heading path is about, if its innermost heading names a subject."""
    if not headings:
        return ""
    name = _without_number(headings[-1]).rstrip(":：")
    if section_of(name) != Section.NEUTRAL or is_narrative_label(name) or marks_record(name):
        return ""
    return "" if length(name) < 4 and _GENERIC.occurs_in(name.lower()) else name


# A decision and its reasons, joined into one block however they were laid out.

_DECISIONS = Pattern(
    r"\b(?:decisions?|decided|choices?|adrs?|entscheidung(?:en)?|decisi(?:ón|ones)|decis(?:ão|ões)|décisions?|решения)\b"
    r"|决策|决定|決定|결정"
)
_ONE_DECISION = Pattern(r"(?:[\w-]+ )?(?:decision|choice|adr|entscheidung|decisión|décision|决策|决定|決定)[ #\d-]*$")
_REASON = Pattern(
    r"(?:why(?: not.*| this.*)?|reasons?|reasoning|rationale|justification|because|motivation|benefits?|pros|cons"
    r"|trade-?offs?|alternatives?(?: \w+)?|rejected(?: \w+)?|(?:\w+ )?(?:consequences?|implications?)"
    r"|grund|begründung|warum|razón|motivo|por qué|raison|pourquoi|причина|почему|理由|原因|이유)$"
)
_ANNOUNCES_REASONS = Pattern(r"\b(?:because|since|reasons?|why)\W*$")


def with_reasons(blocks: list[NoteBlock]) -> list[NoteBlock]:
    """Replaces each decision that has reasons, and those reasons, with one block."""
    joined: list[NoteBlock] = []
    blocks = [part for block in blocks for part in _opened_up(block)]
    index = 0
    while index < len(blocks):
        block = blocks[index]
        end = _end_of_reasons(blocks, index)
        reasons = [*block.children]
        for later in blocks[index + 1 : end]:
            # A heading such as "Rationale" becomes a label.
            reasons += [replace(later, lines=[f"{later.lines[0]}:"]) if _is_heading(later) else later, *later.children]
        if end > index + 1 or _has_reasons_below(block):
            lines = [_without_number(block.lines[0]), *block.lines[1:]] if _is_heading(block) else block.lines
            block = replace(block, kind=BlockKind.DECISION, lines=lines, children=reasons)
        joined.append(block)
        index = end
    return joined


def _opened_up(block: NoteBlock) -> list[NoteBlock]:
    """Reads an item such as "Decisions:" as a heading, over the items below it."""
    title = block.lines[0].strip("*:： ")
    if not (block.children and _lists_decisions(title) and length(title) <= 3):
        return [block]
    below = [replace(child, headings=(*block.headings, title)) for child in block.children]
    return [NoteBlock(BlockKind.HEADING, block.start, [title], block.headings), *_nested(below)]


def _end_of_reasons(blocks: list[NoteBlock], start: int) -> int:
    """Finds where the reasons that follow a block end. If none follow, that is at the next block."""
    block, end = blocks[start], start + 1
    if block.kind == BlockKind.CODE or _is_reason(block):
        return end
    if _is_heading(block) and _lists_decisions(block.lines[0]):
        return end
    if _is_heading(block):
        title = block.lines[0]
        while end < len(blocks) and (
            title in blocks[end].headings or _is_reason(blocks[end]) or _is_under_reason(blocks[end])
        ):
            end += 1
        return end if _heads_one_decision(block, blocks[start + 1 : end]) else start + 1
    takes_list = block.kind == BlockKind.PROSE and _announces_reasons(block)
    while end < len(blocks):
        later = blocks[end]
        is_near = later.headings == block.headings or not _is_heading(later) or _is_among_decisions(block)
        if _is_reason(later) and is_near and _may_have_reasons(block):
            takes_list = _is_heading(later) or (not later.is_item and later.lines[-1].rstrip("*").endswith((":", "：")))
        elif not (takes_list and (later.is_item or _is_heading(blocks[end - 1]))):
            break
        end += 1
    return end


def _heads_one_decision(heading: NoteBlock, body: list[NoteBlock]) -> bool:
    """Tells "Use SQLite" from "Storage", under which several decisions may be listed."""
    title = _without_number(heading.lines[0])
    if _is_labelled_decision(title):
        return True
    if not subject_of([title]) or sum(_is_labelled_decision(block.lines[0]) for block in body) > 1:
        return False
    if any(_is_heading(block) and not _is_reason(block) for block in body):
        return False
    if sum(map(_is_reason, body)) and any(_is_labelled_decision(block.lines[0]) for block in body):
        return True
    # A log has all sorts of sections, so there it takes a reason to show a decision.
    if not _is_among_decisions(heading) or (marks_record(heading.headings[-1]) and not any(map(_is_reason, body))):
        return False
    return not any(block.children and not label_of(block.lines[0]) for block in body)


def _has_reasons_below(block: NoteBlock) -> bool:
    if not block.children or not _may_have_reasons(block):
        return False
    is_decided = _is_among_decisions(block) or _is_labelled_decision(block.lines[0]) or is_decision(block.lines[0])
    return is_decided or _announces_reasons(block) or any(map(_is_reason, block.children))


def _may_have_reasons(block: NoteBlock) -> bool:
    """Tells a decision or a rule from an event, whose cause may be given in the same way."""
    text = " ".join(block.lines)
    if _is_among_decisions(block) or _is_labelled_decision(text):
        return section_of(label_of(text)) != Section.PASSING
    return (
        not is_narrative_label(label_of(text)) and not is_marked_as_status(text) and not is_passing(text.rstrip(":*"))
    )


def _announces_reasons(block: NoteBlock) -> bool:
    last = block.lines[-1].rstrip("*").lower()
    if not last.endswith((":", "：")) or _lists_decisions(last):
        return False
    is_decided = is_decision(last) and not last.endswith(
        ("following:", "these:", "that:", "decided:", "agreed:", " on:")
    )
    return (is_decided and length(last) > 3) or (_ANNOUNCES_REASONS.occurs_in(last) and _may_have_reasons(block))


def _is_heading(block: NoteBlock) -> bool:
    return block.kind == BlockKind.HEADING


def _is_reason(block: NoteBlock) -> bool:
    label = block.lines[0] if _is_heading(block) else label_of(block.lines[0])
    return _REASON.opens(label.lower().strip("?_ "))


def _is_under_reason(block: NoteBlock) -> bool:
    return bool(block.headings) and _REASON.opens(block.headings[-1].lower().strip("?_ "))


def _is_labelled_decision(text: str) -> bool:
    return _ONE_DECISION.opens(label_of(text).lower())


def _is_among_decisions(block: NoteBlock) -> bool:
    return bool(block.headings) and _lists_decisions(block.headings[-1])


def _lists_decisions(heading: str) -> bool:
    is_about_one = _is_labelled_decision(heading) and not heading.endswith((":", "："))
    return _DECISIONS.occurs_in(heading.lower()) and section_of(heading) == Section.LASTING and not is_about_one


def _without_number(heading: str) -> str:
    return re.sub(r"^[\W\d]*\d[\d:.)\]-]*\s[\s—–-]*", "", heading) or heading
