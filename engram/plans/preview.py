"""The preview of a plan. It is styled with ANSI codes, which click drops where they do not belong."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterator

from click import style, unstyle

from engram.language.word_diff import word_diff
from engram.plans.plan import Item, Plan
from engram.text import count, one_line, printable

_COLOURS = {"ADD": "green", "UPDATE": "cyan", "SUPERSEDE": "yellow", "NOOP": "bright_black"}
_HINTS = {"duplicate": "possible duplicate of", "depends_on": "may depend on"}
_INDENT = "   "
_SUPPORT_LINES = 8
_SUPPORT_WIDTH = 140
# Past this, an import is summed up. Everything else is always shown whole.
_IMPORTS_SHOWN = 200


def plain_preview(plan: Plan) -> str:
    return unstyle(preview(plan))


def preview(plan: Plan) -> str:
    blocks = []
    if plan.policy:
        heading = style(one_line(plan.policy.subject), bold=True)
        blocks.append("\n".join([heading, *_diff_lines(file_diff(plan.policy.old_text, plan.policy.text))]))
    imported = [i for i in plan.candidates if i.proposal and i.proposal.trust == "import" and not i.blocked]
    hidden = {item.n for item in imported[_IMPORTS_SHOWN:]}
    blocks += [f"\n{_INDENT}".join(_item_lines(item)) for item in plan.candidates if item.n not in hidden]
    if hidden:
        blocks.append(f"… and {len(hidden):,} more imported memories. `--dry-run --json` lists them all.")
    if closing := list(_closing_lines(plan)):
        blocks.append("\n".join(closing))
    return "\n".join(line.rstrip() for line in "\n\n".join(blocks).split("\n"))


def file_diff(old: str, new: str) -> str:
    return "\n".join(list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=2))[2:])


def _item_lines(item: Item) -> Iterator[str]:
    labels = [item.type, item.scope, item.visibility, item.source * (item.source != "project-memory")]
    if item.proposal and item.proposal.waiting_id:
        labels.append(f"{item.proposal.waiting_id}, proposed by {item.proposal.proposer}")
    yield style(f"{item.n}. ", bold=True) + style(one_line(" · ".join(filter(None, labels))), bold=True)
    yield from _diff_lines(item.diff) if item.diff and not item.blocked else _quoted(printable(item.text))
    if item.blocked:
        yield _row("Verdict", style("BLOCKED", fg="red", bold=True) + " " + one_line(item.blocked))
        if item.proposal and item.proposal.trust in ("import", "guidance"):
            yield _row("From", one_line(f"{item.proposal.candidate.origin}, line {item.proposal.candidate.line}"))
        return
    yield _row("Verdict", _verdict(item))
    if item.old_text is not None and item.old_text != item.text and not item.diff:
        for position, line in enumerate(_word_changes(item.old_text, item.text).split("\n")):
            yield _row("" if position else "Change", line)
    yield _row("File", one_line(item.path))
    for key, value in item.details.items() if not item.diff else ():
        text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        if (key, text) != ("supersedes", item.target):
            yield _row(one_line(key).replace("_", " ").capitalize(), one_line(text))
    support = item.support or []
    for position, (number, line) in enumerate(support[:_SUPPORT_LINES]):
        yield _row("" if position else "Evidence", style(f"line {number}: {one_line(line, _SUPPORT_WIDTH)}", dim=True))
    if len(support) > _SUPPORT_LINES:
        yield _row("", style(f"… and {count(len(support) - _SUPPORT_LINES, 'more line')}", dim=True))
    for hint in item.hints:
        yield _row("Hint", f"{_HINTS[hint.kind]} {hint.id}: {one_line(hint.title)}")
    unsupported = ["Its words are not in the evidence."] if item.support == [] else []
    for warning in [*unsupported, *item.warnings]:
        yield _row("Warning", style(one_line(warning), fg="yellow"))


def _row(label: str, value: str) -> str:
    return f"{style((label and label + ':').rjust(len('Evidence:')), dim=True)} {value}"


def _verdict(item: Item) -> str:
    word = style(item.action.upper() or item.verdict, fg=_COLOURS[item.verdict], bold=True)
    target = f" {'duplicate of ' * (item.verdict == 'NOOP')}{item.target}" if item.target else ""
    reason = style(f" ({one_line(item.reason, 200)})", dim=True) if item.reason not in ("", "it is new") else ""
    return word + printable(target) + reason


def _quoted(text: str) -> Iterator[str]:
    # The bar keeps a candidate's own lines from passing for the preview's.
    return (f"{style('│', dim=True)} {line}" for line in text.split("\n") if text)


def _word_changes(old: str, new: str) -> str:
    marks = {"same": ("", "", None), "removed": ("[-", "-]", "red"), "added": ("{+", "+}", "green")}
    pieces = ((*marks[kind], printable(text)) for kind, text in word_diff(old, new))
    return "".join(style(start + text + end, fg=colour) if colour else text for start, end, colour, text in pieces)


def _diff_lines(diff: str) -> Iterator[str]:
    for line in printable(diff).split("\n"):
        yield style(line, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))


def _closing_lines(plan: Plan) -> Iterator[str]:
    verdicts = Counter("blocked" if i.blocked else i.action.upper() or i.verdict for i in plan.candidates)
    summary = [", ".join(f"{number:,} {verdict}" for verdict, number in verdicts.items())] if verdicts else []
    if plan.passed_over:
        summary.append(f"{count(plan.passed_over, 'line')} passed over")
    if plan.writes:
        summary.append(f"digest {plan.digest}")
    if summary:
        yield style(" · ".join(summary), bold=True)
    notes = {
        i.proposal.note
        for i in plan.candidates
        if i.writes and i.proposal and i.visibility != "public" and i.store and not i.store.personal
    }
    for note in sorted(filter(None, notes)):
        yield (
            f"Approving publishes the whole note ({one_line(note.record['source'])}) in git, as evidence. "
            "To publish only the supporting lines, use --evidence excerpt."
        )
    yield from (style(one_line(notice), fg="yellow") for notice in plan.notices)
