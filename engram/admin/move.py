"""Moving a store from beside the code to its own branch.

The branch is built and filled while the old store is still the one that is served. One write of the pin then changes
over, and only after that is the old store taken out of the code. A record of the move lets a second run finish it.
"""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from dulwich.errors import NotTreeError
from dulwich.objects import Commit, ObjectID, Tree

from engram.agent_shell import require_person
from engram.approval import scratch
from engram.errors import Refused
from engram.formats.layout import INBOX, SHARED_CANDIDATES, is_under, receipt_path
from engram.git import branch, commits, keys
from engram.git.journal import move_head, read_head, roll_forward
from engram.git.location import (
    BRANCH,
    POINTER,
    STORE_FOLDER,
    USUAL_PREFIX,
    Store,
    branch_store,
    exists,
    is_left_behind,
    store_at,
)
from engram.git.lock import writer_lock
from engram.git.repository import Git, read_objects, unfinished_operation
from engram.git.tree import DiskTree, secure_inbox
from engram.index.database import OpenStore, discard_index
from engram.text import content_hash, write_atomically
from engram.trust.inspection import may_be_on_branch

_SUBJECT = "Move memory to its own branch"


def is_unfinished(store: Store) -> bool:
    """Tells whether a move was interrupted in this worktree, or a colleague's move left approvals behind in it."""
    old = _beside_the_code(store)
    return _record(old).exists() or is_left_behind(old)


def move_to_branch(found: Store, key: str | None) -> tuple[Store, list[str]]:
    """Moves the store, or finishes its move. Returns it at its new place, and what the person should know."""
    require_person("move a store to its own branch")
    old = _beside_the_code(found)
    new = branch_store(old)
    if not new or found.project != found.project_worktree or not (found.on_branch or found == old):
        raise Refused(f"Only the store at {USUAL_PREFIX} of a repository's top can move to a branch. Drop --branch.")
    git = Git.of(old)
    signer = keys.signer_for(git, key)
    keys.read_public_key(signer.key)
    operation = unfinished_operation(old)
    if operation:
        raise Refused(f"A {operation} is unfinished here. Complete or abort it, then run `engram init --branch`.")
    if not found.on_branch:
        # This refuses a store that is not the trusted one, and pins one that is seen for the first time.
        OpenStore.open(old)
    with writer_lock(old):
        if not found.on_branch:
            roll_forward(old)
            _fill_branch(old, new)
            old.pins.move(old.prefix, new.prefix)
        new = branch.located(new)
        if not _record(old).exists():
            _bring_along(old, new)
        _take_out_of_code(old, new, signer)
        _record(old).unlink()
    discard_index(old)
    notes = [f"Moved it there from {USUAL_PREFIX}, with its history. A commit here puts {POINTER} in its place."]
    if git.remotes():
        notes.append("Run `engram sync --publish` before you push that commit. Colleagues then only need to pull.")
        if os.path.exists(os.path.join(git.folder, ".github", "workflows", "engram.yml")):
            notes.append("For the check of its pull request, set ENGRAM_ACCEPT_ROOT to the root in that file.")
    if USUAL_PREFIX.rstrip("/").encode() in (DiskTree(git.folder).read("AGENTS.md") or b""):
        notes.append("AGENTS.md still names the old place. Run `engram link` to correct that.")
    return new, notes


def _beside_the_code(store: Store) -> Store:
    return store_at(os.path.join(store.project_worktree or store.path, STORE_FOLDER))


def _record(old: Store) -> Path:
    """Names the file that holds the hash of each file that was copied, for as long as the move lasts."""
    return Path(old.git_dir or "", "engram", "moving.json")


def _hashes(store: Store) -> dict[str, str]:
    paths = (path for path in Path(store.path).rglob("*") if path.is_symlink() or path.is_file())
    return {
        path.relative_to(store.path).as_posix(): content_hash(
            os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()
        )
        for path in paths
    }


def _fill_branch(old: Store, new: Store) -> None:
    """Gives the branch the store's history, and its checkout the store's files as they are on the disk."""
    git = Git.of(old)
    tip = _copy_history(git, old.prefix)
    _check_nothing_is_lost(old, new, tip)
    scratch.end(old, "it was moved to a branch")
    secure_inbox(old)
    files = _hashes(old)
    write_atomically(str(_record(old)), json.dumps(files).encode(), durable=True)
    # What an interrupted run left there was never served.
    shutil.rmtree(new.path, ignore_errors=True)
    branch.check_out(new, tip)
    for path in _hashes(new).keys() - {".git"}:
        os.unlink(new.file(path))
    shutil.copytree(old.path, new.path, symlinks=True, dirs_exist_ok=True)


