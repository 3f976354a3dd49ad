"""Reading and writing the hosts' files for `link`, all or nothing. A project's must lie inside it."""

from __future__ import annotations

import codecs
import difflib
import hashlib
import json
import os
import re
import stat
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from engram.errors import EngramError, Refused
from engram.formats.marked_block import MarkedBlock
from engram.git.location import store_at
from engram.git.repository import Git
from engram.hosts.results import LinkChange, _lines, as_text
from engram.hosts.runs import size_limit
from engram.text import printable, relative_path, write_atomically


def locate(project: Path, path: str) -> str:
    """Returns where a path leads once symbolic links are followed, relative to the project."""
    target = Path(os.path.realpath(project / path))
    if os.path.isabs(path):
        # A user's own file, which is often a link into their repository of dotfiles.
        return target.as_posix()
    if not target.is_relative_to(project) or ".git" in map(str.lower, target.relative_to(project).parts):
        raise Refused(
            f"{path} leads out of the project's files, to {printable(str(target))}, so it was left alone. "
            "Replace the symbolic link with a real file or folder, then try again."
        )
    return target.relative_to(project).as_posix()


def read(project: Path, path: str) -> bytes | None:
    target = project / path
    try:
        if target.exists() and not target.is_file():
            raise Refused(f"{path} is not a file. Move it away, then try again.")
        with target.open("rb") as file:
            return file.read(size_limit(path) + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}. Fix that, then try again.") from None


def as_bytes(text: str | None, like: bytes | None) -> bytes | None:
    """Encodes text with the BOM and line endings that the file had."""
    if text is None:
        return None
    like = like or b""
    old, new = _lines(like.decode("utf-8-sig")), _lines(text)
    endings = [line.endswith("\r\n") for line in old if line.endswith("\n")]
    lines = [line.replace("\n", "\r\n") for line in new] if 2 * sum(endings) > len(endings) else list(new)
    if len(set(endings)) > 1:
        matcher = difflib.SequenceMatcher(None, [line.replace("\r\n", "\n") for line in old], new)
        for source, target, size in matcher.get_matching_blocks():
            lines[target : target + size] = old[source : source + size]
    return "".join(lines).encode("utf-8-sig" if like.startswith(codecs.BOM_UTF8) else "utf-8")


def write_or_delete(target: Path, data: bytes | None, new_mode: int | None = None) -> None:
    """Writes a file, or deletes it if `data` is None. Settings can hold tokens, so a file keeps its permissions."""
    if data is None:
        target.unlink(missing_ok=True)
        return
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else new_mode
    write_atomically(str(target), data, durable=True, mode=mode)


def write_all(project: Path, changes: Sequence[LinkChange], keep_folders: Collection[str]) -> None:
    """Makes every change or none, and removes the folders that this empties."""
    done: list[LinkChange] = []
    try:
        for change in changes:
            write_or_delete(project / change.path, change.after)
            done.append(change)
    except OSError as error:
        for written in done:
            write_or_delete(project / written.path, written.before)
        raise EngramError(
            f"Cannot write {changes[len(done)].path}: {error.strerror}. Nothing was changed. Fix that, then try again."
        ) from None
    finally:
        for change in changes:
            with suppress(OSError):  # rmdir stops at the first folder that still holds something
                for folder in PurePosixPath(change.path).parents[:-1]:
                    if str(folder) not in keep_folders:
                        (project / folder).rmdir()


# What git knows of the files that `link` writes, and the list that keeps a local link out of `git status`.


class Checkout:
    """A project's folder as git sees it. Outside a repository, nothing is tracked or ignored."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._place = store_at(str(project))

    def tracked(self, paths: Collection[str]) -> set[str]:
        if not self._place.worktree:
            return set()
        return set(Git(str(self._project)).files(*paths)).intersection(paths)

    def ignored(self, paths: Collection[str]) -> list[str]:
        if not self._place.worktree or not paths:
            return []
        data = b"\0".join(map(os.fsencode, paths))
        listed = Git(str(self._project)).attempt("check-ignore", "-z", "--stdin", data=data).stdout
        return [os.fsdecode(path) for path in listed.split(b"\0") if path]

    def exclude(self, add: Collection[str], drop: Collection[str]) -> LinkChange | None:
        """Plans a change to Engram's part of git's info/exclude, if it needs one."""
        if not self._place.common_dir:
            return None
        path = relative_path(os.path.join(self._place.common_dir, "info", "exclude"), self._project)
        before = read(self._project, path)
        # Without Engram's part, the file's encoding is no concern of ours.
        if not add and b"# engram:begin" not in (before or b""):
            return None
        text = as_text(before, path) or ""
        markers = self._markers()
        start, end = markers.find(text, path) or (0, 0)
        listed = set(text[start:end].split("\n")[1:-1])
        wanted = listed.union(map(self._pattern, add)).difference(map(self._pattern, drop))
        if wanted == listed:
            return None
        if wanted:
            text = markers.put(text, "\n".join([markers.begin, *sorted(wanted), markers.end]), path)
        else:
            text = markers.remove(text, path)
        return LinkChange(path, before, as_bytes(text, like=before))

    def _markers(self) -> MarkedBlock:
        # All the worktrees of a clone share the file, and each is linked and unlinked by itself.
        is_main = self._place.git_dir == self._place.common_dir
        label = "" if is_main else f" {os.path.basename(self._place.git_dir or '')}"
        return MarkedBlock(f"# engram:begin{label}", f"# engram:end{label}")

    def _pattern(self, path: str) -> str:
        return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", self._place.prefix + path)


# What `unlink` cannot tell from the files alone, kept per user so that it can restore them byte for byte.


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
                continue
            if not any((project / folder).iterdir()):
                self.folders.add(str(folder))
            # Those above hold this one, and above a user's home they may not even be listed.
            break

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
