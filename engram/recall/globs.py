"""Matching a path against `applies_to`, as editors' rule files mean their globs."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase

_MOST_ALTERNATIVES = 256


def applies(globs: Iterable[str], path: str) -> bool:
    patterns = [pattern for glob in globs for pattern in _expand_braces(glob.replace("\\", "/"))]
    excluded = any(_matches(pattern[1:], path) for pattern in patterns if pattern.startswith("!"))
    return not excluded and any(_matches(pattern, path) for pattern in patterns)


def _matches(pattern: str, path: str) -> bool:
    """A pattern with no slash matches at any depth, and one that matches a folder covers what is in it."""
    pattern = pattern.removeprefix("./").rstrip("/")
    names = path.split("/")
    # How many of the path's names the pattern so far can account for.
    reached = {0}
    for part in pattern.split("/") if "/" in pattern else ["**", pattern]:
        if part == "**":
            reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and (names[n] == part or fnmatchcase(names[n], part))}
    return bool(reached)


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
