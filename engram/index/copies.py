"""The committed copies of upstream stores, each read as a store of its own."""

from engram import limits
from engram.formats.layout import UPSTREAMS
from engram.git.tree_tree import FOLDER, Tree
from engram.index.database import Index
from engram.trust import upstreams


class CopyTree:
    """The files of one copy, by their paths in the upstream store. It is empty if a symlink leads to it."""

    def __init__(self, tree: Tree, name: str) -> None:
        self._tree = tree
        self._folder = upstreams.folder_of(name)
        in_place = tree.entries("").get(UPSTREAMS) == FOLDER
        self.exists = in_place and tree.entries(UPSTREAMS).get(name) == FOLDER

    def read(self, path: str, limit: int = limits.BATCH_FILE_BYTES) -> bytes | None:
        return self._tree.read(f"{self._folder}/{path}", limit) if self.exists else None

    def entries(self, folder: str) -> dict[str, str]:
        return self._tree.entries(f"{self._folder}/{folder}".rstrip("/")) if self.exists else {}

    def stamp(self, folder: str) -> str:
        return self._tree.stamp(f"{self._folder}/{folder}") if self.exists else ""


def survey_copy(index: Index, name: str) -> Index:
    """Builds a fresh index of a copy. It raises `Untrusted` unless the copy has the root that our policy signs."""
    pin = upstreams.pin_of(index.authority.policy.upstreams[name])
    return Index(CopyTree(index.tree, name), pin, searchable=False).update()
