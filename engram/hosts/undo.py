"""What `unlink` cannot tell from the files alone, kept per user so that it can restore them byte for byte."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from engram.errors import EngramError
from engram.hosts.files import write_or_delete


def _hash_of(data: bytes | None) -> str:
    return "absent" if data is None else hashlib.sha256(data).hexdigest()


@dataclass
class UndoRecord:
    file: Path
    # Path -> the hash of what is left when link's pieces are taken out, and the text to restore instead.
    originals: dict[str, tuple[str, str]] = field(default_factory=dict)
    # Folders that were there, empty, before link wrote into them.
    folders: set[str] = field(default_factory=set)

    @classmethod
    def load(cls, state_folder: Path, project: Path) -> UndoRecord:
        file = state_folder / "links" / f"{_hash_of(os.fsencode(project))[:32]}.json"
        try:
            data = json.loads(file.read_bytes())
            originals = {path: (str(left), str(text)) for path, (left, text) in data["originals"].items()}
            return cls(file, originals, set(data["folders"]))
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return cls(file)  # unlink also works without a record

    def remember_file(self, path: str, original: bytes | None, leftover: bytes | None) -> None:
        self.originals.pop(path, None)
        # Settings can hold tokens, so a copy is kept only where nothing less would do.
        if original is not None and original != leftover:
            self.originals[path] = (_hash_of(leftover), original.decode())

    def remember_folders(self, project: Path, path: str) -> None:
        for folder in PurePosixPath(path).parents[:-1]:
            if not (project / folder).is_dir():
                self.folders.discard(str(folder))
            elif not any((project / folder).iterdir()):
                self.folders.add(str(folder))

    def restore(self, path: str, leftover: bytes | None) -> bytes | None:
        """Returns the original, unless the file has been edited since it was linked."""
        expected, original = self.originals.pop(path, ("", ""))
        return original.encode() if expected == _hash_of(leftover) else leftover

    def save(self) -> None:
        data = json.dumps({"originals": self.originals, "folders": sorted(self.folders)}).encode()
        try:
            write_or_delete(self.file, data if self.originals or self.folders else None, new_mode=0o600)
        except OSError as error:
            raise EngramError(
                f"Cannot write {self.file}: {error.strerror}. Set ENGRAM_HOME to a folder that you can write."
            ) from None
