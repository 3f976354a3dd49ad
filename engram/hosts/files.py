"""Reading and writing a project's files for `link`: inside the project only, and all or nothing."""

from __future__ import annotations

import codecs
import difflib
import os
import re
import stat
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path, PurePosixPath

from engram import limits
from engram.errors import EngramError, Refused
from engram.text import decode, printable, write_atomically


class FileAction(StrEnum):
    CREATE = "create"
    CHANGE = "change"
    DELETE = "delete"


@dataclass(frozen=True)
class LinkChange:
    """A file's bytes before and after. None stands for a file that does not exist."""

    path: str
    before: bytes | None
    after: bytes | None
    # What to tell the person, if this is not one of the changes that they asked for.
    reason: str = ""

    @property
    def action(self) -> FileAction:
        if self.before is None:
            return FileAction.CREATE
        if self.after is None:
            return FileAction.DELETE
        return FileAction.CHANGE

    def to_json(self) -> dict[str, str]:
        return {"path": self.path, "action": self.action, "diff": self.diff()}

    def diff(self) -> str:
        """Returns a unified diff that is safe to print."""
        lines = difflib.unified_diff(
            _lines(as_text(self.before, self.path) or ""),
            _lines(as_text(self.after, self.path) or ""),
            "/dev/null" if self.before is None else f"a/{self.path}",
            "/dev/null" if self.after is None else f"b/{self.path}",
        )
        return printable("".join(line.removesuffix("\n") + "\n" for line in lines))


def locate(project: Path, path: str) -> str:
    """Returns where a path leads once symbolic links are followed, relative to the project."""
    target = Path(os.path.realpath(project / path))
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
            return file.read(limits.HOST_FILE_BYTES + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}. Fix that, then try again.") from None


def as_text(data: bytes | None, path: str) -> str | None:
    return None if data is None else decode(data, path, limits.HOST_FILE_BYTES)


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


def _lines(text: str) -> list[str]:
    # splitlines() also splits at characters that JSON allows inside a string.
    return re.findall(r"[^\n]*\n|[^\n]+", text)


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
