"""The word-level difference that a preview shows."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from engram.gates.patterns import Pattern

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


# Find where two sequences differ, at a bounded cost.

# The matcher is quadratic or worse, so a longer changed stretch is reported as one edit.
_LONGEST_ALIGNED = 200


class WordEdit(NamedTuple):
    old: slice
    new: slice


def find_edits(old: Sequence[str], new: Sequence[str]) -> list[WordEdit]:
    shorter = min(len(old), len(new))
    start = next((index for index in range(shorter) if old[index] != new[index]), shorter)
    tail = next((index for index in range(shorter - start) if old[~index] != new[~index]), shorter - start)
    old_middle, new_middle = old[start : len(old) - tail], new[start : len(new) - tail]
    if not old_middle and not new_middle:
        return []
    if max(len(old_middle), len(new_middle)) > _LONGEST_ALIGNED or set(old_middle).isdisjoint(new_middle):
        return [WordEdit(slice(start, len(old) - tail), slice(start, len(new) - tail))]
    steps = SequenceMatcher(None, old_middle, new_middle, autojunk=False).get_opcodes()
    return [
        WordEdit(slice(start + old_from, start + old_to), slice(start + new_from, start + new_to))
        for tag, old_from, old_to, new_from, new_to in steps
        if tag != "equal"
    ]
