"""Linking and unlinking, from the plan to the files."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from engram import home
from engram.agent_shell import in_agent_shell, require_person
from engram.approval import scratch
from engram.errors import EngramError, Refused
from engram.git.location import BRANCH, store_at
from engram.hosts import texts
from engram.hosts.catalogue import GUIDANCE_FILE, HOSTS, Host, detect, hosts_of, pieces_to_write, resolve_names
from engram.hosts.files import Checkout, UndoRecord, as_bytes, locate, read, write_all
from engram.hosts.own_guidance import CODEX_BYTES
from engram.hosts.pieces import JsonServer, MarkedText, Options, Piece, TomlServer, identity_in
from engram.hosts.results import LinkChange, Linked, as_text
from engram.hosts.runs import BLIND_IN_SUBFOLDERS
from engram.programs import find_program
from engram.recall.rights import rights_of
from engram.recall.view import Stores
from engram.text import relative_path

# Is shown the changes before they are made, and says whether to make them.
Confirm = Callable[[list[LinkChange]], bool]

_WHY_PUT_BACK = "`take-control --move` took these rules out, and agents get them only while linked. Put them back?"


def link(
    stores: Stores,
    hosts: Sequence[str] = (),
    *,
    identity: str | None = None,
    local: bool = False,
    user: bool = False,
    share: bool = False,
    dry_run: bool = False,
    confirm: Confirm | None = None,
) -> Linked:
    """Sets up these hosts or, given none, those found in the project or on PATH. It upgrades an older link.

    With no `identity`, a linked host keeps its own and any other acts as `agent`. `local` changes no tracked file,
    and `share` has proposals put where they get committed. `user` links every project, in the user's own settings.
    """
    if user:
        if local or share:
            raise Refused("--user links all of your projects, so it goes with neither --local nor --share.")
        return _link_user(stores, _names(hosts), identity, dry_run, confirm)
    workspace = stores.workspace
    if not workspace:
        raise Refused(f"There is no Engram store at or above {stores.folder}. Run `engram init` first.")
    plan = plan_link(
        _top(stores),
        _names(hosts),
        identity=identity,
        store=None if workspace.on_branch else workspace.path,
        local=local,
        share=share,
        state_folder=_state(),
    )
    if not dry_run:
        _check_identities(plan)
    if share:
        how = "shared by `engram sync`" if workspace.on_branch else "committed with their work"
        plan.notes.append(f"Agents' proposals go to the store's inbox/shared/, to be {how}.")
    for actor in dict.fromkeys(plan.identities.values()):
        if not stores.read(partial(rights_of, actor=actor)).proposes:
            plan.notes.append(f"The policy lets `{actor}` propose nothing, so its agents will only recall.")
    linked = _carry_out(plan, dry_run, confirm)
    if linked.written and plan.changes:
        linked.notes.insert(0, what_to_commit(plan.project, [change.path for change in plan.changes], local))
    if linked.written or not (dry_run or linked.changes):
        scratch.end(workspace, "the project was linked")
        signed_by_agent = "" if in_agent_shell() else scratch.take_scratch_notice(workspace)
        if signed_by_agent:
            linked.notes.append(signed_by_agent)
    return linked


def _link_user(
    stores: Stores, hosts: Sequence[str], identity: str | None, dry_run: bool, confirm: Confirm | None
) -> Linked:
    plan = plan_link(Path.home(), hosts, identity=identity, user=True, state_folder=_state())
    if identity and stores.workspace:
        # This refuses a name that the policy at hand does not know.
        stores.read(partial(rights_of, actor=identity))
    if not dry_run:
        _check_identities(plan)
    plan.notes.insert(0, "This holds in every folder. Where there is no store, agents get only your personal memory.")
    return _carry_out(plan, dry_run, confirm)


def _check_identities(plan: LinkPlan) -> None:
    """An identity that reads less is given fewer rules and guards, and a project's goes before the user's."""
    for name, actor in plan.identities.items():
        linked = linked_identity(plan.project, hosts_of(plan.user)[name])
        if (linked or linked_identity(plan.project, hosts_of(user=True)[name])) not in (None, actor):
            require_person("change the identity of a linked host")


def unlink(
    stores: Stores,
    hosts: Sequence[str] = (),
    *,
    user: bool = False,
    dry_run: bool = False,
    confirm: Confirm | None = None,
) -> Linked:
    """Takes out what `link` put in, for these hosts or for all. It works even once the store is gone."""
    if not dry_run:
        require_person("unlink a host, which turns its guards off")
    plan = plan_unlink(Path.home() if user else _top(stores), _names(hosts), user=user, state_folder=_state())
    still_on = [name for name in plan.hosts if not user and is_linked(plan.project, hosts_of(user=True)[name])]
    if still_on:
        names = " ".join(still_on)
        plan.notes.append(f"Your link for all projects still acts here. To end it: engram unlink --user {names}")
    unlinked = _carry_out(plan, dry_run, confirm)
    if user or (unlinked.changes and not (unlinked.written or dry_run)):
        return unlinked
    back = offer_moved_rules(stores, plan.hosts, dry_run=dry_run, confirm=confirm)
    changes, notes = [*unlinked.changes, *back.changes], [*unlinked.notes, *back.notes]
    return Linked(plan.hosts, changes, unlinked.written or back.written, notes)


def offer_moved_rules(stores: Stores, hosts: Sequence[str], *, dry_run: bool, confirm: Confirm | None) -> Linked:
    """Offers to put back what `take-control --move` took out, for these hosts, since Engram will stop serving them."""
    # The planner is slow to import, and `link` does not need it.
    from engram.memory.take_control import plan_rule_restores

    try:
        found = stores.read(plan_rule_restores) if stores.workspace else []
    except EngramError as error:
        return Linked(list(hosts), [], False, [f"No rule that was moved out of a file can be put back: {error}"])
    files, changes = [], []
    for file in found:
        name = relative_path(file.path, _top(stores))
        # A file such as CLAUDE.md is one host's own. AGENTS.md is everyone's.
        owners = {host for host in HOSTS if host in name.lower()}
        if not owners or not owners.isdisjoint(hosts):
            files.append(file)
            changes.append(LinkChange(name, file.old.encode(), file.new.encode(), _WHY_PUT_BACK))
    if dry_run or not changes:
        return Linked(list(hosts), changes, False, [])
    if confirm and not confirm(changes):
        note = "The rules that were moved stay in memory only. To put them back in their files, run this again."
        return Linked(list(hosts), [], False, [note])
    return Linked(list(hosts), changes, True, [file.write() for file in files])


def _top(stores: Stores) -> Path:
    """Returns where the hosts are started: the store's project, unless this folder lies outside it."""
    folder = Path(stores.folder).resolve()
    if stores.workspace and folder.is_relative_to(stores.workspace.project):
        return Path(stores.workspace.project)
    return Path(store_at(str(folder)).worktree or folder)


