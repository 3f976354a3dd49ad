"""The wrappers in a clone's inboxes: finding them, and reading a file that may be one."""

from __future__ import annotations

import os

from engram import limits
from engram.errors import Refused
from engram.formats.layout import INBOX
from engram.formats.wrapper import is_wrapper
from engram.git.location import Store, shown_path
from engram.git.tree import inbox_of, inboxes_of, secure_inbox
from engram.git.tree_tree import FILE, DiskTree
from engram.text import read_text

_HEADER_BYTES = 2000


def wrappers_of(store: Store, trace_id: str) -> list[tuple[Store, str]]:
    """Lists the wrappers that point at a trace, each as an inbox and a path in it. The kept copies come first."""
    secure_inbox(store)
    found = []
    for place in inboxes_of(store):
        tree = DiskTree(place.path)
        for name, kind in sorted(tree.entries(INBOX).items()):
            path = f"{INBOX}/{name}"
            if kind == FILE and name.endswith(".md"):
                head = tree.read(path, _HEADER_BYTES) or b""
                if trace_id.encode() in head and _is_wrapper(head):
                    found.append((place, path))
    return found


def locate_note(store: Store | None, path: str) -> str:
    """Returns the path itself or, for a wrapper that git has cleaned out of the inbox, that of its kept copy."""
    folder, name = os.path.split(os.path.realpath(path))
    if not store or folder != store.file(INBOX):
        return path
    secure_inbox(store)
    if os.path.lexists(path):
        return path
    safe = inbox_of(store)
    kept = sorted(each for each in DiskTree(safe.path).entries(INBOX) if each.endswith(".md"))
    if name in kept:
        return shown_path(safe.file(f"{INBOX}/{name}"))
    if kept:
        raise Refused(f"{path} does not exist. Give one of the wrappers in {shown_path(safe.file(INBOX))}.")
    return path


def read_note(path: str) -> str:
    """Reads a note or a wrapper."""
    folder, name = os.path.split(os.path.abspath(path))
    if name.lower().endswith((".json", ".jsonl")) and read_text(path, limits.NOTE_BYTES).strip():
        # Taken for a note, a whole chat would become evidence.
        raise Refused(
            f"{path} is not a Claude Code, Codex or Gemini CLI transcript as the host wrote it. "
            "Give that file, or a note in plain text. For a file of memories, use `engram import`."
        )
    # A wrapper holds its note and its candidates, so it may be larger than a note.
    wrapped = _is_wrapper(DiskTree(folder).read(name, _HEADER_BYTES) or b"")
    return read_text(path, limits.NOTE_BYTES * (3 if wrapped else 1))


def _is_wrapper(head: bytes) -> bool:
    return is_wrapper(head.decode("utf-8-sig", errors="replace"))
