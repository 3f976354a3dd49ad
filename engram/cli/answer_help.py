"""Which answers a plan takes, and how the prompt words them."""

from __future__ import annotations

from engram.approval import overview
from engram.approval.plan import Plan, Verdict
from engram.cli.output import bold
from engram.gates.reply import Answer, AnswerKind
from engram.text import one_line


def usual_answers(plan: Plan) -> str:
    """Returns the line under a preview, with the answers that this plan most calls for."""
    live = [item for item in plan.candidates if not item.rejected]
    candidates = [item.n for item in live if item.proposal]
    answers = [("A", _meaning_of_yes(plan))]
    if len(live) > 1:
        answers.append((f"A {live[0].n},{live[-1].n}", "only those"))
    if candidates:
        answers += [(f"R {candidates[-1]}", "reject"), (f"E {candidates[-1]}", "edit")]
    overrulable = _overrulable(plan)
    if overrulable:
        answers.append((f"N {overrulable[0]}", "make that a plain ADD"))
    if len(live) > 1:
        answers.append(("W", "one at a time"))
    answers += [("C", "cancel"), ("?", "more")]
    lines = [answers]
    if any(note.other_lines for note in overview.whole_notes(plan)):
        lines.insert(0, [("V", "read the whole note"), ("X", "publish only its supporting lines")])
    files = overview.by_file(plan)
    if overview.is_large(plan) and len(files) > 1:
        name = one_line(min(files, key=len))
        lines.insert(0, [(f"A {name}", "take only that file"), (f"R {name}", "leave it")])
    return "\n".join("   ".join(f"{bold(keys)} {meaning}" for keys, meaning in line) for line in lines)


def all_answers(plan: Plan) -> str:
    """Returns the help that `?` shows."""
    answers = [("A", _meaning_of_yes(plan))]
    if len(plan.candidates) > 1:
        answers.append(("A 1,3", "approve only those, and leave the rest as they are"))
    if _takes_a_note(plan):
        answers.append(("B NOTE", "approve, adding the note to each memory"))
    if any(item.proposal for item in plan.candidates):
        answers += [
            ("R 2,5-7", "reject those; add `: why` to give a reason"),
            ("E 3", "edit its text, scope and fields in your editor"),
            ("E 3 TEXT", "give it that text, or fields: E 3 | SCOPE: private"),
            ("S 3 ID", "say that it supersedes that memory"),
            ("N 3", "make it a plain ADD, whatever its verdict, or take back its rejection"),
            ("D", "record the rejections, and approve nothing"),
        ]
    if len(overview.by_file(plan)) > 1:
        answers.append(("A FILE, R FILE", "take or leave all that comes from a file"))
    if any(item.choices for item in plan.candidates):
        answers.append(("4 archive", "choose, by number and word, for a stale or contested memory"))
    if overview.whole_notes(plan):
        answers += [("V", "read the whole note"), ("X", "publish only its supporting lines")]
    if plan.candidates and not plan.policy:
        answers.append(("W", "walk through one at a time, with single keys"))
    answers.append(("C", "cancel, and change nothing"))
    width = max(len(keys) for keys, _ in answers)
    return "\n".join(f"  {bold(keys.ljust(width))}  {meaning}" for keys, meaning in answers)


def is_offered(plan: Plan, answer: Answer) -> bool:
    """Says whether an answer means anything for this plan."""
    if answer.note:
        return _takes_a_note(plan)
    if answer.action == AnswerKind.EXCERPT:
        return any(item.proposal and item.proposal.whole_note for item in plan.candidates)
    if answer.action == AnswerKind.FINISH:
        return any(item.proposal for item in plan.candidates)
    return True


def _meaning_of_yes(plan: Plan) -> str:
    writing = sum(item.writes for item in plan.candidates)
    if not plan.signs:
        return "go ahead"
    if not plan.writes:
        return "finish"
    if any(item.rejected for item in plan.candidates):
        return "approve the rest"
    return "approve all" if writing > 1 else "approve"


def _takes_a_note(plan: Plan) -> bool:
    return plan.signs and any(change.content for item in plan.candidates for change in item.changes)


def _overrulable(plan: Plan) -> list[int]:
    return [item.n for item in plan.candidates if item.proposal and item.verdict != Verdict.ADD and not item.blocked]
