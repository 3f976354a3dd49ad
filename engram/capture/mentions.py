"""The `@path` imports of a guidance file, by which a host loads other files."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from engram.capture.guidance_files import GuidanceFile
from engram.capture.markdown import without_code
from engram.capture.passages import Omission

_CODE_OR_MENTION = re.compile(r"`[^`]*`|<!--.*?-->|(?<![^\s(*])@((?:\\ |[^\s`*]){1,300})")
_PROSE_ENDINGS = (".md", ".mdc", ".mdx", ".markdown", ".txt", ".rst")
# Claude Code follows imports this far.
_IMPORT_DEPTH = 4


class Mention(NamedTuple):
    """An `@path` by which a host loads another file. Its line counts from 0."""

    line: int
    written: str
    path: Path


def find_mentions(body: list[str], omissions: list[Omission], path: Path) -> list[Mention]:
    """Finds the imports. `@someone` and `@scope/package` name no file, and a comment or code loads nothing."""
    prose = without_code(body)
    for part in omissions:
        if body[part.start].lstrip().startswith("<!--"):
            prose[part.start : part.end] = [""] * (part.end - part.start)
    found = []
    for number, line in enumerate(prose):
        for match in _CODE_OR_MENTION.finditer(line) if "@" in line else ():
            written = (match[1] or "").partition("#")[0].rstrip(".,;:!?)_").replace("\\ ", " ")
            target = path.parent / os.path.expanduser(written)
            if written and (os.path.isfile(target) or written.lower().endswith(_PROSE_ENDINGS)):
                found.append(Mention(number, written, target))
    return found


def reason_not_to_follow(file: GuidanceFile, depth: int) -> str:
    """Says why an imported file is not read, or gives "" if it is. `depth` counts the imports above its importer."""
    # Anyone who can push can write an import, so it must not lead to a file such as a key or an .env.
    if not file.followed_as:
        return "which is outside the project. To take it, name it"
    if not os.path.isfile(file.path):
        return "which is not there"
    if not file.followed_as.lower().endswith(_PROSE_ENDINGS):
        return "which is not a document"
    return "which is imported too deep for hosts to load" if depth >= _IMPORT_DEPTH else ""
