"""The message of an approval's commit."""

from __future__ import annotations

import re
from collections.abc import Sequence

from engram.approval.plan import Action, Change, Item, PolicyChange
from engram.formats.layout import ARCHIVE_FOLDER
from engram.text import count, one_line

_MOST_TRAILERS = 50
_VERBS = {"add": "Add", "update": "Update", "archive": "Archive", "revert": "Revert", "remove": "Forget"}
_WITH_ARTICLE = {"rule": "a rule", "skill": "a skill"}
# A forge acts on these in a commit message: it skips CI, closes an issue or notifies someone.
_FORGE_COMMAND = r"(?i)\[[^]]*(skip|no.?ci)|no_ci|skip-checks|(#|\bgh-|/issues/|/pull/)\d|(?<!\w)@\w"


def commit_message(
    policy: PolicyChange | None, items: Sequence[Item], changes: Sequence[Change], receipts: Sequence[str], via: str
) -> str:
    subject = policy.subject if policy else _subject(items, changes)
    evidence = list(dict.fromkeys(trace for change in changes for trace in change.evidence))
    trailers = [
        *(f"Engram-Memory: {change.action} {change.id}" for change in changes[:_MOST_TRAILERS]),
        *(f"Engram-Evidence: {trace}" for trace in evidence[:_MOST_TRAILERS]),
        *(f"Engram-Receipt: {name}" for name in receipts),
        f"Engram-Via: {via}",
    ]
    return f"{one_line('engram: ' + subject, 72)}\n\n" + "".join(f"{one_line(line)}\n" for line in trailers)


def _subject(items: Sequence[Item], changes: Sequence[Change]) -> str:
    if not changes and items and items[0].action in (Action.ENDORSE, Action.WITHDRAW):
        return f"{items[0].action.capitalize()} {count(len(items), 'change')}"
    if not changes and items and items[0].action == Action.FORGET:
        return "Forget evidence"
    if not changes:
        return "Restore receipts and evidence"
    # An item's text belongs to the store of its first change, and may be private.
    if len(items) == 1 and items[0].changes[0].store == changes[0].store:
        item, change = items[0], items[0].changes[0]
        verb = "Supersede" if item.verdict == "SUPERSEDE" else _verb(change)
        # Agents are shown recent subjects, so one must not repeat retired text. The id is made of that text too.
        if change.content is None or change.path.startswith(f"memory/{ARCHIVE_FOLDER}/"):
            return f"{verb} {_WITH_ARTICLE.get(item.type, 'a memory')}"
        by_id = re.search(_FORGE_COMMAND, one_line(item.text, 100))
        return f"{verb} {item.type}: {change.id if by_id else item.text}"
    verbs = {_verb(change) for change in changes}
    return f"{verbs.pop() if len(verbs) == 1 else 'Change'} {count(len(changes), 'memory', 'memories')}"


def _verb(change: Change) -> str:
    return _VERBS.get(change.action, "Supersede")
