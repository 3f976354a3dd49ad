"""Observing a note: its trace and its wrapper, and the way back from a wrapper to its candidates."""

from __future__ import annotations

import os
from datetime import date
from pathlib import Path
from typing import NamedTuple

from engram import limits
from engram.errors import Refused
from engram.plans.evidence import sanitised_trace
from engram.plans.inbox import read_trace
from engram.records.candidate import Candidate, Extraction
from engram.records.memory import slug
from engram.records.trace import Trace, inbox_trace_path
from engram.records.wrapper import is_wrapper, parse_wrapper, render_wrapper
from engram.store.files import write_files
from engram.store.location import Store, personal_store, shown_path
from engram.store.tree import FILE, DiskTree
from engram.text import count, read_text

_HEADER_BYTES = 2000


class Observation(NamedTuple):
    trace: Trace
    store: Store
    candidates: list[Candidate]
    passed_over: int
    notices: list[str]
    # In the store. Empty until it is written.
    wrapper: str = ""


def observe(store: Store, text: str, source: str) -> Observation:
    """Writes nothing. A note that was observed before gets its wrapper's candidates, edits and all."""
    from engram.intake.notes.extract import extract

    if not text.strip():
        raise Refused(f"{source} is empty. Give a note with something in it.")
    trace = sanitised_trace(text, source, _scope(store), "note")
    return _observed_before(store, trace) or _observed(store, trace, extract(trace.record["text"], source))


def observe_chat(store: Store, path: Path) -> Observation:
    """Only the sentences that support a candidate become a trace, never the whole chat."""
    from engram.intake.chats.transcripts import chat_name, read_chat

    found = read_chat(path)
    lines = dict.fromkeys(line for candidate in found.candidates for line in candidate.support)
    trace = sanitised_trace("\n".join(lines), chat_name(path), _scope(store), "chat")
    return _observed_before(store, trace) or _observed(store, trace, found)


def _scope(store: Store) -> str:
    return "global" if store.personal else "workspace"


def _observed(store: Store, trace: Trace, found: Extraction) -> Observation:
    return Observation(trace, store, found.candidates, found.passed_over, [*_cleaning(trace), *found.notices])


def _observed_before(store: Store, trace: Trace) -> Observation | None:
    for path in wrappers(store):
        if trace.id.encode() in (DiskTree(store.path).read(path, _HEADER_BYTES) or b""):
            name = shown_path(store.file(path))
            return _from_wrapper(store, read_note(store.file(path)), name, trace)._replace(wrapper=path)
    return None


def keep(observation: Observation) -> Observation:
    """Writes the trace, and the wrapper if there is none."""
    trace, store = observation.trace, observation.store
    files: dict[str, str | None] = {inbox_trace_path(trace.id): trace.content}
    path = observation.wrapper
    if not path:
        name = slug(trace.record["source"].rpartition(".")[0] or trace.record["source"])
        path = f"inbox/{date.today()}-{name}-{trace.id[3:9]}.md"
        files[path] = render_wrapper(trace, observation.candidates, observation.passed_over)
    write_files(store, files)
    return observation._replace(wrapper=path)


def read_wrapper(workspace: Store | None, text: str, name: str) -> Observation:
    wrapper = parse_wrapper(text, name)
    store = personal_store() if wrapper.scope == "global" or not workspace else workspace
    try:
        trace = read_trace(store, wrapper.trace_id)
    except Refused as error:
        raise Refused(f"{name} (scope {wrapper.scope}): {error}") from None
    return _from_wrapper(store, text, name, trace)._replace(wrapper=f"inbox/{os.path.basename(name)}")


def wrappers(store: Store) -> list[str]:
    tree = DiskTree(store.path)
    paths = [f"inbox/{name}" for name, kind in tree.entries("inbox").items() if kind == FILE]
    heads = ((path, tree.read(path, _HEADER_BYTES) or b"") for path in sorted(paths) if path.endswith(".md"))
    return [path for path, head in heads if _is_wrapper(head)]


def read_note(path: str) -> str:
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


def _from_wrapper(store: Store, text: str, name: str, trace: Trace) -> Observation:
    wrapper = parse_wrapper(text, name)
    if wrapper.scope != trace.record["scope"]:
        raise Refused(
            f"{name}: its scope is {wrapper.scope}, but its trace's is {trace.record['scope']}. "
            "Put that back, or observe the note again with the scope that you want."
        )
    notices = _cleaning(trace)
    if wrapper.raw_note.split() != trace.record["text"].split():
        notices.append(f"Edits under `## Raw Note` in {name} are ignored: the evidence is the note as observed.")
    return Observation(trace, store, wrapper.candidates, wrapper.passed_over, notices)


def _cleaning(trace: Trace) -> list[str]:
    notices = []
    for kind, what in (("secret", "Redacted {}"), ("injection", "Removed {}")):
        if found := [entry for entry in trace.record.get("redactions", ()) if entry["kind"] == kind]:
            places = ", ".join(f"line {entry['line']} ({entry['rule']})" for entry in found[:10])
            number = count(len(found), "secret" if kind == "secret" else "injection line")
            notices.append(f"{what.format(number)}: {places}{', …' * (len(found) > 10)}")
    return notices