def _bring_along(old: Store, new: Store) -> None:
    """Commits what was left behind on the branch. It overwrites nothing, and only its receipts make any of it count."""
    roll_forward(new)
    secure_inbox(old)
    files, present = _hashes(old), _hashes(new)
    wanted = [path for path in files if not is_under(path, INBOX) or is_under(path, SHARED_CANDIDATES)]
    for path in wanted:
        is_plain = may_be_on_branch(path, not os.path.islink(old.file(path)))
        if not is_plain or present.get(path, files[path]) != files[path]:
            raise Refused(
                f"{old.prefix}{path} does not fit what the branch holds. If it should count, move it to "
                f"{new.file(path)}. If not, delete it. Then run `engram init --branch` again."
            )
    for path in files.keys() - present.keys():
        write_atomically(new.file(path), Path(old.file(path)).read_bytes())
    git = Git.of(new)
    git.run("update-index", "--add", "-z", "--stdin", data=os.fsencode("\0".join(wanted)))
    if git.attempt("diff-index", "--cached", "--quiet", "HEAD").returncode:
        git.run("commit", "--quiet", "--no-gpg-sign", "-m", "Bring along approvals from beside the code")
    write_atomically(str(_record(old)), json.dumps(files).encode(), durable=True)


def _copy_history(git: Git, prefix: str) -> str:
    """Copies each commit that changed the store, with the store as its whole tree, and returns the last copy.

    A signature cannot be copied, so each copy names its original. Every clone makes the same copies.
    """
    order = ("--reverse", "--topo-order", "--simplify-merges", "--parents")
    history = git.run("rev-list", *order, "HEAD", "--", f":(literal){prefix}").splitlines()
    copies: dict[str, ObjectID] = {}
    with commits.open_objects(git) as objects:
        objects.add_object(Tree())
        for name, *parents in map(str.split, history):
            original, copy = objects[ObjectID(name.encode())], Commit()
            assert isinstance(original, Commit)
            top = objects[original.tree]
            assert isinstance(top, Tree)
            copy.tree = Tree().id
            with suppress(KeyError, NotTreeError):
                copy.tree = top.lookup_path(objects.__getitem__, os.fsencode(prefix.rstrip("/")))[1]
            copy.parents = [copies[parent] for parent in parents if parent in copies]
            for field in ("author", "author_time", "author_timezone", "committer", "commit_time", "commit_timezone"):
                setattr(copy, field, getattr(original, field))
            copy.message = original.message.rstrip() + f"\n\nMoved-from: {name}\n".encode()
            objects.add_object(copy)
            copies[name] = copy.id
    if not copies:
        raise Refused(f"No commit of this branch holds {prefix}. Commit it, then run `engram init --branch`.")
    return copies[history[-1].split()[0]].decode()


def _check_nothing_is_lost(old: Store, new: Store, tip: str) -> None:
    git = Git.of(old)

    def refuse(reason: str) -> None:
        raise Refused(f"{reason} Then run `engram init --branch` again. Nothing was moved.")

    pins = old.pins.read()
    offer = branch.find_offer(new)
    is_own_draft = _record(old).exists() and new.prefix not in pins
    if not is_own_draft and (exists(new) or git.commit_of(branch.LOCAL_REF)):
        refuse(f"This clone has a branch {BRANCH} already. If it is the project's, pull; if not, rename it.")
    if offer and not is_own_draft and not git.existing([f"{offer.commit}:{receipt_path(pins[old.prefix].root or '')}"]):
        refuse(f"{offer.name} holds another store. Have an admin remove that branch.")
    for elsewhere in branch.approvals_elsewhere(old):
        refuse(f"{elsewhere.sentence()} Do that, or delete the branch.")
    staged, unstaged = (git.paths("diff", "--name-only", *how, "--", old.prefix) for how in (["--cached"], []))
    for path in sorted(set(staged) & set(unstaged)):
        refuse(f"{path} has one change that is staged and another that is not. Stage the one to keep.")
    with read_objects(git) as objects:
        for path in branch.strays(objects, objects.listing(tip)):
            refuse(f"{old.prefix}{path} is no part of a store, and the branch cannot hold it. Commit it elsewhere.")


def _take_out_of_code(old: Store, new: Store, signer: keys.Signer) -> None:
    """Commits the pointer in the store's place. Nothing else that is staged or changed goes into that commit."""
    git = Git.of(old)
    for path, _ in _hashes(old).items() - json.loads(_record(old).read_bytes()).items():
        raise Refused(
            f"{old.prefix}{path} has changed since the store was moved. Move it to {new.file(path)}, or delete it. "
            "Then run `engram init --branch` again."
        )
    pointer = branch.pointer_text(new.pins.read()[new.prefix].root or "")
    head = read_head(git)
    committed = git.paths("ls-tree", "-r", "--name-only", "HEAD", "--", old.prefix)
    commit = None
    if committed:
        with commits.open_objects(git) as objects:
            tree = commits.write_tree(objects, head.commit, "", {**dict.fromkeys(committed), POINTER: pointer})
            identity = keys.commit_identity(git, keys.own_name(git))
            commit = commits.write_commit(objects, tree, head.commit, f"{_SUBJECT}\n", identity, signer)
    write_atomically(os.path.join(git.folder, POINTER), pointer.encode())
    git.run("update-index", "--force-remove", "-z", "--stdin", data=os.fsencode("\0".join(git.files(old.prefix))))
    git.run("update-index", "--add", "--", POINTER)
    if commit and not move_head(old, head, commit, _SUBJECT):
        raise Refused("Git made a commit during the move. To finish it, run `engram init --branch` again.")
    if os.path.isdir(old.path):
        shutil.rmtree(old.path)
