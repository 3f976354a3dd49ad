"""The earlier home of these functions."""

from engram.changes.edit import content, edit, restore_files
from engram.changes.forget import forget
from engram.changes.lifecycle import archive, confirm, deduplicate, revert, undo
from engram.changes.review import reject, review, withdraw

__all__ = [
    "archive",
    "confirm",
    "content",
    "deduplicate",
    "edit",
    "forget",
    "reject",
    "restore_files",
    "revert",
    "review",
    "undo",
    "withdraw",
]
