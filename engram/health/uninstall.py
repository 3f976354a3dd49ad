"""`uninstall`: taking out all that Engram put in a clone, but memory, what waits for review, and keys."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from engram import home
from engram.agent_shell import require_person
from engram.errors import EngramError
from engram.git import keys
from engram.git.location import (
    BRANCH,
    STORE_FOLDER,
    USUAL_PREFIX,
    Store,
    branch_store,
    exists,
    personal_store,
    shown_path,
    store_at,
)
from engram.git.repository import Git
from engram.git.tree import checkouts, inbox_of
from engram.health.results import Uninstalled
from engram.hosts import link
from engram.hosts.catalogue import HOSTS, hosts_of
from engram.hosts.runs import log_path
from engram.memory.forget import cache_files
from engram.memory.learn import permissions_folder
from engram.recall.view import Stores
from engram.teams import ci
from engram.text import count, path_key


def uninstall(
    stores: Stores,
    *,
    force: bool = False,
    dry_run: bool = False,
    confirm: Callable[[Uninstalled], bool] | None = None,
    confirm_rules: link.Confirm | None = None,
) -> Uninstalled:
    """Takes Engram's links, git hook, git settings and caches out of this clone and its worktrees.

    Without `force`, it only says what it would do, unless `confirm` is shown that and agrees. Rules that were moved out
    of a file are put back, unless `confirm_rules` is shown those changes and declines.
    """
    if not dry_run:
        require_person("uninstall Engram, which turns its guards off")
    around = stores.on_disk or store_at(os.path.realpath(stores.folder))
    tops = [top for top in checkouts(around.common_dir) if os.path.isdir(top)] if around.common_dir else []
    tops = [top for top in tops if not store_at(top).on_branch]
    # A repository may hold several projects, and each store that was ever read here has a pin.
    folders = [".", *(prefix.removesuffix(USUAL_PREFIX) for prefix in around.pins.read())]
    projects = [os.path.normpath(os.path.join(top, folder)) for top in tops for folder in folders]
    projects = [project for project in dict.fromkeys([around.project, *projects]) if os.path.isdir(project)]
    git = Git.of_project(around) if around.worktree else None

    # Counted first, since looking for moved rules builds the index.
    caches = _caches(around, projects)
    rules = link.offer_moved_rules(stores, list(HOSTS), dry_run=True, confirm=None)
    removed = []
    for project in projects:
        for change in _plan_unlink(project).all_changes:
            path = shown_path(os.path.normpath(os.path.join(project, change.path)))
            removed.append(path if change.after is None else f"Engram's part of {path}")
    hook = ci.installed_hook(git) if git else None
    if hook:
        removed.append(f"Engram's check in {hook}")
    settings = _own_settings(git) if git else []
    removed += [f"the git setting {name}" for name, _ in settings]
    if around.common_dir and os.path.exists(keys.signers_file(around)):
        removed.append(shown_path(keys.signers_file(around)))
    if any(Path(permissions_folder(around)).glob("*")):
        removed.append("your yes to sending chats to a model")
    if caches:
        removed.append(f"{count(len(caches), 'cache file')} in {home.cache_path()}")
    plan = Uninstalled(list(dict.fromkeys(removed)), rules.changes, _what_stays(stores, around, git), rules.notes)
    if dry_run or not (plan.removed or plan.rules) or not (force or (confirm and confirm(plan))):
        for file in () if caches else _caches(around, projects):
            Path(file).unlink(missing_ok=True)
        return plan

    # The worktrees share git's list of excluded files, so each is planned once the one before it is done.
    for project in projects:
        link.apply(_plan_unlink(project))
    rules = link.offer_moved_rules(stores, list(HOSTS), dry_run=False, confirm=confirm_rules)
    if hook:
        ci.install_hooks(stores, remove=True)
    if git:
        # Taking the hook out may have unset one.
        for name, value in _own_settings(git):
            git.run("config", "--local", "--fixed-value", "--unset-all", name, value)
    own_files = [keys.signers_file(around)] if around.common_dir else []
    permissions = map(str, Path(permissions_folder(around)).glob("*"))
    for file in [*own_files, *permissions, *_caches(around, projects)]:
        Path(file).unlink(missing_ok=True)
    return replace(plan, rules=rules.changes, notes=rules.notes, written=True)


def _plan_unlink(project: str) -> link.LinkPlan:
    return link.plan_unlink(Path(project), (), state_folder=Path(home.data_path()))


def _own_settings(git: Git) -> list[tuple[str, str]]:
    """Lists the clone's settings that are Engram's, with their values. The user's own signers file is not one."""
    found = []
    for entry in git.run("config", "--local", "--no-includes", "-z", "--list").split("\0"):
        name, _, value = entry.partition("\n")
        is_signers = name == keys.SIGNERS_SETTING.lower() and Path(value).parts[-2:] == ("engram", "allowed_signers")
        is_refspec = name.startswith("remote.") and value.startswith(f"+refs/heads/{BRANCH}*:")
        if name.startswith("engram.") or is_signers or is_refspec:
            found.append((name, value))
    return list(dict.fromkeys(found))


def _caches(around: Store, projects: list[str]) -> list[str]:
    places = [around, *(store_at(os.path.join(project, STORE_FOLDER)) for project in projects)]
    found = [file for place in [*places, branch_store(around) or around] for file in cache_files(place)]
    for folder in [*projects, *(place.path for place in places)]:
        found += map(str, Path(home.cache_path()).glob(f"{path_key(folder)}-*"))
    found += [log_path(host, project) for host in HOSTS for project in projects]
    # The hooks of every project keep their files in one folder, and another's chat may be running.
    for file in Path(home.cache_path("hooks")).glob("*"):
        with suppress(OSError):
            text = file.read_bytes().replace(b"\\\\", b"\\")
            if any(os.fsencode(os.path.join(project, "")) in text for project in projects):
                found.append(str(file))
    return [file for file in dict.fromkeys(found) if os.path.isfile(file)]


def _what_stays(stores: Stores, around: Store, git: Git | None) -> list[str]:
    kept = []
    store = stores.on_disk
    if store:
        place = f"the branch {BRANCH}, checked out at " if store.on_branch else ""
        kept.append(f"The project's memory: {place}{shown_path(store.path)}")
        if any(path.is_file() for path in Path(inbox_of(store).path, "inbox").rglob("*")):
            kept.append(f"What waits for review, and its evidence: {shown_path(inbox_of(store).path)}")
    if exists(personal_store()):
        kept.append(f"Your personal memory: {personal_store().path}")
    with suppress(EngramError):
        key = keys.configured_key(git) if git else None
        is_chosen = git and keys.KEY_SETTING in dict(_own_settings(git))
        if key:
            again = ". To use it here again, give it to `engram init --key`" if is_chosen else ""
            kept.append(f"Your signing key: {key}{again}")
    if store:
        kept.append(f"Which store you trust here, what you rejected, and the counts for `stats`: {home.data_path()}")
    top = Path(around.project_worktree or around.path)
    for name in (".prettierignore", ".markdownlintignore"):
        if store and store.prefix and (top / name).is_file() and store.prefix.encode() in (top / name).read_bytes():
            kept.append(f"The line in {name} that keeps a formatter from spoiling memory")
    if (top / ci.PATH).exists():
        kept.append(f"The team's check of pull requests: {shown_path(str(top / ci.PATH))}")
    everywhere = [name for name, host in hosts_of(user=True).items() if link.is_linked(Path.home(), host)]
    if everywhere:
        kept.append(f"Your link of {', '.join(everywhere)} for all projects. To end it: engram unlink --user")
    return kept
