"""What a person should know or do after linking."""

from __future__ import annotations

import codecs
import os
from collections.abc import Sequence
from pathlib import Path

from engram.capture.host_folders import gemini_home
from engram.hosts.catalogue import GUIDANCE_FILE, HOSTS
from engram.hosts.checkout import Checkout
from engram.hosts.files import read
from engram.hosts.guidance_sources import CODEX_BYTES
from engram.hosts.installed import is_linked
from engram.programs import find_program


def what_to_commit(project: Path, paths: Sequence[str], local: bool) -> str:
    if local:
        return "No tracked file was changed, and git ignores the files that were made, so this links only you."
    ignored = Checkout(project).ignored(paths)
    if not ignored:
        return "Commit the files to link your team too."
    if len(ignored) == len(paths):
        return "Git ignores these files, so this links only you. Each teammate runs `engram link` too."
    return (
        f"Git ignores {', '.join(ignored)}, so a commit would link your team only in part. "
        "Commit the rest, and have each teammate run `engram link`, or stop ignoring them."
    )


def about_tracked_file(path: str, identity: str) -> str:
    """Says what a local link lacks, since the host has no personal counterpart of this file."""
    note = f"{path} is tracked, so --local leaves it alone, and what Engram would add there is missing."
    if path == ".mcp.json":
        server = f"engram mcp --identity {identity} --allow-propose"
        return f"{note} For Claude Code's tools, run: claude mcp add --scope local engram -- {server}"
    return f"{note} To add it, link without --local."


def next_steps(project: Path, names: list[str], local: bool) -> list[str]:
    notes = [f"{HOSTS[name].title}: {HOSTS[name].next_step}" for name in names]
    if not find_program("engram"):
        notes.append("`engram` is not on PATH, where the hosts look for it. Install it with pipx or uv tool.")
    for name in names:
        for path in HOSTS[name].rejects_bom:
            if (read(project, path) or b"").startswith(codecs.BOM_UTF8):
                notes.append(f"{HOSTS[name].title} cannot load {path} until you save it without its BOM.")
    for name in ("cursor", "vscode"):
        pair = {"claude", name}
        if pair & set(names) and all(host in names or is_linked(project, host) for host in pair):
            notes.append(
                f"{HOSTS[name].title} can also load the hooks in .claude/settings.json. "
                "If memory shows up twice, turn that off in its settings."
            )
    personal = Path(gemini_home(), "settings.json")
    if "gemini" in names and os.path.isfile(personal) and b'"allowed"' in (read(project, str(personal)) or b""):
        notes.append(
            f"In this project, Gemini CLI takes `tools.allowed` from .gemini/settings.json in place of {personal}. "
            "To keep your own grants everywhere, make them rules of its policy engine."
        )
    return notes if local else notes + _about_guidance(project, names)


def _about_guidance(project: Path, names: list[str]) -> list[str]:
    notes = []
    guidance = project / GUIDANCE_FILE
    if "opencode" in names and not guidance.exists() and (project / "CLAUDE.md").exists():
        notes.append(
            "OpenCode reads CLAUDE.md only where there is no AGENTS.md. "
            "To keep using it, list it under `instructions` in opencode.json."
        )
    if "codex" in names and (project / "AGENTS.override.md").exists():
        notes.append("Codex reads AGENTS.override.md in place of AGENTS.md. Copy Engram's block there.")
    if "codex" in names and guidance.exists() and guidance.stat().st_size > CODEX_BYTES:
        notes.append("Codex reads only the first 32 KB of AGENTS.md. Keep Engram's block near the top.")
    return notes