def _names(hosts: Sequence[str]) -> Sequence[str]:
    return [hosts] if isinstance(hosts, str) else hosts


def _state() -> Path:
    return Path(home.data_path())


def _carry_out(plan: LinkPlan, dry_run: bool, confirm: Confirm | None) -> Linked:
    changes = plan.all_changes
    written = bool(changes) and not dry_run and (confirm is None or confirm(changes))
    if written:
        apply(plan)
    return Linked(plan.hosts, changes, written, plan.notes)


# The changes that link a project to agent hosts, or unlink it. Planning writes nothing; `apply` writes a plan.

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
    # Whether the files are the user's own, for all projects. Their paths are then absolute.
    user: bool = False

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
    user: bool = False,
    share: bool = False,
    state_folder: Path,
) -> LinkPlan:
    """Plans to link these hosts or, given none, those found in the project or on PATH.

    With no `identity`, a host that is linked keeps its own. `store` is None for a store on its own branch.
    """
    project = project.resolve()
    undo, known = UndoRecord.load(state_folder, project), hosts_of(user)
    plan = LinkPlan(project, resolve_names(hosts) or detect(project), undo, [], [], {}, user=user)
    if not plan.hosts:
        plan.hosts = ["claude"]
        plan.notes.append(
            "No agent host was found here or on PATH, so this sets up Claude Code. "
            f"To choose, name any of: {', '.join(HOSTS)}."
        )
    options: dict[str, Options] = {}
    pieces: list[Piece] = []
    for name in plan.hosts:
        plan.identities[name] = _choose_identity(project, known[name], identity)
        of_host = pieces_to_write(known[name], project, local)
        is_taken = _note_foreign_servers(plan, of_host)
        for piece in of_host:
            options.setdefault(piece.path, Options(plan.identities[name], share, user, grants=not is_taken))
        pieces += of_host
    if not local and not user:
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
    elif not user:
        # The link that everyone gets takes the place of a local one.
        personal = [piece for name in plan.hosts for piece in HOSTS[name].local.values()]
        _take_out(plan, _by_file(project, personal, skipped=[]))
        plan.exclude = checkout.exclude((), drop=[*files, *_deleted(plan)])
    plan.notes += next_steps(project, plan.hosts, local, user)
    return plan


