"""Finding the memory of the project in which an agent works."""

import os
from contextlib import suppress

from engram import limits
from engram.api import Engram
from engram.errors import Refused
from engram.git.location import Store, find_workspace, store_at
from engram.text import read_text

# Less than the shortest deadline of a hook, which has yet to answer.
_CHECK_WAIT_SECONDS = 2.8


def open_memory(folder: str, store: str | None, update_branch: bool = True) -> Engram:
    """Opens the memory of this folder. In a submodule that has no store, that is the project's around it."""
    above = None if store or os.environ.get("ENGRAM_STORE") else _superproject(folder)
    if above and not find_workspace(folder):
        return open_memory(above, store, update_branch)
    memory = Engram(folder, store, update_branch=update_branch)
    workspace = memory._stores.on_disk
    if not update_branch and workspace and workspace.on_branch:
        _follow_fetch_apart(workspace)
    return memory


def _follow_fetch_apart(store: Store) -> None:
    """Updates the memory branch in a separate process, since a hook may be killed half way through moving files."""
    import subprocess

    from engram.git.branch import tip_to_check
    from engram.programs import start_python_detached

    if not tip_to_check(store):
        return
    # Any read does it. This one also brings the index up to date, and loads no command line.
    program = "import sys; from engram.api import Engram; Engram(*sys.argv[1:]).guards()"
    process = start_python_detached("-c", program, store.project, store.path)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_CHECK_WAIT_SECONDS)
    tip_to_check(store)


def _superproject(folder: str) -> str | None:
    """Returns the checkout that lists this one as a submodule. A clone that merely lies in another has none."""
    top = store_at(os.path.realpath(folder)).worktree
    above = store_at(os.path.dirname(top)).worktree if top else None
    if not top or not above or above == top or not os.path.isfile(os.path.join(above, ".gitmodules")):
        return None
    try:
        modules = read_text(os.path.join(above, ".gitmodules"), limits.HOST_FILE_BYTES)
    except Refused:
        return None
    wanted = os.path.relpath(top, above).replace(os.sep, "/")
    for line in modules.split("\n"):
        name, _, value = line.partition("=")
        if name.strip().lower() == "path" and value.strip().strip('"').rstrip("/") == wanted:
            return above
    return None
