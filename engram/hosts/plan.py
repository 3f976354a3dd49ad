"""Link a project to agent hosts, and unlink it. Planning writes nothing; `apply` writes a plan."""

from __future__ import annotations

import codecs
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from engram.errors import Refused
from engram.hosts import texts
from engram.hosts.catalogue import HOSTS, detect, resolve_names, settings_to_write
from engram.hosts.files import Change, as_bytes, as_text, locate, read, write_all
from engram.hosts.pieces import BEGIN, Block, Piece
from engram.hosts.undo import UndoRecord

__all__ = ["HOSTS", "Change", "LinkPlan", "apply", "plan_link", "plan_unlink"]

_GUIDANCE_FILE = "AGENTS.md"
_CODEX_GUIDANCE_BYTES = 32 * 1024
# An identity goes into hook commands, which a different shell runs on each system, so it must need no quotes.
_IDENTITY = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


@dataclass(frozen=True)
class LinkPlan:
    project: Path
    hosts: list[str]
    changes: list[Change]
    notes: list[str]
    _undo: UndoRecord = field(repr=False)


def plan_link(
    project: Path,
    hosts: Sequence[str],
    *,
    identity: str = "agent",
    store: str = ".agents/.engram",
    state_folder: Path,
) -> LinkPlan:
    """Plan to link these hosts or, given none, those found in the project or on PATH."""
    project = project.resolve()
    if not _IDENTITY.fullmatch(identity):
        raise Refused(f"{identity!r} cannot be an identity. Use up to 64 letters, digits, `.`, `_` and `-`.")
    names, notes = resolve_names(hosts) or detect(project), []
    if not names:
        names = ["claude"]
        notes.append(
            "No agent host was found here or on PATH, so this sets up Claude Code and AGENTS.md. "
            f"To choose, name any of: {', '.join(HOSTS)}."
        )
    pieces: list[Piece] = []
    for name in names:
        pieces += [*settings_to_write(HOSTS[name], project), HOSTS[name].command]
    pieces.append(Block(_GUIDANCE_FILE, texts.guidance(_relative_store(project, store))))

    undo, changes = UndoRecord.load(state_folder, project), []
    for path, pieces_here in _by_file(project, pieces).items():
        before = read(project, path)
        text = as_text(before, path)
        for piece in pieces_here:
            text = piece.add(text, identity)
            if isinstance(piece, Block) and BEGIN not in text:
                notes.append(f"{path} is your own, so it stays as it is. Remove it to get Engram's.")
        if (after := as_bytes(text, like=before)) != before:
            changes.append(Change(path, before, after))
            undo.remember_folders(project, path)
            if _without(pieces_here, path, before) == before:
                undo.remember_file(path, before, _without(pieces_here, path, after))
    return LinkPlan(project, names, changes, notes + _next_steps(project, names), undo)


def plan_unlink(project: Path, hosts: Sequence[str], *, state_folder: Path) -> LinkPlan:
    """Plan to unlink these hosts or, given none, all. What another linked host uses stays."""
    project = project.resolve()
    names = resolve_names(hosts) or list(HOSTS)
    notes: list[str] = []
    pieces = [piece for name in names for piece in _all_pieces(name)]
    files = _by_file(project, [*pieces, Block(_GUIDANCE_FILE, "")], notes)
    staying = [name for name in HOSTS if name not in names and _is_linked(project, name, ignoring=files)]
    shared = {}
    if staying:
        pieces = [piece for name in staying for piece in _all_pieces(name)]
        shared = _by_file(project, [*pieces, Block(_GUIDANCE_FILE, "")], [])
        notes.append(f"Still linked: {', '.join(staying)}. Shared files, such as AGENTS.md, stay as they are.")

    undo, changes = UndoRecord.load(state_folder, project), []
    for path, pieces_here in files.items():
        if path not in shared and (before := _read_if_ours(project, path)):
            leftover = _without(pieces_here, path, before)
            if leftover != before:
                changes.append(Change(path, before, undo.restore(path, leftover)))
    return LinkPlan(project, names, changes, notes, undo)


