"""Where hosts look for guidance, and whose guidance a file is: the team's, or one person's."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dulwich.ignore import IgnoreFilter, IgnoreFilterManager

from engram import limits
from engram.errors import Refused
from engram.formats.globs import covered
from engram.formats.memory_keys import is_project_path
from engram.git.location import is_checkout, store_at
from engram.git.repository import Git
from engram.home import claude_home, claude_project_name, codex_home, gemini_home
from engram.text import read_text

_NAMES = (
    # A tool's own folder holds guidance for the folder above it.
    r"(?:\.(?:claude|gemini|codex|cursor|opencode|qwen|junie|agents?|ai)/)?"
    r"(?:AGENTS?|AGENTS\.override|CLAUDE|CLAUDE\.local|GEMINI|QWEN)\.md",
    r"\.ruler/(?!skills/|agents/).+\.md",
    r"\.(?:cursor|cline|windsurf|roo)rules",
    r"\.cursor/rules/.+\.mdc",
    r"\.(?:claude|windsurf|continue|amazonq|augment|kilocode|trae|agents?)/rules/.+\.md",
    r"(?:\.clinerules|\.cline/rules|\.roo/rules)/(?!workflows/|hooks/|skills/).+\.(?:md|txt)",
    r"\.github/copilot-instructions\.md",
    r"\.github/instructions/.+\.instructions\.md",
    r"\.kiro/steering/.+\.md",
    r"\.junie/guidelines\.md",
)
# Matched against a path within the project. `folder` is the part of the project that the file governs.
_GUIDANCE = re.compile(rf"(?P<folder>(?:[^/]+/)*?)(?:{'|'.join(_NAMES)})")
_IN_ANY_CASE = re.compile(_GUIDANCE.pattern, re.IGNORECASE)
_UNREAD_RULE = re.compile(r"(?:^|/)(?:\.cursor/rules|\.github/instructions|\.roo/rules-[^/]+|\.clinerules)/.+\.md$")
_HOST_FOLDER = re.compile(
    r"(?:^|/)\.(?:claude|gemini|cursor|cline|clinerules|windsurf|continue|amazonq|augment|kilocode|trae|agents?"
    r"|roo|github|kiro|junie|ruler)/(?:(?:rules|instructions|steering)/.*)?$"
)
_OTHER_PEOPLES_FOLDERS = {".git", ".engram", "node_modules", ".venv", "site-packages", "vendor"}
_RULER_SOURCE = re.compile(r"(?m)^<!-- Source: (\.ruler/\S+) -->")
_SAMPLE_FOLDERS = {"fixtures", "__fixtures__", "testdata"}


class GuidanceFile(NamedTuple):
    path: Path
    # How previews and evidence name it. It is never an absolute path.
    name: str
    # The real file's path within the project, which a memory can follow. It is empty for a file elsewhere.
    followed_as: str
    # Empty for the team's guidance, and otherwise `private` or `global`.
    scope: str
    # The folder that it governs, with its closing slash. It is empty for the whole project.
    folder: str = ""
    is_auto_memory: bool = False


class GuidancePaths(NamedTuple):
    paths: list[Path]
    # One for each file that looks like guidance and is not taken.
    notices: list[str]


def find_guidance(project: Path) -> GuidancePaths:
    """Finds the project's guidance files, outermost first, and then Claude Code's auto memory of it."""
    globs, notices = _configured_globs(project)
    found = []
    for name in _files_in(project, notices):
        is_guidance = _IN_ANY_CASE.fullmatch(name) or (globs and covered(globs, [name]))
        reason = _reason_to_pass_over(name, bool(is_guidance))
        if is_guidance and not reason and _is_written_by_ruler(project / name):
            reason = "Ruler writes it from the files in .ruler"
        if reason:
            notices.append(f"Passed over {name}: {reason}. To take it, name it.")
        elif is_guidance:
            found.append(project / name)
    found.sort(key=lambda path: (len(path.parts), path.as_posix()))
    found += _auto_memory(project)

    # CLAUDE.md is often a link to AGENTS.md: the real file stands for both.
    chosen: dict[Path, Path] = {}
    for path in sorted(filter(os.path.isfile, found), key=Path.is_symlink):
        chosen.setdefault(path.resolve(), path)
    for path in _beyond(project):
        if os.path.isfile(path) and path.resolve() not in chosen:
            notices.append(f"Passed over {path}: it is not about this project alone. To take it, name it.")
    kept = set(chosen.values())
    return GuidancePaths([path for path in found if path in kept], notices)


def locate(path: Path, project: Path) -> GuidanceFile:
    """Works out whose guidance a file is, and which part of the project it governs."""
    if path.parent.resolve().is_relative_to(Path(claude_home()).resolve() / "projects"):
        # The folders above auto memory spell out the project's absolute path.
        return GuidanceFile(path, f"claude auto memory {path.name}", "", "private", is_auto_memory=True)
    real = Path(os.path.realpath(path))
    within, really_within = _within(path.parent.resolve() / path.name, project), _within(real, project)
    # A link that leaves the project shows something that the team was never given.
    leaves = bool(within and not really_within)
    scope = ""
    if leaves or _is_personal(path, project) or _is_personal(real, project):
        scope = "private" if within else "global"
    # A file that is reached through a linked folder governs the place where the link is.
    reached_as = os.path.relpath(path, project).replace(os.sep, "/") if within else ""
    known = None if reached_as.startswith("../") else _IN_ANY_CASE.fullmatch(reached_as)
    known = known or _IN_ANY_CASE.fullmatch(within)
    followed_as = really_within if is_project_path(really_within) else ""
    return GuidanceFile(path, within or path.name, followed_as, scope, known["folder"] if known else "")


def _within(path: Path, project: Path) -> str:
    """Returns a resolved path as the project spells it, or "" if it is elsewhere."""
    root = project.resolve()
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else ""


def _is_personal(path: Path, project: Path) -> bool:
    if "claude.local.md" in path.name.lower():
        return True
    folder = path.parent.resolve()
    for home in (claude_home(), Path.home() / ".claude", codex_home(), gemini_home()):
        # A project may itself be kept there, as Codex's worktrees are.
        if folder.is_relative_to(Path(home).resolve()) and Path(home).resolve() not in project.resolve().parents:
            return True
    # What git ignores and does not track was never given to the team.
    return folder.is_dir() and Git(str(folder)).attempt("check-ignore", "-q", "--", f"./{path.name}").returncode == 0


def _auto_memory(project: Path) -> list[Path]:
    """Lists Claude Code's notes, which all worktrees of a repository share under the name of the main one."""
    folders = [project.resolve()]
    here = store_at(str(folders[0]))
    if here.common_dir and os.path.basename(here.common_dir) == ".git":
        folders.append(Path(os.path.dirname(here.common_dir), here.prefix))
    names = dict.fromkeys(map(claude_project_name, folders))
    return [path for name in names for path in sorted(Path(claude_home(), "projects", name, "memory").glob("*.md"))]


