"""Git's pre-push hook: installing it beside whatever is there, and the check that it runs."""

from __future__ import annotations

import os
import re
import shlex
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from engram.errors import Refused
from engram.store.git import Git
from engram.store.location import shown_path, store_at
from engram.teams.pull_request import MergeCheck, check_merge
from engram.text import write_atomically

_BLOCK = re.compile(rb"\A[^\n]*\n# engram: begin\b.*?\n# engram: end\n", re.DOTALL)
_SHELL = re.compile(rb"#![^\n\r]*\b(?:ba|da|z|k)?sh\b[^\n\r]*(?=\n)")
# Git gives the refs on stdin once, so they are put back for the user's own part of the hook.
_CHECK = """
# engram: begin (`engram install-hooks --remove` takes this out)
engram_refs=$(cat)
if [ -n "$engram_refs" ]; then
  printf '%s\\n' "$engram_refs" | {engram} ci pre-push -- "$1" || exit 1
  exec <<ENGRAM_REFS
$engram_refs
ENGRAM_REFS
fi
# engram: end
"""
_KEPT_SUFFIX = ".before-engram"
_RUN_KEPT = f'if [ -x "$0{_KEPT_SUFFIX}" ]; then exec "$0{_KEPT_SUFFIX}" "$@"; fi\n'.encode()


class Hook(NamedTuple):
    path: str
    installed: bool
    changed: bool
    # Where the user's own hook is, if there is one.
    kept: str | None


def install(git: Git) -> Hook:
    """A shell script keeps its name and place, which hook managers rely on. Anything else is renamed and called."""
    path, kept = _paths(git)
    present = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
    own = _BLOCK.sub(b"", present)
    shell = _SHELL.match(own) if own and os.access(path, os.X_OK) else None
    if os.path.lexists(path) and not shell and own == present:
        if os.path.lexists(kept):
            raise Refused(f"{shown_path(str(kept))} is in the way of keeping your hook. Move or delete it.")
        path.rename(kept)
        own = _RUN_KEPT
    content = (shell[0] if shell else b"#!/bin/sh") + os.fsencode(_CHECK.format(engram=_launcher(git, path))) + own
    if content != present:
        _write(path, content)
    theirs = shown_path(str(kept if own == _RUN_KEPT else path)) if own else None
    return Hook(shown_path(str(path)), True, content != present, theirs)


def remove(git: Git) -> Hook:
    path, kept = _paths(git)
    present = path.read_bytes() if path.is_file() else b""
    own = _BLOCK.sub(b"", present)
    if own != present and own in (b"", _RUN_KEPT):
        path.unlink()
        if own and os.path.lexists(kept):
            kept.rename(path)
    elif own != present:
        _write(path, own)
    shown = shown_path(str(path))
    return Hook(shown, False, own != present, shown if os.path.lexists(path) else None)


def check_push(git: Git, remote: str, refs: str) -> Iterator[tuple[str, MergeCheck]]:
    """Each pushed ref, against the commit where it leaves what the remote has. `refs` is the hook's input."""
    trusted = [pin.root for pin in store_at(git.folder).pins.read().values() if pin.root]
    default = git.default_branch(remote)
    for line in refs.splitlines():
        if len(fields := line.rsplit(" ", 3)) != 4:
            raise Refused("This command reads what git gives a pre-push hook. Use `engram verify --base REV`.")
        _, pushed, name, replaced = fields
        if head := git.commit_of(pushed):
            known = filter(None, (git.commit_of(replaced), default and f"refs/remotes/{default}"))
            base = next(filter(None, (git.merge_base(commit, head) for commit in known)), head)
            yield name, check_merge(git, base, head, trusted)


def _paths(git: Git) -> tuple[Path, Path]:
    # This follows core.hooksPath, and gives all worktrees the one folder.
    folder = Path(git.folder, git.run("rev-parse", "--git-path", "hooks"))
    if folder.exists() and not folder.is_dir():
        raise Refused(f"Hooks are switched off here: core.hooksPath is {folder}. Unset it, then try again.")
    return folder / "pre-push", folder / f"pre-push{_KEPT_SUFFIX}"


def _launcher(git: Git, hook: Path) -> str:
    folder = hook.parent.resolve()
    may_be_committed = folder.is_relative_to(git.folder) and ".git" not in folder.relative_to(git.folder).parts
    # Without -P, a folder named engram in the checkout would be the verifier.
    return "engram" if may_be_committed else shlex.join([Path(sys.executable).as_posix(), "-P", "-m", "engram"])


def _write(path: Path, content: bytes) -> None:
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o755
    write_atomically(str(path), content)
    path.chmod(mode | stat.S_IXUSR)