def apply(plan: LinkPlan) -> None:
    """Write the whole plan, or nothing if a file is no longer as the plan showed it."""
    for change in plan.changes:
        if locate(plan.project, change.path) != change.path or read(plan.project, change.path) != change.before:
            raise Refused(f"{change.path} has changed since the preview. Nothing was written. Try again.")
    if plan.changes:
        plan._undo.save()
        write_all(plan.project, plan.changes, keep_folders=plan._undo.folders)


def _relative_store(project: Path, store: str) -> str:
    folder = (project / store.replace("\\", "/")).resolve() if store.isprintable() else None
    if not folder or "`" in store or not folder.is_relative_to(project):
        raise Refused(
            f"AGENTS.md cannot name the store {store!r}: it needs a plain path inside the project. "
            "Run `engram link` in the repository that holds the store."
        )
    return folder.relative_to(project).as_posix()


def _all_pieces(name: str) -> list[Piece]:
    return [*HOSTS[name].settings, HOSTS[name].command]


def _by_file(project: Path, pieces: Iterable[Piece], skipped: list[str] | None = None) -> dict[str, list[Piece]]:
    """Group by real file. One outside the project is refused, or noted in `skipped` if that is given."""
    files: dict[str, list[Piece]] = {}
    for piece in pieces:
        try:
            files.setdefault(locate(project, piece.path), []).append(piece)
        except Refused as refusal:
            if skipped is None:
                raise
            if str(refusal) not in skipped:
                skipped.append(str(refusal))
    return files


def _read_if_ours(project: Path, path: str) -> bytes | None:
    """A file that never mentions Engram must not stop an unlink, even if it is broken."""
    data = read(project, path) if (project / path).is_file() else None
    return data if data and b"engram" in data else None


def _without(pieces: Iterable[Piece], path: str, data: bytes | None) -> bytes | None:
    text = as_text(data, path)
    for piece in pieces:
        text = piece.remove(text) if text else text
    return as_bytes(text, like=data)


def _is_linked(project: Path, name: str, ignoring: Iterable[str] = ()) -> bool:
    for path, pieces in _by_file(project, HOSTS[name].settings, []).items():
        try:
            data = None if path in ignoring else _read_if_ours(project, path)
            if _without(pieces, path, data) != data:
                return True
        except Refused:
            return True  # it may be linked, and a shared file is easier to remove later than to miss
    return False


def _next_steps(project: Path, names: list[str]) -> list[str]:
    notes = [f"{HOSTS[name].title}: {HOSTS[name].next_step}" for name in names]
    if not shutil.which("engram"):
        notes.append("`engram` is not on PATH, where the hosts look for it. Install it with pipx or uv tool.")
    for name in names:
        for path in HOSTS[name].rejects_bom:
            if (read(project, path) or b"").startswith(codecs.BOM_UTF8):
                notes.append(f"{HOSTS[name].title} cannot load {path} until you save it without its BOM.")
    for name in ("cursor", "vscode"):
        pair = {"claude", name}
        if pair & set(names) and all(host in names or _is_linked(project, host) for host in pair):
            notes.append(
                f"{HOSTS[name].title} can also load the hooks in .claude/settings.json. "
                "If memory shows up twice, turn that off in its settings."
            )
    guidance = project / _GUIDANCE_FILE
    if "opencode" in names and not guidance.exists() and (project / "CLAUDE.md").exists():
        notes.append(
            "OpenCode reads CLAUDE.md only where there is no AGENTS.md. "
            "To keep using it, list it under `instructions` in opencode.json."
        )
    if "codex" in names and (project / "AGENTS.override.md").exists():
        notes.append("Codex reads AGENTS.override.md in place of AGENTS.md. Copy Engram's block there.")
    if "codex" in names and guidance.exists() and guidance.stat().st_size > _CODEX_GUIDANCE_BYTES:
        notes.append("Codex reads only the first 32 KB of AGENTS.md. Keep Engram's block near the top.")
    return notes