def plan_unlink(project: Path, hosts: Sequence[str], *, user: bool = False, state_folder: Path) -> LinkPlan:
    """Plans to unlink these hosts or, given none, all. What another linked host uses stays."""
    project = project.resolve()
    plan = LinkPlan(project, resolve_names(hosts) or list(HOSTS), UndoRecord.load(state_folder, project), [], [], {})
    known = hosts_of(user)
    files = _by_file(project, _pieces_of(plan.hosts, user), plan.notes)
    staying = [name for name in HOSTS if name not in plan.hosts and is_linked(project, known[name], ignoring=files)]
    if staying:
        for path in _by_file(project, _pieces_of(staying, user), skipped=[]):
            files.pop(path, None)
        plan.notes.append(f"Still linked: {', '.join(staying)}. The files that they share stay as they are.")
    _take_out(plan, files)
    if not user:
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


def _choose_identity(project: Path, host: Host, given: str | None) -> str:
    identity = given
    if identity is None:
        identity = linked_identity(project, host) or "agent"
    if not _IDENTITY.fullmatch(identity):
        raise Refused(f"{identity!r} cannot be an identity. Use up to 64 letters, digits, `.`, `_` and `-`.")
    return identity


def _note_foreign_servers(plan: LinkPlan, pieces: list[Piece]) -> bool:
    """Tells whether another product has the server's name in one of these files, and says so in the plan."""
    is_taken = False
    for piece in pieces:
        if not isinstance(piece, JsonServer | TomlServer):
            continue
        path = locate(plan.project, piece.path)
        if piece.is_foreign(as_text(read(plan.project, path), path) or ""):
            is_taken = True
            note = (
                f"{path} already has a server named `engram`, which may be another product's, so it was left alone. "
                "The hooks do without it. For Engram's tools, rename or remove it, then link again."
            )
            if note not in plan.notes:
                plan.notes.append(note)
    return is_taken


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
        plan.notes.append(about_tracked_file(path, options.identity))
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


def _pieces_of(names: list[str], user: bool) -> list[Piece]:
    pieces: list[Piece] = []
    for name in names:
        pieces += hosts_of(user)[name].pieces
    return pieces if user else [*pieces, _guidance_block("")]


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


# What a person should know or do after linking.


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
        server = f"engram mcp --identity {identity} --allow-propose --brief"
        return f"{note} For Claude Code's tools, run: claude mcp add --scope local engram -- {server}"
    return f"{note} To add it, link without --local."


def next_steps(project: Path, names: list[str], local: bool, user: bool) -> list[str]:
    known = hosts_of(user)
    notes = [f"{HOSTS[name].title}: {known[name].next_step}" for name in names]
    if not find_program("engram"):
        notes.append("`engram` is not on PATH, where the hosts look for it. Install it with pipx or uv tool.")
    for name in names:
        for path in known[name].rejects_bom:
            if (read(project, path) or b"").startswith(codecs.BOM_UTF8):
                notes.append(f"{HOSTS[name].title} cannot load {path} until you save it without its BOM.")
    if user:
        return notes
    for name in names:
        is_found_anywhere = (local and name == "claude") or is_linked(project, hosts_of(user=True)[name])
        if name in BLIND_IN_SUBFOLDERS and not is_found_anywhere:
            notes.append(
                f"Started in a subfolder, {HOSTS[name].title} runs none of these hooks, so no guard acts. "
                f"To cover every folder, also run `engram link --user {name}`."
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


# What an earlier `link` left in a project.


def read_if_ours(project: Path, path: str) -> bytes | None:
    """Reads a file only if it mentions Engram. Any other must not stop an unlink, even if it is broken."""
    data = read(project, path) if (project / path).is_file() else None
    return data if data and b"engram" in data else None


def is_linked(project: Path, host: Host, ignoring: Collection[str] = ()) -> bool:
    """Tells whether one of the host's own settings runs Engram, leaving out the files in `ignoring`."""
    for piece in host.own_pieces:
        try:
            path = locate(project, piece.path)
        except Refused:
            continue
        try:
            text = None if path in ignoring else as_text(read_if_ours(project, path), path)
            if text and piece.remove(text) != text:
                return True
        except Refused:
            # It may be linked, and a shared file is easier to remove later than to miss.
            return True
    return False


def commands_in(project: Path, pieces: Iterable[Piece]) -> list[list[str]]:
    """Returns the commands by which these pieces run Engram. A file that cannot be read has none."""
    commands = []
    for piece in pieces:
        try:
            text = as_text(read_if_ours(project, locate(project, piece.path)), piece.path)
            commands += piece.commands(text or "")
        except Refused:
            continue
    return commands


def linked_identity(project: Path, host: Host) -> str | None:
    for words in commands_in(project, host.own_pieces):
        identity = identity_in(words)
        if identity:
            return identity
    return None
