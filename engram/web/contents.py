"""What the page shows of approved memory and what agents are told: only what the reader may see, and no local path."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import astuple
from functools import cache
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from engram.formats.candidate import Speaker
from engram.formats.globs import in_project
from engram.formats.memory_keys import Moment, read_anchors, read_follows, read_load
from engram.formats.trace import Basis
from engram.gates.secrets import redact
from engram.git import events
from engram.guards.guard import Guard
from engram.health.evidence import EvidenceReader
from engram.index.database import VerifiedMemory
from engram.index.queries import ACTIVE, ALL, BAD, Order
from engram.recall import history
from engram.recall.browsing import graph
from engram.recall.common_results import Conflict
from engram.recall.conflicts import open_conflicts
from engram.recall.explain import Explainer
from engram.recall.hits import Hit
from engram.recall.load import Request
from engram.recall.rehearsal import START_TOKENS, LoadStep, crowding, hook_view, simulate_chat
from engram.recall.results import Approval
from engram.recall.view import View
from engram.text import estimate_tokens
from engram.trust import serving
from engram.trust.problems import Problem
from engram.web.items import Record

_SHOWN_OF_A_HIT = (
    *("id", "title", "text", "context", "type", "scope", "lifecycle", "key", "tags", "applies_to", "source"),
    *("visibility", "conflict_signal", "staleness_signal", "autosaved"),
)
_LONGEST_TOPIC = 60


class Contents(NamedTuple):
    project: str
    store_id: str
    actor: str | None
    generated: str
    private: bool
    memories: list[Record]
    conflicts: list[Record]
    withheld: list[Record]
    edges: list[Record]
    approvals: list[Record]
    # What an agent is told as a chat starts, and the standing rules that there is no room for.
    start: Record
    unfit: list[str]


def gather(view: View, with_evidence: bool = False) -> Contents:
    """Reads all that the page shows, but for the queue. A served page asks for evidence only when it is opened."""
    approvals = history.approvals(view)
    # Several approvals can fall in one second, and then the list's own order is the best there is.
    places = {approval.receipt: place for place, approval in enumerate(approvals)}
    explainer, evidence = Explainer(view), EvidenceReader(view)
    memories = []
    for entry in sorted(_readable(view), key=lambda entry: places.get(entry.receipt, len(places))):
        record = _shown_memory(view, entry, explainer.hit(entry, ""))
        record["time"] = (
            approvals[places[entry.receipt]].time if entry.receipt in places else entry.fields.get("updated")
        )
        if with_evidence:
            record["support"] = support_of(evidence, entry, with_chats=False)
        memories.append(record)
    conflicts, withheld = open_conflicts(view), _withheld(view)
    sources = {conflict.challenger.source for conflict in conflicts}
    for approval in approvals:
        sources.update(change.source for change in approval.changes)
    visibilities = {view.source(name).visibility for name in sources}
    visibilities.update(record["visibility"] for record in (*memories, *withheld))
    return Contents(
        project=os.path.basename(view.workspace.store.project) if view.workspace else "Personal memory",
        store_id=view.project_ids[0],
        actor=view.actor,
        generated=events.now(),
        private="private" in visibilities,
        memories=memories,
        conflicts=without_secrets([_shown_conflict(conflict) for conflict in conflicts]),
        withheld=without_secrets(withheld),
        edges=[vars(edge) for edge in graph(view).edges],
        approvals=[_shown_approval(approval) for approval in approvals],
        start=startup_memory(view),
        unfit=rules_over_budget(view),
    )


def support_of(evidence: EvidenceReader, entry: VerifiedMemory, with_chats: bool = True) -> list[Record]:
    """Returns the lines of its evidence that support a memory, and where they are from."""
    shown = []
    for found in evidence.of(entry):
        is_chat = found.kind == Basis.CHAT or any(line.speaker not in ("", Speaker.NOTE) for line in found.lines)
        lines = None if is_chat and not with_chats else [list(astuple(line)) for line in found.lines]
        shown.append({"origin": found.source, "kind": found.kind, "lines": lines})
    return shown


def _readable(view: View) -> Iterator[VerifiedMemory]:
    yield from view.entries(ALL)
    for copy in view.copies.opened:
        yield from view.entries_in(copy, ACTIVE)


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Returns a copy in which every string, however deep, is changed."""
    if isinstance(value, dict):
        return {key: with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def without_secrets(records: list[Record]) -> list[Record]:
    """Redacts what comes from files that may have been made by hand, which no gate has seen."""
    return [with_texts(record, lambda text: redact(text)[0]) for record in records]


def _shown_memory(view: View, entry: VerifiedMemory, hit: Hit) -> Record:
    fields = entry.fields
    anchors, follows = read_anchors(fields), read_follows(fields)
    # An import of guidance gives its headings as the context, the narrowest last.
    heading = hit.context.rpartition(" > ")[2]
    if len(heading) > _LONGEST_TOPIC:
        heading = ""
    record = {name: getattr(hit, name) for name in _SHOWN_OF_A_HIT}
    record |= {
        "visibility": "private" if entry.store.personal else hit.visibility,
        "state": _state(entry, view.today),
        "markdown": markdown_tree(hit.text),
        "topics": list(dict.fromkeys(filter(None, [*hit.tags, heading]))),
        "paths": list(dict.fromkeys([*hit.applies_to, *(anchor.path for anchor in anchors)])),
        "anchors": [str(anchor) for anchor in anchors],
        "follows": follows and follows.path,
        "load": read_load(fields),
        "guards": Guard(fields).describe() if entry.may_act else None,
        "reason": str(fields.get("archive_reason", "")),
        "upstream": entry.upstream,
    }
    # Most are empty, and a large store has many.
    return {name: value for name, value in record.items() if value or name in ("text", "title")}


def _state(entry: VerifiedMemory, today: str) -> str:
    if not entry.is_active:
        return str(entry.fields["lifecycle"])
    if not serving.is_in_date(None, entry.fields.get("valid_until"), today):
        return "expired"
    return "active" if serving.is_in_date(entry.fields.get("valid_from"), None, today) else "scheduled"


def _shown_conflict(conflict: Conflict) -> Record:
    return vars(conflict) | {"existing": vars(conflict.existing), "challenger": vars(conflict.challenger)}


def _shown_approval(approval: Approval) -> Record:
    changes = [{"id": change.id, "action": change.action, "counts": change.counts} for change in approval.changes]
    return vars(approval) | {"changes": changes, "endorsers": [signing.name for signing in approval.endorsers]}


def _withheld(view: View) -> list[Record]:
    """Names the files that are not served, but never quotes them: nobody approved their text."""
    return [
        {
            "path": row.path,
            "status": row.status,
            "remedy": Problem(row.path, row.status, row.detail).remedy,
            "visibility": "private" if opened.store.personal else "team",
        }
        for opened, row in view.select(BAD, Order.PATH)
    ]


# Markdown as a tree of a few harmless tags, which the page builds without ever parsing markup.

# Text, or [tag, attributes, children].
Node = str | list[Any]

_KEPT_TAGS = {
    "p",
    "ul",
    "ol",
    "li",
    "blockquote",
    "em",
    "strong",
    "s",
    "hr",
    "table",
    "thead",
    "tbody",
    "tr",
    "th",
    "td",
}
# An underscore within a word marks nothing.
_MAY_BE_MARKDOWN = re.compile(r"[\n`*\[~\\]|\b_|^[-+#>\d]")
_OPENS_SAFELY = re.compile(r"(?i)https?://|mailto:")


def markdown_tree(text: str) -> list[Node] | None:
    """Parses a memory's text. Returns None for plain words, which most are, and which need no parser."""
    if not _MAY_BE_MARKDOWN.search(text):
        return None
    return _children(SyntaxTreeNode(_parser().parse(text)))


@cache
def _parser() -> MarkdownIt:
    # With `html` off, a tag is text. With `reference` off, a line that defines a link cannot vanish.
    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")


def _children(parent: SyntaxTreeNode) -> list[Node]:
    nodes: list[Node] = []
    for child in parent.children:
        nodes += _convert(child)
    return nodes


def _convert(node: SyntaxTreeNode) -> list[Node]:
    if node.type == "softbreak":
        return [" "]
    if node.type == "hardbreak":
        return ["\n"]
    if node.type == "code_inline":
        return [["code", {}, [node.content]]]
    if node.type in ("fence", "code_block"):
        return [["pre", {}, [node.content.rstrip("\n")]]]
    if node.type == "heading":
        return [["p", {}, [["strong", {}, _children(node)]]]]
    if node.type in ("link", "image"):
        return _link(node)
    if node.type == "ordered_list":
        return [["ol", {"start": str(node.attrs.get("start", 1))}, _children(node)]]
    if node.tag in _KEPT_TAGS and not node.hidden:
        return [[node.tag, {}, _children(node)]]
    return _children(node) if node.children else [node.content]


def _link(node: SyntaxTreeNode) -> list[Node]:
    """Makes a link of a web address. An image is a link too, so that the page fetches nothing."""
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    label = _children(node)
    if not _OPENS_SAFELY.match(address):
        return [*label, f" ({address})"]
    return [["a", {"href": address, "title": address, "target": "_blank", "rel": "noreferrer"}, label or [address]]]


# What an agent would be told: the hooks' own answers, worked out without a chat.


def answer(view: View, prompt: str, path: str) -> Record:
    """Returns what a chat would get with this prompt, and then on reading this file."""
    project = view.open_stores[0].store.project
    paths = [in_project(path.strip(), project, project)] if path.strip() else []
    steps = simulate_chat(hook_view(view), Request(prompt, START_TOKENS, paths))
    return {step.moment: _shown(step) for step in steps if step.moment != Moment.START}


def startup_memory(view: View) -> Record:
    """Returns what every chat starts with."""
    return _shown(simulate_chat(hook_view(view), Request(budget=START_TOKENS))[0])


def rules_over_budget(view: View) -> list[str]:
    """Returns the ids of the standing rules that the start of a chat has no room for."""
    return crowding(hook_view(view)).left_out


def _shown(step: LoadStep) -> Record:
    entries = [
        {"id": hit.id, "text": hit.text, "reason": hit.retrieval_reason, "tokens": estimate_tokens(hit.text)}
        for hit in step.loaded.hits
    ]
    return {"entries": entries, "tokens": step.loaded.tokens, "text": step.loaded.text}
