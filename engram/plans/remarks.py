"""What a person should know about a plan's effects, beyond the text that they sign."""

from __future__ import annotations

from collections.abc import Sequence

from engram.guards.guard import Guard
from engram.index.open_store import VerifiedMemory
from engram.plans.anchors import ProjectFiles
from engram.plans.plan import Item
from engram.records.frontmatter import MemoryType
from engram.text import count

_NAMED_FILES = 3


def describe_guards(items: Sequence[Item], files: ProjectFiles) -> None:
    """Says on each item what its guard will stop, and how many of today's files hold the guarded text."""
    for item in items:
        guard = Guard(item.details)
        if not guard or item.type != MemoryType.RULE or not item.writes:
            continue
        item.guard = guard.describe()
        for text in guard.texts:
            paths = list(filter(guard.watches, files.holding(text)))
            named = ", ".join(paths[:_NAMED_FILES]) + (", …" if len(paths) > _NAMED_FILES else "")
            holders = f"{count(len(paths), 'file')} already {'holds' if len(paths) == 1 else 'hold'}"
            item.guard.append(f"{holders} `{text}`" + (f": {named}" if paths else "."))


def warn_of_lifted_guard(item: Item, old: VerifiedMemory, new: VerifiedMemory) -> None:
    """Warns if the memory that is superseded stops something that its successor does not."""
    before, after = Guard(old.fields), Guard(new.fields)
    if before and old.fields["type"] == MemoryType.RULE and before.describe() != after.describe():
        item.warnings.append(f"This lifts the guard of {old.id}: {' '.join(before.describe())}")
