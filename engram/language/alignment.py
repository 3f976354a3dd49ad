"""Find where two sequences differ, at a bounded cost."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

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
