"""The changes that link a project to agent hosts, or unlink it. Planning writes nothing; `apply` writes a plan."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from engram.errors import Refused
from engram.git.location import BRANCH
from engram.hosts import advice, texts
from engram.hosts.catalogue import GUIDANCE_FILE, HOSTS, detect, pieces_to_write, resolve_names
from engram.hosts.checkout import Checkout
from engram.hosts.commands import Options
from engram.hosts.files import LinkChange, as_bytes, as_text, locate, read, write_all
from engram.hosts.installed import is_linked, linked_identity, read_if_ours
from engram.hosts.pieces import MarkedText, Piece
from engram.hosts.undo import UndoRecord

# An identity goes into hook commands, which a different shell runs on each system, so it must need no quotes.
_IDENTITY = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


@dataclass
class LinkPlan:
    project: Path
    hosts: list[str]
    undo: UndoRecord
    changes: list[LinkChange]
    notes: list[str]
    # Whom each host's agents act as.
    identities: dict[str, str]
    # A change to git's info/exclude, which is not one of the project's files.
    exclude: LinkChange | None = None

    @property
    def all_changes(self) -> list[LinkChange]:
        return [*self.changes, self.exclude] if self.exclude else self.changes


def plan_link(
    project: Path,
    hosts: Sequence[str],
    *,
    identity: str | None = None,
    store: str | None = ".agents/.engram",
    local: bool = False,
    share: bool = False,
    state_folder: Path,
) -> LinkPlan:
    """Plans to link these hosts or, given none, those found in the project or on PATH.

    With no `identity`, a host that is linked keeps its own. `store` is None for a store on its own branch.
    """
    project = project.resolve()
    plan = LinkPlan(
        project, resolve_names(hosts) or detect(project), UndoRecord.load(state_folder, project), [], [], {}
    )
    if not plan.hosts:
        plan.hosts = ["claude"]
        plan.notes.append(
            "No agent host was found here or on PATH, so this sets up Claude Code. "
            f"To choose, name any of: {', '.join(HOSTS)}."
        )
    options: dict[str, Options] = {}
    pieces: list[Piece] = []
    for name in plan.hosts:
        plan.identities[name] = _choose_identity(project, name, identity)
        for piece in pieces_to_write(HOSTS[name], project, local):
            options.setdefault(piece.path, Options(plan.identities[name], share))
            pieces.append(piece)
    if not local:
        where = texts.on_branch(BRANCH) if store is None else texts.in_folder(_relative_store(project, store))
        options[GUIDANCE_FILE] = Options(plan.identities[plan.hosts[0]], share)
        pieces.append(_guidance_block(texts.guidance(where)))

    checkout = Checkout(project)
    files = _by_file(project, pieces)
    tracked = checkout.tracked(files) if local else set()
    for path, pieces_here in files.items():
        _add(plan, path, pieces_here, options[pieces_here[0].path], leave_alone=path in tracked)
    if local:
        plan.exclude = checkout.exclude([change.path for change in plan.changes if change.before is None], drop=())
    else:
        # The link that everyone gets takes the place of a local one.
        personal = [piece for name in plan.hosts for piece in HOSTS[name].local.values()]
        _take_out(plan, _by_file(project, personal, skipped=[]))
        plan.exclude = checkout.exclude((), drop=[*files, *_deleted(plan)])
    plan.notes += advice.next_steps(project, plan.hosts, local)
    return plan


def plan_unlink(project: Path, hosts: Sequence[str], *, state_folder: Path) -> LinkPlan:
    """Plans to unlink these hosts or, given none, all. What another linked host uses stays."""
    project = project.resolve()
    plan = LinkPlan(project, resolve_names(hosts) or list(HOSTS), UndoRecord.load(state_folder, project), [], [], {})
    files = _by_file(project, _pieces_of(plan.hosts), plan.notes)
    staying = [name for name in HOSTS if name not in plan.hosts and is_linked(project, name, ignoring=files)]
    if staying:
        for path in _by_file(project, _pieces_of(staying), skipped=[]):
            files.pop(path, None)
        plan.notes.append(f"Still linked: {', '.join(staying)}. Shared files, such as AGENTS.md, stay as they are.")
    _take_out(plan, files)
    plan.exclude = Checkout(project).exclude((), drop=_deleted(plan))
    return plan


def apply(plan: LinkPlan) -> None:
    """Writes the whole plan, or nothing if a file is no longer as the plan showed it."""
    for change in plan.all_changes:
        has_moved = change is not plan.exclude and locate(plan.project, change.path) != change.path
        if has_moved or read(plan.project, change.path) != change.before:
            raise Refused(f"{change.path} has changed since the preview. Nothing was written. Try again.")
    if plan.all_changes:
        plan.undo.save()
        write_all(plan.project, plan.all_changes, keep_folders=plan.undo.folders)


def _choose_identity(project: Path, name: str, given: str | None) -> str:
    identity = given
    if identity is None:
        identity = linked_identity(project, name) or "agent"
    if not _IDENTITY.fullmatch(identity):
        raise Refused(f"{identity!r} cannot be an identity. Use up to 64 letters, digits, `.`, `_` and `-`.")
    return identity


def _add(plan: LinkPlan, path: str, pieces: list[Piece], options: Options, leave_alone: bool) -> None:
    before = read(plan.project, path)
    text = as_text(before, path)
    for piece in pieces:
        text = piece.add(text, options)
        if isinstance(piece, MarkedText) and piece.is_users_own(text):
            plan.notes.append(f"{path} is your own, so it stays as it is. Remove it to get Engram's.")
    after = as_bytes(text, like=before)
    if after == before:
        return
    if leave_alone:
        plan.notes.append(advice.about_tracked_file(path, options.identity))
        return
    plan.changes.append(LinkChange(path, before, after))
    plan.undo.remember_folders(plan.project, path)
    if _without(pieces, path, before) == before:
        plan.undo.remember_file(path, before, _without(pieces, path, after))


def _take_out(plan: LinkPlan, files: dict[str, list[Piece]]) -> None:
    for path, pieces in files.items():
        before = read_if_ours(plan.project, path)
        leftover = _without(pieces, path, before)
        if leftover != before:
            plan.changes.append(LinkChange(path, before, plan.undo.restore(path, leftover)))


def _deleted(plan: LinkPlan) -> list[str]:
    return [change.path for change in plan.changes if change.after is None]


def _guidance_block(body: str) -> MarkedText:
    return MarkedText(GUIDANCE_FILE, body, texts.GUIDANCE_HEAD, whole_file=False)


def _pieces_of(names: list[str]) -> list[Piece]:
    pieces: list[Piece] = []
    for name in names:
        pieces += HOSTS[name].pieces
    return [*pieces, _guidance_block("")]


def _relative_store(project: Path, store: str) -> str:
    folder = (project / store.replace("\\", "/")).resolve() if store.isprintable() else None
    if not folder or "`" in store or not folder.is_relative_to(project):
        raise Refused(
            f"AGENTS.md cannot name the store {store!r}: it needs a plain path inside the project. "
            "Run `engram link` in the repository that holds the store."
        )
    return folder.relative_to(project).as_posix()


def _by_file(project: Path, pieces: Iterable[Piece], skipped: list[str] | None = None) -> dict[str, list[Piece]]:
    """Groups pieces by real file. One outside the project is refused, or noted in `skipped` if that is given."""
    files: dict[str, list[Piece]] = {}
    for piece in pieces:
        try:
            pieces_here = files.setdefault(locate(project, piece.path), [])
        except Refused as refusal:
            if skipped is None:
                raise
            if str(refusal) not in skipped:
                skipped.append(str(refusal))
        else:
            if piece not in pieces_here:
                pieces_here.append(piece)
    return files


def _without(pieces: Iterable[Piece], path: str, data: bytes | None) -> bytes | None:
    text = as_text(data, path)
    for piece in pieces:
        if text:
            text = piece.remove(text)
    return as_bytes(text, like=data)
