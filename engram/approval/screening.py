"""The gates on what a candidate says, before it is compared with anything."""

from __future__ import annotations

import re

from engram.approval.plan import Proposal
from engram.errors import Refused
from engram.formats.candidate_candidate import LIST_KEYS, Candidate
from engram.formats.frontmatter import MemoryType
from engram.formats.memory_keys import GuardAction, Load, parse_anchor, read_follows, read_lines
from engram.formats.trace import Basis
from engram.gates.content import check_size, check_text, strings_in
from engram.gates.paths import is_inside
from engram.guards import shell
from engram.language.classify import TextClass, classify


def screen(proposal: Proposal, plain_add: bool) -> None:
    """Refuses what may not be memory. `plain_add` means that a person has overruled the classifier."""
    candidate = proposal.candidate
    check_size(candidate.text)
    if not candidate.text.strip():
        raise Refused("schema: the text is empty.")
    line = candidate.line or 1
    mark = re.search(r"\[(REDACTED|REMOVED):([\w-]+)\]", f"{candidate.text} {candidate.context}")
    if mark:
        gate = "secret" if mark[1] == "REDACTED" else "prompt injection"
        raise Refused(f"{gate} ({mark[2]}), line {line}: it was taken out of the note. Reword the candidate.")
    check_text(candidate.text, line)
    labels = [candidate.context, candidate.title, candidate.key, candidate.id, candidate.scope, candidate.source]
    names = [candidate.update, candidate.supersedes, candidate.level, candidate.depends_on, candidate.unrelated]
    lists = [candidate.tags, candidate.applies_to, candidate.quotes, list(candidate.optional_keys().values())]
    for text in strings_in([labels, names, lists, candidate.metadata]):
        check_text(text, line)
    if proposal.trust != Basis.IMPORT:
        _check_optional_keys(candidate)
    if candidate.verdict.lower() not in ("", "add"):
        raise Refused("schema: VERDICT can only be `add`.")
    # A corpus or a guidance file is already someone's idea of what lasts.
    if proposal.trust not in (Basis.IMPORT, Basis.GUIDANCE):
        kind = classify(candidate.text)
        if kind.name == TextClass.FORBIDDEN or not (kind.is_memory or plain_add):
            remedy = (
                "Keep the lasting part." if kind.name == TextClass.FORBIDDEN else "If it lasts, add `| VERDICT: add`."
            )
            raise Refused(f"{kind.name} ({kind.rule}), line {line}: this is not lasting memory. {remedy}")


def _check_optional_keys(candidate: Candidate) -> None:
    """Refuses a value that a reader would ignore, since its proposer would believe that it acts."""
    if candidate.load not in ("", *Load):
        raise Refused("schema: LOAD must be `always` or `matched`.")
    if candidate.guard_action not in ("", *GuardAction):
        raise Refused("schema: GUARD_ACTION must be `remind` or `block`.")
    for name in (*LIST_KEYS, "quotes"):
        if read_lines(getattr(candidate, name)) != tuple(getattr(candidate, name)):
            raise Refused(f"schema: each entry of `{name}` must be one line of text.")
    if not all(map(parse_anchor, candidate.anchors)):
        raise Refused("path safety: an ANCHOR leaves the project. Give its path from the project's top, with no `..`.")
    if candidate.follows and not read_follows({"follows": candidate.follows}):
        raise Refused("schema: `follows` must be PATH#hash, with a path in the project.")
    if not all(map(is_inside, candidate.guard_paths)):
        raise Refused("path safety: a GUARD_PATH leaves the project. Use relative paths with no `..`.")
    if candidate.has_guard and candidate.type != MemoryType.RULE:
        raise Refused("schema: only a rule can guard. Make its TYPE `rule`, or drop the guard.")
    if candidate.guard_action and not (candidate.has_guard or candidate.update):
        raise Refused("schema: GUARD_ACTION needs a GUARD_COMMAND, GUARD_PATH or GUARD_TEXT to act on.")
    if any(command.split()[0] == "engram" for command in candidate.guard_commands):
        raise Refused("schema: no guard can stop `engram`, which is how a guard is lifted. Drop that GUARD_COMMAND.")
    if any(len(shell.split(command)) > 1 for command in candidate.guard_commands):
        raise Refused("schema: a GUARD_COMMAND names one command, with no `&&`, `;` or pipe. Give each its own.")
