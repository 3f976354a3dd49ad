"""The guidance that a host gives its model by itself, which a hook should not give again."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate

from engram.errors import Refused
from engram.formats.globs import covered
from engram.home import claude_home, claude_project_name, codex_home, gemini_home
from engram.text import letters_and_digits, read_text, relative_path


class OwnGuidance:
    """Reads no file until it is asked.

    `opened` are the files that the host's own read tool has opened, which makes it load the guidance for their paths.
    """

    def __init__(self, host: str, project: str, folder: str, opened: Sequence[str] = ()) -> None:
        self._host = host
        self._sources = Sources(project, folder, opened)

    def holds(self, text: str) -> bool:
        """Tells whether whole sentences of the guidance say this. "Never use npm" does not hold "Use npm"."""
        if not self._sentences[0]:
            return False
        # It is asked a paragraph at a time, since a memory may open with the heading that it stood under.
        paragraphs = list(filter(None, map(_bare, text.split("\n\n"))))
        return bool(paragraphs) and all(map(self._has, paragraphs))

    def has_passage_of(self, fields: Mapping[str, object]) -> bool:
        """Tells whether a memory is a guard on a passage that the guidance has. Its own text only restates that."""
        if "follows" not in fields or not any(key.startswith("guard_") for key in fields):
            return False
        from engram.formats.memory_keys import read_follows
        from engram.recall.project_files import GuidanceText

        follows = read_follows(fields)
        return bool(follows and any(GuidanceText(text).holds(follows.hash) for text in self._texts))

    def _has(self, wanted: str) -> bool:
        letters, breaks = self._sentences
        start = letters.find(wanted)
        while start >= 0 and not {start, start + len(wanted)} <= breaks:
            start = letters.find(wanted, start + 1)
        return start >= 0

    @cached_property
    def _texts(self) -> list[str]:
        return list(self._sources.texts(self._host))

    @cached_property
    def _sentences(self) -> tuple[str, set[int]]:
        """Returns the letters and digits of all the guidance, and the offsets in them at which a sentence ends."""
        text = "\n".join(self._texts)
        sentences = [_bare(part) for part in re.split(r"[\n.!?:]", text.replace("。", "."))]
        return "".join(sentences), set(accumulate(map(len, sentences), initial=0))


def _bare(text: str) -> str:
    return letters_and_digits(text).casefold()


# The guidance files that each host has surely given its model, by its own limits and settings.
#
# In doubt, a file is left out here, so that a hook serves its rules: a repeat costs a few tokens, and a gap costs a
# rule. Hooks run this on every prompt, so it imports little.

CODEX_BYTES = 32 * 1024
_FILE_BYTES = 1024 * 1024
_CLAUDE_FILES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
# Claude Code cuts a file that it loads after the start, and the index of its auto memory.
_CLAUDE_LATE_CHARACTERS = 40_000
_AUTO_MEMORY_LINES = 200
_AUTO_MEMORY_BYTES = 25_000
_IMPORT_DEPTH = 4
_COMMENT = r"(?s)<!--.*?(?:-->|\Z)"
_CODE = r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`"


class Sources:
    """`folder` is where the host was started, and `opened` the files that its own read tool has opened."""

    def __init__(self, project: str, folder: str, opened: Sequence[str]) -> None:
        self._project, self._folder = project, folder
        self._opened = [path for path in (os.path.join(project, path) for path in opened) if os.path.isfile(path)]
        self._seen: set[str] = set()
        self._excluded: list[str] = []

    def texts(self, host: str) -> Iterator[str]:
        readers: dict[str, Callable[[], Iterator[str]]] = {
            "claude": self._claude,
            "codex": self._codex,
            "gemini": self._gemini,
            "cursor": self._cursor,
            "vscode": self._copilot,
            "copilot": self._copilot,
            "opencode": self._opencode,
        }
        for text in readers[host]() if host in readers else ():
            # Claude Code strips comments, and no model takes one for an instruction.
            yield _without_comments(text)

    def _claude(self) -> Iterator[str]:
        home = claude_home()
        # The hook's own folder follows the agent's `cd`, which loads nothing.
        start = os.path.realpath(os.environ.get("CLAUDE_PROJECT_DIR") or self._folder)
        files = (f"{home}/settings.json", f"{start}/.claude/settings.json", f"{start}/.claude/settings.local.json")
        settings = [_read(file) for file in files]
        all_settings = "".join(settings)
        if os.environ.get("CLAUDE_CODE_DISABLE_CLAUDE_MDS") or '"managed-only"' in all_settings:
            return
        try:
            for text in settings:
                if "claudeMdExcludes" in text:
                    self._excluded += map(str, json.loads(text)["claudeMdExcludes"])
        except (ValueError, LookupError, TypeError, RecursionError):
            return

        folders = self._down_to(start)
        yield from self._with_imports(os.path.join(home, "CLAUDE.md"), inside=os.sep)
        at_start = _existing(folders, _CLAUDE_FILES)
        if not at_start and "agents-md@" not in all_settings and not _existing(_above(self._project), _CLAUDE_FILES):
            at_start = _existing(folders, ["AGENTS.md"])
        for path in at_start:
            # An import from outside that folder waits for the person's leave.
            yield from self._with_imports(path, inside=start)
        for opened in self._opened:
            for path in _existing(self._down_to(os.path.dirname(opened)), _CLAUDE_FILES):
                for text in self._with_imports(path, inside=start):
                    yield text[:_CLAUDE_LATE_CHARACTERS]
        for path in self._rule_files(".claude/rules", ".md") if folders else ():
            header, body = _split_header(_read(path))
            if self._is_excluded(path):
                continue
            if not re.search(r"(?m)^paths[ \t]*:", header):
                yield body
            elif self._has_opened(_globs_of("paths", header)):
                yield body[:_CLAUDE_LATE_CHARACTERS]

        is_elsewhere = re.search(r'"autoMemoryEnabled"\s*:\s*false|"autoMemoryDirectory"', all_settings)
        if not is_elsewhere and not os.environ.get("CLAUDE_CODE_DISABLE_AUTO_MEMORY"):
            index = f"{home}/projects/{claude_project_name(self._project)}/memory/MEMORY.md"
            yield from _first_bytes(_read(index), _AUTO_MEMORY_BYTES).split("\n")[:_AUTO_MEMORY_LINES]

    def _codex(self) -> Iterator[str]:
        home, names = codex_home(), ("AGENTS.override.md", "AGENTS.md")
        folders = self._in_repository()
        room = CODEX_BYTES
        for file in [f"{home}/config.toml", *(f"{folder}/.codex/config.toml" for folder in folders)]:
            limit = re.search(r"(?m)^[ \t]*project_doc_max_bytes[ \t]*=[ \t]*(\d[\d_]{0,12})", _read(file))
            if limit:
                room = int(limit[1].replace("_", ""))
        yield from map(_read, _existing([home], names)[:1])
        for folder in folders:
            for path in _existing([folder], names)[:1]:
                # The limit counts the file's own bytes, with the CR of each line ending.
                text, size = _read(path), os.path.getsize(path)
                yield text if size <= room else _first_bytes(text, room - (size - len(text.encode())))
                room -= size

    def _gemini(self) -> Iterator[str]:
        home = gemini_home()
        names = ["GEMINI.md"]
        for file in (f"{home}/settings.json", f"{self._folder}/.gemini/settings.json"):
            setting = re.search(r'(?m)^[^/\n]*"fileName"\s*:\s*(\[[^]]*\]|"[^"]*")', _read(file))
            if setting:
                names = re.findall(r'"([^"]+)"', setting[1])
        for path in _existing([home], names):
            yield from self._with_imports(path, inside=home)
        for path in _existing(self._in_repository(), names):
            yield from self._with_imports(path, inside=self._project)

    def _cursor(self) -> Iterator[str]:
        yield from map(_read, _existing(self._down_to(self._folder), ["AGENTS.md"]))
        for path in self._rule_files(".cursor/rules", ".mdc"):
            header, body = _split_header(_read(path))
            if re.search(r"(?m)^alwaysApply:[ \t]*true", header):
                yield body

    def _copilot(self) -> Iterator[str]:
        turned_off = r'"[\w.]*\.(?:useAgentsMdFile|useClaudeMdFile|useInstructionFiles)"\s*:\s*false'
        if not re.search(turned_off, _read(f"{self._project}/.vscode/settings.json")):
            names = ("AGENTS.md", "CLAUDE.md", ".github/copilot-instructions.md")
            yield from map(_read, _existing(self._in_repository()[:1], names))

    def _opencode(self) -> Iterator[str]:
        yield from map(_read, _existing(self._in_repository(), ["AGENTS.md"]))

    def _with_imports(self, path: str, inside: str, depth: int = _IMPORT_DEPTH) -> Iterator[str]:
        real = os.path.realpath(path)
        if real in self._seen or self._is_excluded(path) or self._is_excluded(real):
            return
        self._seen.add(real)
        text = _read(path)
        yield text
        if not depth or "@" not in text:
            return
        for name in re.findall(r"(?<!\S)@([^\s`]+\w)", re.sub(_CODE, "", _without_comments(text))):
            imported = os.path.join(os.path.dirname(path), os.path.expanduser(name))
            if _is_inside(imported, inside):
                yield from self._with_imports(imported, inside, depth - 1)

    def _is_excluded(self, path: str) -> bool:
        return bool(self._excluded and covered(self._excluded, [path.replace(os.sep, "/").lstrip("/")]))

    def _has_opened(self, globs: list[str]) -> bool:
        return bool(covered(globs, [relative_path(path, self._project) for path in self._opened]))

    def _rule_files(self, folder: str, ending: str) -> Iterator[str]:
        for parent, _, names in os.walk(os.path.join(self._project, folder)):
            for name in names:
                path = os.path.join(parent, name)
                if name.endswith(ending) and _is_inside(path, self._project):
                    yield path

    def _down_to(self, folder: str) -> list[str]:
        """Lists the folders from the project's top down to this one, or none if it is outside the project."""
        real = os.path.realpath(folder)
        if real != self._project and not real.startswith(self._project + os.sep):
            return []
        folders = [self._project]
        for name in real[len(self._project) :].split(os.sep)[1:]:
            folders.append(os.path.join(folders[-1], name))
        return folders

    def _in_repository(self) -> list[str]:
        """Lists the folders down to the host's. One that was started in a submodule looks no higher than that."""
        folders = self._down_to(self._folder)
        for index in range(len(folders) - 1, 0, -1):
            if os.path.lexists(os.path.join(folders[index], ".git")):
                return folders[index:]
        return folders


