"""The page itself. Users' text travels as JSON, and the script only ever sets it as text."""

from __future__ import annotations

import base64
import hashlib
import html
import json
from importlib.resources import files
from string import Template
from typing import NamedTuple

from engram import home
from engram.oversight.destination import check_destination, write_file
from engram.recall.view import View
from engram.records.memory import slug
from engram.store.location import shown_path
from engram.text import content_hash, printable
from engram.web.contents import Contents, gather, with_texts


class Report(NamedTuple):
    path: str
    # True if the page holds private memory.
    private: bool
    memories: int
    waiting: int
    stale: int
    conflicts: int
    approvals: int


def write_report(view: View, output: str | None) -> Report:
    contents = gather(view)
    if output:
        stores = (opened.store for opened in view.open_stores)
        check_destination(output, stores, contents.private, "leave it out with --actor team_member")
    # By default beside the index, outside every checkout.
    reader = content_hash(json.dumps([view.open_stores[0].store.path, view.actor]))[:8]
    path = output or home.cache_path("reports", f"{slug(contents.project)}-{reader}.html")
    write_file(path, render(contents), private=contents.private or not output)
    active = [memory for memory in contents.memories if memory["lifecycle"] == "active"]
    return Report(
        path=shown_path(path),
        private=contents.private,
        memories=len(active),
        waiting=len(contents.waiting),
        stale=sum(bool(memory["staleness_signal"]) for memory in active),
        conflicts=len(contents.conflicts),
        approvals=len(contents.approvals),
    )


def render(contents: Contents) -> str:
    style, script = _asset("page.css"), _asset("graph.js") + _asset("page.js")
    # A browser hides and obeys the same characters as a terminal.
    data = json.dumps(with_texts(contents._asdict(), printable), ensure_ascii=False, separators=(",", ":"))
    return Template(_asset("page.html")).substitute(
        project=html.escape(printable(contents.project)),
        style=style,
        style_hash=_policy_hash(style),
        script=script,
        script_hash=_policy_hash(script),
        # With no `<`, nothing in it can close the element or open a comment.
        data=data.replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return files("engram.web").joinpath("static", name).read_text(encoding="utf-8")


def _policy_hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
