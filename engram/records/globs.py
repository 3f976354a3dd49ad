"""Matching a path against `applies_to`, as editors' rule files mean their globs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

_MOST_ALTERNATIVES = 256
_WILDCARDS = frozenset("*?[")


def covered(globs: Iterable[str], paths: Sequence[str]) -> str | None:
    """The first of the paths that a glob matches and no `!glob` does."""
    patterns = [pattern for glob in globs for pattern in _expand_braces(glob.replace("\\", "/"))]
    for path in paths:
        matched = [pattern for pattern in patterns if _matches(pattern.removeprefix("!"), path)]
        if matched and not any(pattern.startswith("!") for pattern in matched):
            return path
    return None


def in_project(path: str, project: str, folder: str) -> str:
    """A path that is absolute, or from `folder` or the project's top, as it reads from the top with `/`."""
    path = path.replace("\\", "/")
    absolute = os.path.realpath(os.path.join(folder, path))
    from_top = not os.path.lexists(absolute) and os.path.lexists(os.path.join(project, path))
    if absolute.startswith(project + os.sep) and not from_top:
        return os.path.relpath(absolute, project).replace(os.sep, "/")
    return path.removeprefix("./")


def _matches(pattern: str, path: str) -> bool:
    """A pattern with no slash matches at any depth, and one that matches a folder covers what is in it."""
    start = pattern.partition("*")[0].strip("./")
    # Most patterns are ruled out by how they start.
    if start not in path and _WILDCARDS.isdisjoint(start):
        return False
    pattern = pattern.rstrip("/")
    parts = pattern.removeprefix("./").lstrip("/").split("/") if "/" in pattern else ["**", pattern]
    names = path.split("/")
    # How many of the path's names the pattern so far can account for.
    reached = {0}
    for part in parts:
        if part == "**":
            reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and _is_named(names[n], part)}
    return bool(reached)


def _is_named(name: str, part: str) -> bool:
    # fnmatch compiles each pattern that it is given, and most parts are plain names.
    return name == part or (not _WILDCARDS.isdisjoint(part) and fnmatchcase(name, part))


def _expand_braces(glob: str) -> list[str]:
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