def _above(folder: str) -> list[str]:
    """Lists the folders above one, but for the user's own, whose .claude/CLAUDE.md is personal."""
    folders = []
    while os.path.dirname(folder) != folder:
        folder = os.path.dirname(folder)
        if folder != os.path.expanduser("~"):
            folders.append(folder)
    return folders


def _existing(folders: Sequence[str], names: Sequence[str]) -> list[str]:
    paths = [os.path.join(folder, name) for folder in folders for name in names]
    return [path for path in paths if os.path.isfile(path)]


def _is_inside(path: str, folder: str) -> bool:
    return os.path.realpath(path).startswith(os.path.join(folder, ""))


def _read(path: str) -> str:
    try:
        return read_text(path, _FILE_BYTES) if os.path.isfile(path) else ""
    except Refused:
        return ""


def _first_bytes(text: str, size: int) -> str:
    """Returns the whole lines that fit."""
    data = text.encode()
    if len(data) <= size:
        return text
    return data[: max(size, 0)].rpartition(b"\n")[0].decode()


def _without_comments(text: str) -> str:
    return re.sub(_COMMENT, "\n", text) if "<!--" in text else text


def _split_header(text: str) -> tuple[str, str]:
    if not re.match(r"\s*---[ \t]*\n", text):
        return "", text
    header, _, body = text.lstrip().removeprefix("---").partition("\n---")
    return header, body


def _globs_of(key: str, header: str) -> list[str]:
    """Reads a YAML list, or a string with commas, without importing a YAML parser."""
    value = re.search(rf"(?m)^{key}[ \t]*:(.*(?:\n[ \t-].*)*)", header)
    globs = re.findall(r"(?:\{[^}\n]*\}|[^\s,\[\]\"'{])+", value[1]) if value else []
    return [glob for glob in globs if glob != "-"]
