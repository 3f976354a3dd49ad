"""What an earlier `link` left in a project."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from pathlib import Path

from engram.errors import Refused
from engram.hosts.catalogue import HOSTS
from engram.hosts.commands import identity_in
from engram.hosts.files import as_text, locate, read
from engram.hosts.pieces import Piece


def read_if_ours(project: Path, path: str) -> bytes | None:
    """Reads a file only if it mentions Engram. Any other must not stop an unlink, even if it is broken."""
    data = read(project, path) if (project / path).is_file() else None
    return data if data and b"engram" in data else None


def is_linked(project: Path, name: str, ignoring: Collection[str] = ()) -> bool:
    """Tells whether one of the host's own settings runs Engram, leaving out the files in `ignoring`."""
    for piece in HOSTS[name].own_pieces:
        try:
            path = locate(project, piece.path)
        except Refused:
            continue
        try:
            text = None if path in ignoring else as_text(read_if_ours(project, path), path)
            if text and piece.remove(text) != text:
                return True
        except Refused:
            # It may be linked, and a shared file is easier to remove later than to miss.
            return True
    return False


def commands_in(project: Path, pieces: Iterable[Piece]) -> list[list[str]]:
    """Returns the commands by which these pieces run Engram. A file that cannot be read has none."""
    commands = []
    for piece in pieces:
        try:
            text = as_text(read_if_ours(project, locate(project, piece.path)), piece.path)
            commands += piece.commands(text or "")
        except Refused:
            continue
    return commands


def linked_identity(project: Path, name: str) -> str | None:
    for words in commands_in(project, HOSTS[name].own_pieces):
        identity = identity_in(words)
        if identity:
            return identity
    return None
