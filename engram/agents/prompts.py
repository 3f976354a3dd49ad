"""What a prompt asks about: the paths that it names."""

import os
import re

from engram import limits

_MOST_PATHS = 20
_PIECE = r"\S[^\n]{0,200}\S{0,300}"
# Brackets belong to a path only beside a slash or a dot, as in `app/(shop)/[slug].tsx`.
_BRACKETED = r"(?:\([\w.@-]*\)|\[\[?[\w.=+-]+\]\]?)"
_PATH_WORD = rf"(?:[^\s\"'`<>|,;()\[\]{{}}，。]|(?<=[/\\.-]){_BRACKETED}|{_BRACKETED}(?=[/\\]))+"
_PATH_ENDING = r"(?:[:#]L?[0-9][-:0-9L]*)?[.:!?]*$"
# Gemini CLI and Copilot put what an earlier hook said in front of the prompt.
_ECHOES = (("<hook_context>", "</hook_context>"), ("<engram-memory>", "</engram-memory>"))


def without_echo(prompt: str) -> str:
    for opening, closing in _ECHOES:
        if prompt.lstrip().startswith(opening) and closing in prompt:
            prompt = prompt.partition(closing)[2]
    return prompt.strip()


def _ends_first(prompt: str) -> str:
    """Shortens a long prompt. The question is at one end of a long paste, so both ends come before the middle."""
    if len(prompt) <= limits.QUERY_CHARACTERS:
        return prompt
    half = limits.QUERY_CHARACTERS // 2
    head, tail = re.findall(_PIECE, prompt[:half]), re.findall(_PIECE, prompt[-half:])
    pieces = []
    while head or tail:
        pieces += tail[-1:] + head[:1]
        head, tail = head[1:], tail[:-1]
    return "\n".join(pieces)[: limits.QUERY_CHARACTERS]


def paths_named_in(prompt: str, folder: str) -> list[str]:
    """Returns the words that look like paths or name a file here: `@src/app.py:12`, `src\\api`, `Makefile`."""
    prompt = _ends_first(prompt)
    paths = _quoted_paths(prompt, folder)
    for word in dict.fromkeys(re.findall(_PATH_WORD, prompt)):
        path = re.sub(_PATH_ENDING, "", word[:300].removeprefix("@"), count=1).replace("\\", "/")
        if not path.strip("./") or "://" in path:
            continue
        here = os.path.join(folder, path)
        if os.path.lexists(here):
            paths.append(here)
        elif re.search(r"/|\.[A-Za-z]\w*$", path):
            paths.append(path)
    return list(dict.fromkeys(paths))[:_MOST_PATHS]


def _quoted_paths(prompt: str, folder: str) -> list[str]:
    """Returns the paths with a space in them. Only quotes and the disk can tell where one of those ends."""
    quoted = [piece for mark in "\"'`" for piece in prompt.split(mark)[1:-1] if " " in piece and "/" in piece]
    paths = [os.path.join(folder, piece) for piece in quoted[:_MOST_PATHS]]
    return list(filter(os.path.lexists, paths))
