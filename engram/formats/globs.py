"""Matching a path against `applies_to`, as editors' rule files mean their globs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile

_MOST_ALTERNATIVES = 256
_WILDCARDS = frozenset("*?[")


def covered(globs: Iterable[str], paths: Sequence[str]) -> str | None:
    """Returns the first of the paths that a glob matches and no `!glob` does."""
    patterns = _patterns(globs)
    for path in paths:
        matched = [pattern for pattern in patterns if _matches(pattern.removeprefix("!"), path)]
        if matched and not any(pattern.startswith("!") for pattern in matched):
            return path
    return None


def can_overlap(one: Iterable[str], other: Iterable[str]) -> bool:
    """Says whether some file could be covered by both lists. An empty list covers every file. In doubt, they can."""
    firsts, seconds = _patterns(one), _patterns(other)
    if not firsts or not seconds:
        return True
    excluded = [pattern[1:] for pattern in firsts + seconds if pattern.startswith("!")]
    for first in _not_excluded(firsts, excluded):
        for second in _not_excluded(seconds, excluded):
            if _can_meet(_file_parts(first), _file_parts(second)):
                return True
    return False


def fixed_folders(glob: str) -> list[str]:
    """Returns, for each alternative of a glob, the path before its first wildcard. It is empty for the top."""
    folders = []
    for pattern in _patterns([glob]):
        fixed = takewhile(_WILDCARDS.isdisjoint, _parts(pattern))
        folders.append("/".join(fixed))
    return list(dict.fromkeys(folders))


def in_project(path: str, project: str, folder: str) -> str:
    """Spells a path from the project's top, with `/`. It may be absolute, or from `folder` or that top."""
    path = path.replace("\\", "/")
    absolute = os.path.realpath(os.path.join(folder, path))
    from_top = not os.path.lexists(absolute) and os.path.lexists(os.path.join(project, path))
    if absolute.startswith(project + os.sep) and not from_top:
        return os.path.relpath(absolute, project).replace(os.sep, "/")
    return path.removeprefix("./")


def _patterns(globs: Iterable[str]) -> list[str]:
    return [pattern for glob in globs for pattern in expand_braces(glob.replace("\\", "/"))]


def _parts(pattern: str) -> list[str]:
    """Splits a pattern into names. One with no slash matches at any depth."""
    pattern = pattern.rstrip("/")
    return pattern.removeprefix("./").lstrip("/").split("/") if "/" in pattern else ["**", pattern]


def _not_excluded(patterns: list[str], excluded: list[str]) -> list[str]:
    """Leaves out each `!glob`, and each pattern that one of them covers whole."""
    kept = []
    for pattern in patterns:
        folder = fixed_folders(pattern)[0]
        is_excluded = pattern in excluded or (folder and any(_matches(other, folder) for other in excluded))
        if not pattern.startswith("!") and not is_excluded:
            kept.append(pattern)
    return kept


def _file_parts(pattern: str) -> list[str]:
    """Splits a pattern, and adds what is below it unless it ends like `*.py`, which nobody means as a folder."""
    parts = _parts(pattern)
    names_files = "." in parts[-1] and not _WILDCARDS.isdisjoint(parts[-1])
    return parts if names_files else [*parts, "**"]


def _can_meet(one: list[str], other: list[str]) -> bool:
    """Walks both patterns at once, over the pairs of places that one path could bring them to."""
    waiting = [(0, 0)]
    seen = set()
    while waiting:
        place = first, second = waiting.pop()
        if place == (len(one), len(other)):
            return True
        if place in seen or first > len(one) or second > len(other):
            continue
        seen.add(place)
        here, there = one[first : first + 1], other[second : second + 1]
        if "**" in here + there:
            waiting += [(first + 1, second), (first, second + 1)]
        elif here and there and _names_can_meet(here[0], there[0]):
            waiting.append((first + 1, second + 1))
    return False


def _names_can_meet(one: str, other: str) -> bool:
    if _WILDCARDS.isdisjoint(one) or _WILDCARDS.isdisjoint(other):
        return _is_named(one, other) or _is_named(other, one)
    # Between two wildcards anything may stand, so only the fixed ends can disagree.
    for first, second in ((one, other), (one[::-1], other[::-1])):
        for a, b in zip(first, second, strict=False):
            if a in "*?[]" or b in "*?[]":
                break
            if a != b:
                return False
    return True


def _matches(pattern: str, path: str) -> bool:
    """Says whether a pattern matches the path, or a folder that the path is in."""
    start = pattern.partition("*")[0].strip("./")
    # Most patterns are ruled out by how they start.
    if start not in path and _WILDCARDS.isdisjoint(start):
        return False
    names = path.split("/")
    # How many of the path's names the pattern so far can account for.
    reached = {0}
    for part in _parts(pattern):
        if part == "**":
            reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and _is_named(names[n], part)}
    return bool(reached)


def _is_named(name: str, part: str) -> bool:
    # fnmatch compiles each pattern that it is given, and most parts are plain names or like `*.py`.
    if part.startswith("*") and _WILDCARDS.isdisjoint(part[1:]):
        return name.endswith(part[1:])
    return name == part or (not _WILDCARDS.isdisjoint(part) and fnmatchcase(name, part))


def expand_braces(glob: str) -> list[str]:
    expanded: list[str] = []
    waiting = [glob]
    while waiting and len(expanded) < _MOST_ALTERNATIVES:
        before, closing, after = waiting.pop().partition("}")
        start, opening, options = before.rpartition("{")
        if closing and opening:
            waiting += [start + option + after for option in options.split(",")]
        else:
            expanded.append(before + closing + after)
    return expanded
