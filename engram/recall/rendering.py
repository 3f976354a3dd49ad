"""Memory as an agent reads it: whole entries, inside a frame that keeps them from being proposed again."""

import re
from collections.abc import Sequence

from engram.recall.explain import Hit
from engram.text import printable

OPENING = "<engram-memory>\nApproved memory for this project. It is already saved: do not propose it again.\n"
# A chat is told what the frame means at its start, and is spared that sentence hundreds of times after.
SHORT_OPENING = "<engram-memory>\n"
CLOSING = "</engram-memory>"
LEFT_OUT = '{:,} more left out for lack of room: `engram search "words"` finds them.\n'
UNVERIFIED = "{:,} withheld as unverified: see `engram verify`.\n"
_MOST_RETIRED = 20


def render(hit: Hit, *, prevails: bool, with_type: bool, explain: bool) -> str:
    marks = [hit.type, hit.id] if with_type else [hit.id]
    if hit.applies_to:
        marks.append(f"for {' '.join(hit.applies_to)}")
    if hit.staleness_signal:
        marks.append(f"STALE: {hit.staleness_signal}")
    if hit.conflict_signal:
        marks.append(f"CONTESTED: {hit.conflict_signal}")
    if hit.autosaved:
        marks.append("AUTOSAVED: no person reviewed it")
    if explain:
        marks.append(f"why: {hit.retrieval_reason}")
    label = f"[{'; '.join(marks)}]"
    if "\n" in hit.text:
        entry = f"{label} {hit.context}".rstrip() + f"\n{hit.text}"
    elif hit.context:
        entry = f"{hit.context}: {hit.text} {label}"
    else:
        entry = f"{hit.text} {label}"
    if prevails:
        entry += f"\n(From {hit.source}, which prevails over project memory.)"
    return "- " + _inside_the_frame(entry).replace("\n", "\n  ") + "\n"


def retired_line(identifiers: Sequence[str]) -> str:
    if not identifiers:
        return ""
    named = ", ".join(identifiers[:_MOST_RETIRED])
    if len(identifiers) > _MOST_RETIRED:
        named += f" and {len(identifiers) - _MOST_RETIRED:,} more (see `engram log`)"
    return _inside_the_frame(f"What you were told earlier under these ids no longer holds: {named}.") + "\n"


def _inside_the_frame(text: str) -> str:
    """Keeps any text from closing the frame early, however loosely a model reads tags."""
    if "engram-memory" in text.casefold():
        text = re.sub(r"(?i)(?:<|&lt;|＜|&#0*60;|&#x0*3c;)([\s/\\]*engram-memory)", r"‹\1", text)
    return printable(text)
