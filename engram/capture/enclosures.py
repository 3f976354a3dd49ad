"""The marked parts of a guidance file that are not its author's instructions: tools' blocks, and examples."""

from __future__ import annotations

import re

from engram.capture.markdown import without_code
from engram.capture.passages import Omission

_COMMENT = re.compile(r"<!--([^<>]{1,200})-->")
_EDGE = re.compile(r"(?<![a-z])(begin|start|end)(?![a-z])")
_TAG = re.compile(r"<(/?)([a-z][\w-]*)(?: [^<>]*)?>")
_CLOSING_TAG = re.compile(r"</([a-z][\w-]*)>$")
_EXAMPLE_TAG = re.compile(r"(?:\w+[-_])?(?:example|sample)s?(?:[-_]\w+)?")
_TOOL_TAGS = ("claude-mem-context", "engram-memory", "laravel-boost-guidelines", "skills_system")
LINKS_BLOCK = "the block that `engram link` wrote"
_OWN_BLOCKS = {"engram": LINKS_BLOCK, "engram export": "memory that `engram export` wrote"}
# Such markers fence off what a person wrote, so that tools leave it alone.
_AROUND_OWN_WORDS = re.compile(r"\b(?:ignore|manual|custom|user|rules? section|markdownlint)\b")
EXAMPLE = "an example"


def find_enclosures(lines: list[str]) -> list[Omission]:
    """Finds them in order. One that never ends is not counted: what follows its first marker may be the user's."""
    found: list[Omission] = []
    starts: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(without_code(lines)):
        line = line.strip().lower()
        if "<" not in line:
            continue
        name, reason = _opened_by(line)
        if name:
            starts[name] = number, reason
        closed = _closed_by(line)
        if closed in starts:
            start, reason = starts.pop(closed)
            # It takes in those that it holds.
            while found and found[-1].start >= start:
                found.pop()
            starts = {name: opening for name, opening in starts.items() if opening[0] < start}
            found.append(Omission(start, number + 1, reason))
    return found


def _opened_by(line: str) -> tuple[str, str]:
    """Returns the name of the part that a line opens, and what to call it. Both are empty if it opens none."""
    tag = _TAG.match(line)
    if tag and not tag[1] and _EXAMPLE_TAG.fullmatch(tag[2]):
        return f"<{tag[2]}>", EXAMPLE
    if tag and not tag[1] and tag[2] in _TOOL_TAGS:
        return f"<{tag[2]}>", f"the <{tag[2]}> block that a tool wrote"
    edge, name = _marker(line)
    if edge in ("begin", "start") and name and not _AROUND_OWN_WORDS.search(name):
        return name, _OWN_BLOCKS.get(name, f"the block `{name}`, which a tool keeps up")
    return "", ""


def _closed_by(line: str) -> str:
    tag = _CLOSING_TAG.search(line)
    if tag:
        return f"<{tag[1]}>"
    edge, name = _marker(line)
    return name if edge == "end" else ""


def _marker(line: str) -> tuple[str, str]:
    """Reads `<!-- BEGIN some name -->` or `<!-- some:name:end -->` as its edge and its name."""
    comment = _COMMENT.fullmatch(line)
    edge = _EDGE.search(comment[1]) if comment else None
    if not comment or not edge:
        return "", ""
    before, after = comment[1][: edge.start()], comment[1][edge.end() :]
    # An opening marker may go on with settings, such as `v:1`, which the closing one leaves out.
    words = re.findall(r"[a-z]+", before) or re.findall(r"[a-z]+", re.split(r"\s\w+[:=]\S|\(", after)[0])
    return edge[1], " ".join(words)
