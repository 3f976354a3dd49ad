"""The GitHub Actions workflow that runs `verify --base`."""

from __future__ import annotations

import json
import os
import re
from importlib.resources import files
from typing import NamedTuple

from engram.errors import Refused
from engram.git.files import check_writable
from engram.git.location import shown_path, store_at
from engram.git.repository import Git
from engram.git.tree_tree import DiskTree
from engram.recall.stores import Stores
from engram.teams.verify import repository_of
from engram.text import normalise, write_atomically

PATH = ".github/workflows/engram.yml"
# No user name or password, which would be committed, and nothing that a shell or a workflow would expand.
_ADDRESS = r"https://[\w.-]+(:\d+)?/[\w./+%~-]+"
_PINNED = re.compile(rf"git\+{_ADDRESS}@[0-9a-f]{{40}}|{_ADDRESS}#sha256=[0-9a-f]{{64}}", re.ASCII)


class Workflow(NamedTuple):
    path: str
    written: bool
    # None if it is left to the repository variable ENGRAM_SOURCE.
    source: str | None
    branch: str


def ci_init(
    stores: Stores, source: str | None = None, *, branch: str | None = None, overwrite: bool = False
) -> Workflow:
    """Writes the workflow, which installs Engram from `source`."""
    git = repository_of(stores)
    if source is not None and not _PINNED.fullmatch(source):
        raise Refused(
            "--from must name one exact version of Engram, with no credentials: "
            "git+https://HOST/PATH@COMMIT (all 40 digits), or https://HOST/FILE.whl#sha256=HASH."
        )
    branch = branch or _default_branch(git)
    if not re.fullmatch(r"\w[\w./-]*", branch):
        raise Refused(f"`{branch}` cannot stand in a workflow's branch filter. Name another with --branch.")
    text = files(__package__).joinpath("workflow.yml").read_text("utf-8")
    text = text.replace("[main]", f"[{json.dumps(branch, ensure_ascii=False)}]")
    if source:
        text = text.replace("${{ vars.ENGRAM_SOURCE }}", source)
    top = store_at(git.folder)
    check_writable(top, [PATH])
    present = DiskTree(git.folder).read(PATH)
    written = present is None or normalise(present) != text.encode()
    if written and os.path.lexists(top.file(PATH)) and not overwrite:
        raise Refused(f"{shown_path(top.file(PATH))} exists, and differs. To replace it, add --overwrite.")
    if written:
        write_atomically(top.file(PATH), text.encode())
    return Workflow(shown_path(top.file(PATH)), written, source, branch)


def _default_branch(git: Git) -> str:
    fetched = git.default_branch("origin")
    if fetched:
        return fetched.removeprefix("origin/")
    for name in ("main", "master"):
        if git.commit_of(name):
            return name
    return git.branch() or "main"
