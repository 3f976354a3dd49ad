"""The gates on what a candidate says, before it is compared with anything."""

from __future__ import annotations

import re

from engram.errors import Refused
from engram.gates.content import check_size, check_text, strings_in
from engram.language.classify import classify
from engram.plans.plan import Proposal


def screen(proposal: Proposal, plain_add: bool) -> None:
    """`plain_add` means that a person has said it is memory, whatever the classifier thinks."""
    candidate = proposal.candidate
    check_size(candidate.text)
    if not candidate.text.strip():
        raise Refused("schema: the text is empty.")
    line = candidate.line or 1
    if mark := re.search(r"\[(REDACTED|REMOVED):([\w-]+)\]", f"{candidate.text} {candidate.context}"):
        gate = "secret" if mark[1] == "REDACTED" else "prompt injection"
        raise Refused(f"{gate} ({mark[2]}), line {line}: it was taken out of the note. Reword the candidate.")
    check_text(candidate.text, line)
    labels = [candidate.context, candidate.title, candidate.key, candidate.id, candidate.scope, candidate.source]
    names = [candidate.update, candidate.supersedes, candidate.level, candidate.depends_on, candidate.unrelated]
    for text in strings_in([labels, names, candidate.tags, candidate.applies_to, candidate.metadata]):
        check_text(text, line)
    if candidate.verdict.lower() not in ("", "add"):
        raise Refused("schema: VERDICT can only be `add`.")
    # A corpus or a guidance file is already someone's idea of what lasts.
    if proposal.trust not in ("import", "guidance"):
        kind = classify(candidate.text)
        if kind.name == "forbidden" or not (kind.is_memory or plain_add):
            remedy = "Keep the lasting part." if kind.name == "forbidden" else "If it lasts, add `| VERDICT: add`."
            raise Refused(f"{kind.name} ({kind.rule}), line {line}: this is not lasting memory. {remedy}")
