"""The word-level difference that a preview shows."""

from itertools import groupby

from engram.gates.patterns import Pattern
from engram.language.alignment import find_edits

_CJK = "\u3040-\u30ff\u3400-\u9fff"
# A sentence's last mark is a piece of its own, so that "8100." and "8100," share their number.
_PIECE = Pattern(rf"[{_CJK}]|\s+|[^\s{_CJK}]+?(?=[.,;:!?]?(?:\s|$)|[{_CJK}])")


def word_diff(old: str, new: str) -> list[tuple[str, str]]:
    """Runs of ("same" | "removed" | "added", text), from which both texts can be put together again."""
    old_lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    runs: list[tuple[str, str]] = []
    position = 0
    for edit in find_edits(old_lines, new_lines):
        runs.append(("same", "".join(old_lines[position : edit.old.start])))
        runs += _diff_pieces("".join(old_lines[edit.old]), "".join(new_lines[edit.new]))
        position = edit.old.stop
    runs.append(("same", "".join(old_lines[position:])))
    return _merged(runs)


def _diff_pieces(old: str, new: str) -> list[tuple[str, str]]:
    old_pieces, new_pieces = _PIECE.regex.findall(old), _PIECE.regex.findall(new)
    runs = []
    position = 0
    for edit in find_edits(old_pieces, new_pieces):
        runs.append(("same", "".join(old_pieces[position : edit.old.start])))
        runs.append(("removed", "".join(old_pieces[edit.old])))
        runs.append(("added", "".join(new_pieces[edit.new])))
        position = edit.old.stop
    return [*runs, ("same", "".join(old_pieces[position:]))]


def _merged(runs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    groups = groupby((run for run in runs if run[1]), key=lambda run: run[0])
    return [(change, "".join(text for _, text in group)) for change, group in groups]
