"""Finding the memory of the project in which an agent works."""

import os

from engram import limits
from engram.api import Engram
from engram.errors import Refused
from engram.git.location import find_workspace, store_at
from engram.text import read_text


def open_memory(folder: str, store: str | None, take_up: bool = True) -> Engram:
    """Opens the memory of this folder. In a submodule that has no store, that is the project's around it."""
    above = None if store or os.environ.get("ENGRAM_STORE") else _superproject(folder)
    if above and not find_workspace(folder):
        return open_memory(above, store, take_up)
    return Engram(folder, store, take_up=take_up)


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