def _is_written_by_ruler(path: Path) -> bool:
    with suppress(Refused):
        source = _RULER_SOURCE.search(read_text(path, limits.NOTE_BYTES)[:500]) if os.path.isfile(path) else None
        return bool(source and any(os.path.isfile(folder / source[1]) for folder in path.parents))
    return False


def _files_in(project: Path, notices: list[str]) -> list[str]:
    """Lists the project's files. A host's own folder is entered even if git ignores it, since the host reads it."""
    excludes = project / ".git" / "info" / "exclude"
    filters = [IgnoreFilter.from_path(excludes)] if excludes.is_file() else []
    ignored = IgnoreFilterManager(str(project), filters, ignorecase=False)
    found = []
    for parent, folders, files in os.walk(project, followlinks=True):
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(project).parts)
        for name in list(folders):
            is_foreign = name in _OTHER_PEOPLES_FOLDERS or is_checkout(os.path.join(parent, name))
            folder = f"{prefix}{name}/"
            if is_foreign or (not _HOST_FOLDER.search(folder) and ignored.is_ignored(folder)):
                folders.remove(name)
                continue
            if os.path.islink(project / folder) and not _enters_link(project, folder, notices):
                folders.remove(name)
        folders.sort()
        found += [prefix + name for name in sorted(files)]
    return found


def _enters_link(project: Path, folder: str, notices: list[str]) -> bool:
    """Says whether to read a linked folder: one that stands for a host's own, and stays in the project."""
    if not _HOST_FOLDER.search(folder):
        return False
    target = (project / folder).resolve()
    if not target.is_relative_to(project.resolve()):
        notices.append(f"Passed over {folder}: it links to a folder outside the project. To take its files, name them.")
        return False
    # A link to a folder on the way here would be walked for ever.
    return not any((project / above).resolve().is_relative_to(target) for above in Path(folder).parents)


def _reason_to_pass_over(name: str, is_guidance: bool) -> str:
    if not is_guidance:
        return "its host does not load it by itself" if _UNREAD_RULE.search(name) else ""
    if _SAMPLE_FOLDERS.intersection(name.split("/")):
        return "it is a sample for tests"
    # At the top, claude.md is meant as guidance, and works on macOS and Windows. docs/gemini.md is a page about Gemini.
    known = _IN_ANY_CASE.fullmatch(name)
    if known and known["folder"] and not _GUIDANCE.fullmatch(name):
        return "hosts look for that name in other letter case"
    return ""


def _configured_globs(project: Path) -> tuple[list[str], list[str]]:
    """Returns the globs of the files that hosts' settings add, and a notice for what cannot be followed."""
    globs, notices = [], []
    for name, keys, prefix in (
        ("opencode.json", ["instructions"], ""),
        ("opencode.jsonc", ["instructions"], ""),
        (".gemini/settings.json", ["context", "fileName"], "**/"),
    ):
        try:
            entries = _setting(project / name, keys)
        except (Refused, ValueError, RecursionError):
            notices.append(f"Passed over `{'.'.join(keys)}` in {name}, which is not plain JSON. Name its files.")
            continue
        for entry in entries:
            if is_project_path(entry.removeprefix("./")):
                globs.append(prefix + entry.removeprefix("./"))
            else:
                notices.append(f"Passed over {entry}, which {name} names: it is outside the project.")
    return globs, notices


def _setting(path: Path, keys: list[str]) -> list[str]:
    text = read_text(path, limits.HOST_FILE_BYTES) if os.path.isfile(path) else ""
    if f'"{keys[-1]}"' not in text:
        return []
    value: Any = json.loads(text)
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return [entry for entry in (value if isinstance(value, list) else [value]) if isinstance(entry, str)]


def _beyond(project: Path) -> list[Path]:
    """Lists the files outside the project that hosts load in it."""
    personal = [Path(claude_home(), "CLAUDE.md"), Path(codex_home(), "AGENTS.md"), Path(gemini_home(), "GEMINI.md")]
    personal += sorted(Path(claude_home(), "rules").glob("*.md"))
    return personal + [folder / "CLAUDE.md" for folder in project.resolve().parents]
