"""A trace: immutable evidence, named by its hash."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from engram.text import content_hash, is_hex

if TYPE_CHECKING:
    from engram.formats.candidate import Speaker


class Basis(StrEnum):
    """What kind of words a trace holds, or a proposal rests on. The format calls it `trust`."""

    STATEMENT = "statement"
    NOTE = "note"
    CHAT = "chat"
    GUIDANCE = "guidance"
    IMPORT = "import"


@dataclass(frozen=True)
class Trace:
    id: str
    content: str

    @property
    def record(self) -> dict[str, Any]:
        record: dict[str, Any] = json.loads(self.content)
        return record

    def said_by(self) -> "list[tuple[int, Speaker]]":
        """Returns where in a chat each line of the text was said, and by whom. Other traces give nothing."""
        # Every search imports trace.py, and none needs speakers.
        from engram.formats.candidate import Speaker

        try:
            return [(int(line), Speaker(speaker)) for line, speaker in self.record.get("said_by", ())]
        except (TypeError, ValueError):
            return []


def make_trace(
    text: str,
    source: str,
    scope: str,
    trust: str,
    redactions: Sequence[dict[str, Any]] = (),
    excerpt_of: str = "",
    said_by: Sequence[tuple[int, str]] = (),
) -> Trace:
    """Makes a trace. For sentences from a chat, `said_by` gives the line and the speaker of each."""
    record = {"format": 1, "source": source, "scope": scope, "trust": trust, "redactions": list(redactions)}
    if excerpt_of:
        record["excerpt_of"] = excerpt_of
    if said_by:
        record["said_by"] = said_by
    content = json.dumps({**record, "text": text}, ensure_ascii=False) + "\n"
    return Trace(trace_id(content), content)


def trace_id(content: bytes | str) -> str:
    return "tr_" + content_hash(content)[:32]


def is_trace_id(text: object) -> bool:
    return isinstance(text, str) and len(text) == 35 and text[:3] == "tr_" and is_hex(text[3:])
