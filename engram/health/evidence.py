"""The words that a memory rests on, and where they are from.

Evidence may be a whole note, which says more than the memories that cite it. So only the person at the keyboard,
who can open the files anyway, is shown it.
"""

from dataclasses import replace
from typing import Any

from engram.approval.evidence import Note
from engram.errors import Refused
from engram.formats.layout import trace_path
from engram.formats.memory import MemoryType
from engram.formats.trace import Basis, Trace, trace_id
from engram.git.location import shown_path
from engram.guards.guard import Guard
from engram.health.results import Line, ShownMemory, ShownTrace, Support
from engram.health.stats import counts_of, usage_of_one
from engram.index.database import OpenStore, VerifiedMemory
from engram.index.queries import VERIFIED
from engram.recall.explain import Explainer
from engram.recall.results import Explained
from engram.recall.usage import USUAL_DAYS
from engram.recall.view import Stores, View, pick_id
from engram.text import is_hex

_PREFIX = "tr_"
# An excerpt holds nothing but what supports its memory.
_WHOLE_EXCERPT_LINES = 40


class EvidenceReader:
    """Finds memories' supporting lines. It reads each trace once, however many memories cite it."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._read: dict[str, tuple[dict[str, Any], list[Line], Note] | None] = {}

    def of(self, entry: VerifiedMemory) -> list[Support]:
        opened = self._view.opened(entry.store)
        if self._view.actor is not None or not opened:
            return []
        found = []
        for trace in entry.fields.get("evidence_refs", ()):
            if trace not in self._read:
                read = _read_trace(opened, trace)
                self._read[trace] = (*read, Note(read[0]["text"])) if read else None
            if known := self._read[trace]:
                record, lines, note = known
                found.append(Support(trace, record["source"], record["trust"], _supporting(entry, record, lines, note)))
        return found


def show(stores: Stores, id: str, *, actor: str | None = None) -> ShownMemory | ShownTrace:
    """Returns what `explain` gives, with the frontmatter under `fields` and its evidence under `support`.

    Given the id of a trace, it returns that trace, with the memories that cite it.
    """

    def read(view: View) -> ShownMemory | ShownTrace:
        name = id.strip().rpartition("/")[2].removesuffix(".jsonl").lower()
        if name.startswith(_PREFIX) and is_hex(name.removeprefix(_PREFIX)) and not view.knows(name):
            return _show_trace(view, name)
        entry = view.require_served(id)
        hit = Explainer(view, thorough=True).hit(entry, "asked for by id")
        support = EvidenceReader(view).of(entry) if actor is None else None
        return ShownMemory(**vars(hit), fields=dict(view.readable_fields(entry)), support=support)

    return stores.read(read, actor)


def _show_trace(view: View, start: str) -> ShownTrace:
    if view.actor is not None:
        raise Refused("Evidence may say more than an actor may read. Ask without naming an actor.")
    citing: dict[str, list[VerifiedMemory]] = {}
    for entry in view.served(VERIFIED.citing(start)):
        for trace in entry.fields.get("evidence_refs", ()):
            citing.setdefault(trace, []).append(entry)
    trace = pick_id(start, list(citing), "evidence", "engram explain ID")
    opened = view.opened(citing[trace][0].store)
    read = _read_trace(opened, trace) if opened else None
    if not opened or not read:
        raise Refused(f"{trace} cannot be read as a trace. See `engram verify`.")
    record, lines = read
    return ShownTrace(
        id=trace,
        path=shown_path(opened.store.file(trace_path(trace))),
        source=record["source"],
        kind=record["trust"],
        text=record["text"],
        lines=lines,
        cited_by=[entry.id for entry in citing[trace]],
    )


def _read_trace(opened: OpenStore, name: str) -> tuple[dict[str, Any], list[Line]] | None:
    """Returns a trace's record and its lines, or None unless it is intact and has a trace's shape."""
    data = opened.index.tree.read(trace_path(name)) or b""
    if trace_id(data) != name:
        return None
    try:
        trace = Trace(name, data.decode("utf-8-sig"))
        record = {key: str(trace.record.get(key, "")) for key in ("source", "trust", "text", "excerpt_of")}
    except (ValueError, AttributeError, RecursionError):
        return None
    texts, said_by = record["text"].split("\n"), trace.said_by()
    if len(said_by) == len(texts):
        return record, [Line(number, text, speaker) for text, (number, speaker) in zip(texts, said_by, strict=True)]
    is_whole = record["trust"] == Basis.NOTE and not record["excerpt_of"]
    return record, [Line(number if is_whole else None, text) for number, text in enumerate(texts, 1)]


def _supporting(entry: VerifiedMemory, record: dict[str, Any], lines: list[Line], note: Note) -> list[Line]:
    is_excerpt = record["excerpt_of"] or record["trust"] in (Basis.STATEMENT, Basis.GUIDANCE, Basis.CHAT)
    is_excerpt = is_excerpt or any(line.speaker for line in lines)
    if is_excerpt and len(lines) <= _WHOLE_EXCERPT_LINES:
        return [line for line in lines if line.text.strip()]
    return [replace(lines[number - 1], text=text) for number, text in note.supporting(entry.body.text)]


def explain(stores: Stores, id: str, *, actor: str | None = None, replay: bool = True) -> Explained:
    """Returns one memory, with where it comes from, any reason to doubt it, and what its guard would have stopped."""

    def read(view: View) -> Explained:
        entry = view.require_served(id)
        hit = Explainer(view, thorough=True).hit(entry, "asked for by id")
        usage = usage_of_one(entry, counts_of(view, USUAL_DAYS, stores.folder))
        if not replay or hit.type != MemoryType.RULE or not Guard(entry.fields):
            return Explained(**vars(hit), usage=usage)
        from engram.approval.replay import replay_for

        return Explained(**vars(hit), replay=replay_for(view, [entry.fields])[0], usage=usage)

    return stores.read(read, actor)
