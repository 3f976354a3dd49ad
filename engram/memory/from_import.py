"""An import as proposals."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby
from pathlib import Path

from engram.approval.batches import Batch
from engram.approval.evidence import excerpt, sanitised_trace
from engram.approval.plan import Proposal
from engram.approval.routing import is_for_personal_store
from engram.capture.imported import Imported
from engram.capture.imports import read_import
from engram.formats.candidate_candidate import Candidate
from engram.formats.frontmatter import Scope
from engram.formats.trace import Basis
from engram.recall.view import View

# A file of evidence for each memory would double the files of a large import.
_OWN_TRACE_UP_TO = 200
_LINES_PER_TRACE = 200
_PERSONAL = {"private", "global"}


def from_import(view: View, path: Path, scope: str) -> Batch:
    """Reads an import, and gives each of its memories the evidence that it may have."""
    imported = read_import(path)
    candidates = [_with_scope(candidate, scope) for candidate in imported.candidates]
    proposals = []
    for (personal, _, _), group in groupby(enumerate(candidates), key=lambda pair: _trace_group(view, *pair)):
        members = [candidate for _, candidate in group]
        trace_scope = Scope.GLOBAL if members[0].scope == Scope.GLOBAL else Scope.WORKSPACE
        lines = [line for candidate in members for line in candidate.support]
        shared = None
        if len(candidates) > _OWN_TRACE_UP_TO and lines:
            shared = excerpt(lines, members[0].origin, trace_scope, Basis.IMPORT)
        for candidate in members:
            carried = []
            for name in _cited_traces(candidate, imported):
                text = imported.traces[name]
                if not personal:
                    text = "\n".join(_sentences_within(candidate.text, text))
                if text:
                    carried.append(sanitised_trace(text, name, trace_scope, Basis.IMPORT))
            batch_trace = None if carried else shared
            proposals.append(Proposal(candidate, trust=Basis.IMPORT, attached=tuple(carried), batch_trace=batch_trace))
    return Batch(proposals, notices=imported.notices)


def _cited_traces(candidate: Candidate, imported: Imported) -> list[str]:
    cited = candidate.metadata.get("evidence_refs")
    return [name for name in map(str, cited) if name in imported.traces] if isinstance(cited, list) else []


def _sentences_within(memory: str, evidence: str) -> list[str]:
    """Returns the memory's lines that the evidence has word for word. Quoting these gives nothing more away."""
    lines = (line.strip().removeprefix("- ") for line in memory.split("\n"))
    return [line for line in lines if line and line.rstrip(".") in evidence]


def _with_scope(candidate: Candidate, scope: str) -> Candidate:
    """Applies `--scope`, which never publishes what the file marks as personal."""
    marks = {candidate.scope, str(candidate.metadata.get("visibility", "")).strip().lower()}
    if not scope or (marks & _PERSONAL and scope not in _PERSONAL):
        return candidate
    return replace(candidate, scope=scope)


def _trace_group(view: View, position: int, candidate: Candidate) -> tuple[bool, object, int]:
    """Names the group whose lines share a trace: only neighbours with one audience do."""
    audience = (candidate.scope, candidate.source, candidate.metadata.get("visibility"), candidate.origin)
    return is_for_personal_store(view, candidate), audience, position // _LINES_PER_TRACE
