"""What a person should know about a plan's effects, beyond the text that they sign."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from engram.approval.anchors import TrackedFiles
from engram.approval.inbox import read_trace
from engram.approval.plan import Item
from engram.capture.quotes import QuoteSource, SourceLine
from engram.errors import Refused
from engram.formats.frontmatter import MemoryType
from engram.formats.memory_keys import read_follows
from engram.formats.quote import Speaker
from engram.formats.trace import Basis
from engram.guards.guard import Guard
from engram.index.open_store import VerifiedMemory
from engram.recall.project_files import CheckedOutFiles
from engram.recall.view import View
from engram.text import count

_NAMED_FILES = 3


def describe_guards(items: Sequence[Item], files: TrackedFiles) -> None:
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


def warn_of_guidance(item: Item, view: View, old: VerifiedMemory) -> None:
    """Names the line of a guidance file that would go on saying what a superseded memory said."""
    path = _guidance_behind(old)
    data = CheckedOutFiles(view.workspace.store.project).read_guidance(path) if path and view.workspace else None
    if not data:
        return
    texts = data.decode("utf-8-sig", errors="replace").split("\n")
    guidance = QuoteSource(path, (SourceLine(number, Speaker.NOTE, text) for number, text in enumerate(texts, 1)))
    # A memory may join a lead-in to its item, and a short line may stand in many places.
    longest_line = max(old.body.text.split("\n"), key=len).lstrip("-*+ ")
    for words in (old.body.text, longest_line):
        quote = guidance.find(words)
        if quote.found:
            item.warnings.append(
                f"{path}, line {quote.line} still says what {old.id} said. Change it too, or agents will read both."
            )
            return


def _guidance_behind(memory: VerifiedMemory) -> str:
    """Names the guidance file that a memory was taken from, if any. Without `follows`, its evidence says."""
    follows = read_follows(memory.fields)
    if follows:
        return follows.path
    for trace in memory.fields.get("evidence_refs", ()):
        with suppress(Refused):
            record = read_trace(memory.store, trace).record
            if record.get("trust") == Basis.GUIDANCE:
                return str(record["source"])
    return ""
