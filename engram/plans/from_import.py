"""An import as proposals."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby
from pathlib import Path

from engram.plans.batches import Batch
from engram.plans.evidence import excerpt, sanitised_trace
from engram.plans.plan import Proposal
from engram.plans.routing import is_for_personal_store
from engram.recall.view import View
from engram.records.candidate import Candidate
from engram.text import count

# A file of evidence for each memory would double the files of a large import.
_OWN_TRACE_UP_TO = 200
_LINES_PER_TRACE = 200


def from_import(view: View, path: Path, scope: str) -> Batch:
    from engram.intake.imports.reading import read_import

    imported = read_import(path)
    candidates = [replace(candidate, scope=scope) if scope else candidate for candidate in imported.candidates]
    proposals = []
    published = set()
    numbered = enumerate(candidates)
    for (personal, _, _), group in groupby(numbered, key=lambda pair: _trace_group(view, *pair)):
        members = [candidate for _, candidate in group]
        trace_scope = "global" if members[0].scope == "global" else "workspace"
        lines = [line for candidate in members for line in candidate.support]
        together = len(candidates) > _OWN_TRACE_UP_TO and lines
        shared = (excerpt(lines, members[0].origin, trace_scope, "import"),) if together else ()
        for candidate in members:
            cited = candidate.metadata.get("evidence_refs")
            carried = []
            for name in filter(imported.traces.__contains__, map(str, cited) if isinstance(cited, list) else ()):
                text = imported.traces[name]
                if not personal and name in imported.private_traces:
                    text = "\n".join(_sentences_within(candidate.text, text))
                elif not personal:
                    published.add(name)
                carried += [sanitised_trace(text, name, trace_scope, "import")] if text else []
            proposals.append(Proposal(candidate, trust="import", attached=tuple(carried) or shared))
    notice = f"Approving publishes {count(len(published), 'trace')} of the old store in git, whole, as evidence."
    return Batch(proposals, notices=[*imported.notices, *[notice] * bool(published)])


def _sentences_within(memory: str, evidence: str) -> list[str]:
    """The memory's lines that the evidence has word for word. Quoting these gives nothing more away."""
    lines = (line.strip().removeprefix("- ") for line in memory.split("\n"))
    return [line for line in lines if line and line.rstrip(".") in evidence]


def _trace_group(view: View, position: int, candidate: Candidate) -> tuple[bool, object, int]:
    """Only neighbours with one audience share a trace."""
    audience = (candidate.scope, candidate.source, candidate.metadata.get("visibility"), candidate.origin)
    return is_for_personal_store(view, candidate), audience, position // _LINES_PER_TRACE
